import gc
import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")

# The workers already fill the cores, so threads within NumPy and torch would only contend.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Each search for garbage would otherwise visit the millions of objects of torch and Numba.
gc.set_threshold(100_000)
# A shell's background job ignores Ctrl-C, and the tests and their children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    gc.freeze()


def pytest_sessionfinish():
    gc.freeze()


@pytest.fixture
def real_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


@pytest.fixture
def rng():
    import numpy as np  # after the limits on threads

    return np.random.default_rng(0)
