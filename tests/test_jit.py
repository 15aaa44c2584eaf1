import subprocess
import sys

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
