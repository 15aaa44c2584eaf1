"""Registers the environments without importing Gymnasium, which no command needs."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from typing import Any


def register_with_gymnasium() -> None:
    """Now, if Gymnasium has been imported, and otherwise as the last step of its import."""
    if "gymnasium" in sys.modules:
        _register(importlib.import_module("gymnasium"))
    else:
        sys.meta_path.insert(0, _Watcher)


def _register(gymnasium: Any) -> None:
    # An environment checks its own actions and call order, faster than Gymnasium's wrappers would.
    gymnasium.register(
        "bmt_gym/MultipleTesting-v0",
        entry_point="bmt_gym.envs:MultipleTestingEnv",
        vector_entry_point="bmt_gym.envs:MultipleTestingVectorEnv",
        order_enforce=False,
        disable_env_checker=True,
    )
    gymnasium.register(
        "bmt_gym/Rounds-v0",
        entry_point="bmt_gym.envs:RoundsEnv",
        order_enforce=False,
        disable_env_checker=True,
    )
    gymnasium.register(
        "bmt_gym/ExperimentStream-v0",
        entry_point="bmt_gym.streams.env:ExperimentStreamEnv",
        order_enforce=False,
        disable_env_checker=True,
    )


class _Watcher:
    """Finds Gymnasium as the other finders do. wrapt has such a hook, but is as slow to import."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "gymnasium":
            return None
        later = sys.meta_path[sys.meta_path.index(_Watcher) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path) for finder in later)), None)
        if spec is not None:
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any) -> None:
        self.loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        _register(module)
