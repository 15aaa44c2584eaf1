"""Kernels beside a user's own Numba code."""

import gc
import subprocess
import sys
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba import literal_unroll

from bmt_gym.jit import apart, bind, kernel, struct, vectorised

USERS_PROGRAM = """
import collections, re, sys
import numba, numpy as np
from numba.extending import overload_method

if sys.argv[1:]:
    import bmt_gym
    bmt_gym.e_values([1.0], bmt_gym.Assumptions(threshold=0, sigma=1, epsilon=0))
    from bmt_gym.jit import bind
    bind(lambda values: max(values.argmin(), 1) / min(values.sum(), 0.0), np.ones(2))()

Pair = collections.namedtuple("Pair", "values update")

@overload_method(numba.types.NamedTuple, "call")
def call(pair):
    return lambda pair: pair.values * 2

@numba.njit
def own(pair):
    return Pair(pair.call(), max(pair.values.argmin(), 1) / min(pair.values.sum(), pair.update))

print(own(Pair(np.ones(2), 1.0)))
try:
    own(Pair(np.ones(2), 0.0))
except ZeroDivisionError:
    print("refused")
(code,) = own.inspect_llvm().values()
print(sorted(collections.Counter(re.findall(r"= (\\w+(?: reassoc| fast)?)", code)).items()))
print({name: value for name, value in vars(numba.config).items() if type(value) in (int, bool)})
"""


@kernel
def checked(value):
    if value < 0:
        raise ValueError("negative")
    return value


@struct
class Inner(NamedTuple):
    values: np.ndarray
    flag: bool

    def row(self, row):
        return Inner(self.values[row], not self.flag)

    def last(self):
        return self.row(1).total()

    @apart
    def total(self):
        if self.values[0] > 100:
            raise ValueError("too large")
        return checked(self.values[0]) + self.flag


@numba.njit
def stock(inner):
    return inner.last()


def inner():
    return Inner(np.array([[1.0], [10.0]]), False)


def test_a_users_function_compiles_to_the_same_instructions_with_the_library_as_without():
    alone, beside = (
        subprocess.check_output([sys.executable, "-c", USERS_PROGRAM, *extra], text=True)
        for extra in ([], ["with"])
    )
    assert alone.startswith("Pair(values=array([2., 2.]), update=1.0)\nrefused\n[(")
    assert beside == alone


@struct
class Terms(NamedTuple):
    values: np.ndarray

    @vectorised
    def total(self):
        total = 0.0
        for place in range(self.values.size):
            total += self.values[place]
        return total, total != total, total == np.inf


def test_a_vectorised_sum_keeps_infinity_and_nan():
    values = np.arange(100.0)
    total = bind(Terms.total, Terms(values))
    nested = bind(lambda terms: terms.total(), Terms(values))
    assert gc.isenabled()
    assert total() == nested() == (4950, False, False)
    values[3] = np.inf
    assert nested()[1:] == (False, True)
    values[70] = -np.inf
    assert nested()[1:] == (True, False)


def test_numbas_own_functions_call_kernels_and_kernels_call_them():
    assert stock(inner()) == 11
    assert bind(lambda state: stock(state) + state.row(0).total(), inner())() == 13


def test_errors_pass_through_callees():
    state = inner()
    call = bind(lambda state: state.row(0).total(), state)
    for value, message in ((-1.0, "negative"), (200.0, "too large")):
        state.values[0] = value
        with pytest.raises(ValueError, match=message):
            call()


@kernel
def say(value):
    print("heard", value)


def test_a_kernel_may_print(capsys):
    bind(lambda value: say(value), 3)()
    assert capsys.readouterr().out == "heard 3\n"


@kernel
def fancy(parts):
    def double(value):
        return 2 * value

    total = 0.0
    for part in literal_unroll(parts):
        total += double(part) if isinstance(part, float) else part
    return total


def test_a_users_kernel_may_use_all_of_numba():
    assert bind(lambda whole, part: fancy((whole, part)), 1, 2.5)() == 6
