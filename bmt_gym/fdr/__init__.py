"""Rules that turn evidence into rejections."""

from .ebh import ebh
from .online import ONLINE_RULES, OnlineRule, online_rule

__all__ = ["ONLINE_RULES", "OnlineRule", "ebh", "online_rule"]
