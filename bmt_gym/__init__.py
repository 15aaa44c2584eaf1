"""Bandit multiple testing when some measurements are corrupted.

Importing this package registers its Gymnasium environments. The agents are in `bmt_agents`.
"""

import tomllib
from pathlib import Path

import gymnasium
import lazy_loader

from . import fingerprint  # noqa: F401 (it notes which source is running)

__version__ = "0.3.0"

# Each name in `__init__.pyi` is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def _register(name: str, entry_point: str, vector: str | None = None, **kwargs: str) -> None:
    """An environment checks its own actions and call order, faster than Gymnasium's wrappers."""
    checks = {"order_enforce": False, "disable_env_checker": True}
    gymnasium.register(
        f"bmt_gym/{name}", entry_point, vector_entry_point=vector, kwargs=kwargs, **checks
    )


_register(
    "MultipleTesting-v0", "bmt_gym.envs:MultipleTestingEnv", "bmt_gym.envs:MultipleTestingVectorEnv"
)
_register("Shortlist-v0", "bmt_gym.envs:ShortlistEnv")
_register("Rounds-v0", "bmt_gym.envs:RoundsEnv")
_register("RandomTask-v1", "bmt_gym.envs:RandomTaskEnv")
_register("ExperimentStream-v0", "bmt_gym.streams.env:ExperimentStreamEnv")
for _file in sorted(Path(__file__).with_name("scenarios").glob("tasks/**/*.toml")):
    _version = tomllib.loads(_file.read_text(encoding="utf-8"))["task"]["version"]
    _makers = "bmt_gym.study.suite.tasks:make_env", "bmt_gym.study.suite.tasks:make_vector_env"
    _register(f"{_file.stem}-v{_version}", *_makers, task=_file.stem)
