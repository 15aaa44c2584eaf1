import math
from typing import NamedTuple

import pytest

from bmt_gym.jit import bind, struct
from bmt_gym.jit.search import find_root


@struct
class Cube(NamedTuple):
    target: float

    def height(self, x):
        return x**3 - self.target


class Step:
    def height(self, x):
        return math.copysign(1, x - 0.3)


def cube_root(cube, tolerance: float):
    return find_root(cube, (0.0, cube.height(0.0)), (4.0, cube.height(4.0)), tolerance, 30)


@pytest.mark.parametrize("tolerance", [1e-2, 1e-12])
def test_it_meets_the_tolerance(tolerance):
    x, converged = bind(cube_root, Cube(2.0))(tolerance)
    assert converged
    assert abs(x**3 - 2) <= tolerance


def test_without_converging_it_says_so_and_stays_above_zero():
    x, converged = find_root(Step(), (0.0, -1.0), (1.0, 1.0), 0.1, 30)
    assert not converged
    assert 0.3 <= x < 0.301
