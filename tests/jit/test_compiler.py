"""One test for each thing that `jit/compiler.py` assumes about Numba's private parts."""

import gc
from typing import NamedTuple

import numba
import numpy as np
import pytest
from llvmlite import binding
from numba import literal_unroll

from bmt_gym.jit import apart, bind, kernel, struct
from bmt_gym.jit.tournament import Tournament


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


def test_only_an_entry_point_becomes_machine_code(monkeypatch):
    bind(lambda value: value, 1)  # Numba builds its own runtime first
    built, add_module = [], binding.ExecutionEngine.add_module
    monkeypatch.setattr(
        binding.ExecutionEngine,
        "add_module",
        lambda engine, module: (built.append(module.name), add_module(engine, module)),
    )
    assert bind(lambda state: state.row(0).total(), inner())() == 2
    assert len(built) == 1
    assert gc.isenabled()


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


def test_a_struct_held_in_a_variable_keeps_its_value():
    def lagging(state):
        first = latest = state.row(0)
        total = 0.0
        for row in range(2):
            previous, latest = latest, state.row(row)
            total += 100 * previous.total() + latest.total()
        return total, first.total()

    assert bind(lagging, inner())() == (413, 2)


def test_a_variable_set_on_only_some_paths_or_on_an_earlier_turn():
    def gappy(size):
        total = 0
        for turn in range(size):
            if turn % 3 == 0:
                latest = 10 * turn
            total += latest
        return total

    assert bind(gappy, 5)() == gappy(5) == 60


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


def test_a_struct_is_one_argument_and_other_named_tuples_are_left_alone():
    class Plain(NamedTuple):
        values: np.ndarray
        flag: bool

    def arguments(value):
        manager = numba.core.datamodel.default_manager
        return len(numba.core.datamodel.ArgPacker(manager, [numba.typeof(value)]).argument_types)

    assert arguments(Tournament.of(2)) == 1
    assert arguments(Plain(np.zeros(2), True)) == 8
