"""Bandit multiple testing when some measurements are corrupted.

Importing this package registers its Gymnasium environments. The agents are in `bmt_agents`.
"""

import lazy_loader

from . import fingerprint, registration  # noqa: F401 (the first notes which source is running)

__version__ = "0.3.0.dev0"

# Each name in `__init__.pyi` is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

registration.register_with_gymnasium()
