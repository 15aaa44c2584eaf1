"""Learns from features and groups which arms are likely to hold an effect.

sums → `EffectSize` → a likelihood ratio for each arm
     → `FeatureModel`, which averages `Slope` and `Regions` → a `Forecast` for each arm
     → the priors of an index for single pulls (`Refit`), or of the planner of rounds (`JointFit`)
"""

from .effect_size import EffectSize
from .model import FeatureModel, Forecast

__all__ = ["EffectSize", "FeatureModel", "Forecast"]
