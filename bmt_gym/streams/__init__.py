"""MAB-FDR: one A/B/n experiment after another, at levels set by an online FDR rule."""

from .driver import StreamDriver
from .method import StreamMethod
from .policy import StreamPolicy, StreamView
from .terms import Decision

__all__ = ["Decision", "StreamDriver", "StreamMethod", "StreamPolicy", "StreamView"]
