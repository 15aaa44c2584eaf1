"""Sampling policies, and the e-BH wrapper that they all share."""

import lazy_loader

import bmt_gym  # noqa: F401 (it registers the environments)

# Each name in `__init__.pyi` is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
