"""One test for each thing that `jit/internals.py` assumes about Numba's private parts."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba.core import event

import bmt_agents
import bmt_gym
from bmt_gym.jit import Callback, bind, internals, kernel, struct
from bmt_gym.jit.cache import Store


@struct
class Doubler(NamedTuple):
    factor: float

    def apply(self, value):
        return self.factor * value


@struct
class Adder(NamedTuple):
    """Shares one name with a method of `Doubler`, and one with its field."""

    def apply(self, first, second):
        return first + second

    def factor(self):
        return 7


@kernel
def first(values):
    return values[0]


def test_no_other_module_uses_them():
    private = re.compile(r"numba\.core|(import|from) llvmlite|\b_nrt\b|lower_builtin|@intrinsic")
    folders = (Path(package.__file__).parent for package in (bmt_gym, bmt_agents))
    files = (file for folder in folders for file in folder.rglob("*.py"))
    users = {file.name for file in files if private.search(file.read_text("utf-8"))}
    assert users == {"internals.py"}


def test_kernels_count_no_references_and_so_cannot_allocate():
    with pytest.raises(Exception, match="NRT"):
        bind(lambda size: np.zeros(size).size, 3)


def test_inner_code_is_marked_for_inlining_and_has_no_wrappers():
    inner = numba.njit(**internals.INLINED)(lambda value: value + 1)
    outer = numba.njit(lambda value: inner(value))
    assert outer(1) == 2
    (code,) = inner.inspect_llvm().values()
    assert "alwaysinline" in code
    assert not re.search(r"define .*(cpython|cfunc)", code)


def test_an_entry_point_skips_the_dispatcher_and_outlives_it():
    call = internals.entry_point(lambda values: first(values) / 0, (numba.float64[::1],), None)
    assert type(call) is type(len)
    assert call(np.ones(1)) == np.inf


def test_a_kept_argument_is_unboxed_once_and_seen_as_itself():
    state = Doubler(2.0), np.ones(1)
    signature = (internals.Kept(numba.typeof(state)),)
    call = internals.entry_point(lambda both: both[0].apply(first(both[1])), signature, None)
    holder = [state]
    assert call(holder) == 2
    state[1][0], holder[0] = 3.0, None
    assert (call(holder), len(holder)) == (6, 2)
    with pytest.raises(TypeError):
        call([(Doubler(2.0), "no array")])


def increment(value):
    return value + 1


def test_the_cache_goes_through_our_store_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    compiled = []
    for fingerprint in ("old", "old", "new"):
        with event.install_recorder("numba:compile") as compilations:
            call = internals.entry_point(increment, (numba.int64,), Store("name", fingerprint))
        assert call(1) == 2
        compiled.append(bool(compilations.buffer))
    assert compiled == [True, False, True]
    assert [file.name[:5] for file in tmp_path.rglob("*.nb?")] == ["name-"]


@numba.njit(_nrt=True)
def allocate(size):
    return np.ones(size).sum()


def allocating(size):
    return allocate(size)


def test_cached_code_loads_without_the_compiler_unless_it_needs_its_runtime(tmp_path):
    script = """
import sys, numba
from bmt_gym.jit import cache, internals
from tests.jit import test_internals as here
for function in here.increment, here.allocating:
    call = internals.entry_point(function, (numba.int64,), cache.Store(function.__name__, "same"))
    print(call(2), "numba.np.arraymath" in sys.modules)
"""
    command, environment = (
        [sys.executable, "-c", script],
        os.environ | {"NUMBA_CACHE_DIR": tmp_path},
    )
    root = Path(__file__).parents[2]
    outputs = [subprocess.check_output(command, env=environment, cwd=root) for _ in range(2)]
    assert [output.split() for output in outputs] == [
        [b"3", b"True", b"2.0", b"True"],
        [b"3", b"False", b"2.0", b"True"],
    ]


def test_the_caches_key_names_the_processor(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    asked = []

    class Listener(Store):
        def read(self, folder, processor):
            asked.append(processor)

    internals.entry_point(increment, (numba.int64,), Listener("name", ""))
    assert asked == [numba.core.registry.cpu_target.target_context.codegen().magic_tuple()]


def test_structs_may_share_names_and_have_no_fields():
    def both(doubler, adder):
        return doubler.apply(adder.apply(1, 2)) + doubler.factor + adder.factor()

    assert bind(both, Doubler(2.0), Adder())() == 15


def test_constants_and_narrow_integers_do_not_compile_a_method_again():
    def twice(doubler):
        return doubler.apply(3) + doubler.apply(np.int32(4))

    with event.install_recorder("numba:compile") as compilations:
        assert bind(twice, Doubler(2.0))() == 14
    started = [e.data["dispatcher"].py_func for _, e in compilations.buffer if e.is_start]
    assert started.count(Doubler.apply) <= 1


def test_a_prefetch_is_issued_and_is_safe_past_the_end():
    fetch = numba.njit(lambda values: internals.prefetch(values, 5, 100_000))
    fetch(np.zeros(0))
    (code,) = fetch.inspect_llvm().values()
    assert "call void @llvm.prefetch" in code


def shift(values, to: int, first: int):
    internals.move(values, to, values, first, 3)


@pytest.mark.parametrize(("to", "first", "moved"), [(1, 0, [0, 0, 1, 2]), (0, 1, [1, 2, 3, 3])])
def test_a_move_may_overlap(to, first, moved):
    values = np.arange(4, dtype=np.float32).reshape(2, 2)
    bind(shift, values)(to, first)
    assert values.ravel().tolist() == moved


def call_with(callback, value: float):
    return callback.call((value, 2))


def test_callbacks_get_numbers_and_must_return_one_or_none():
    heard = []
    assert bind(call_with, Callback.to(lambda *numbers: heard.extend(numbers)))(1.5) == 0
    assert [(number, type(number)) for number in heard] == [(1.5, float), (2, int)]
    with pytest.raises(TypeError):
        bind(call_with, Callback.to(lambda *numbers: "text"))(1.5)


def test_callbacks_pass_on_interrupts_and_leak_nothing():
    marker = float("1.5")

    def answer(value, _):
        if value < 0:
            raise KeyboardInterrupt
        return marker

    call = bind(call_with, Callback.to(answer))
    before = sys.getrefcount(marker)
    assert {call(1.0) for _ in range(100)} == {1.5}
    assert sys.getrefcount(marker) == before
    with pytest.raises(KeyboardInterrupt):
        call(-1.0)


def wait_for_a_signal(finished):
    for _ in range(10**10):
        internals.check_signals()
    finished[0] = 1


def test_a_loop_that_checks_for_signals_can_be_interrupted():
    def interrupt(*_):
        raise KeyboardInterrupt

    finished = np.zeros(1)
    call, before = bind(wait_for_a_signal, finished), signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
    with pytest.raises(KeyboardInterrupt):
        call()
    signal.signal(signal.SIGVTALRM, before)
    assert not finished.any()
