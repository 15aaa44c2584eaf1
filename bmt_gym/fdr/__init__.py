"""Rules that turn evidence into rejections."""

from .ebh import ebh

__all__ = ["ebh"]
