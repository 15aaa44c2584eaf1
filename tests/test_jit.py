import subprocess
import sys

import pytest

from bmt_gym.jit import Callback, bind

CALLEE = """
from bmt_gym.jit import kernel

@kernel
def amount():
    return {}
"""
CALLER = """
from bmt_gym.jit import bind
from callee import amount

def add(value: int):
    return value + amount()

print(bind(add)(10))
"""


def test_an_edit_to_a_kernel_in_another_file_is_never_missed(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)
    for amount in (1, 2):
        (tmp_path / "callee.py").write_text(CALLEE.format(amount))
        output = subprocess.check_output([sys.executable, "-Bc", "import caller"], cwd=tmp_path)
        assert int(output) == 10 + amount
    assert len(list(tmp_path.rglob("*.nbi"))) == 2


def test_callbacks_pass_on_interrupts_and_leak_nothing():
    marker = float("1.5")

    def answer(value):
        if value < 0:
            raise KeyboardInterrupt
        return marker

    call = bind(call_with, Callback.to(answer))
    before = sys.getrefcount(marker)
    assert {call(1.0) for _ in range(100)} == {1.5}
    assert sys.getrefcount(marker) == before
    with pytest.raises(KeyboardInterrupt):
        call(-1.0)


def call_with(callback, value: float):
    return callback.call((value,))
