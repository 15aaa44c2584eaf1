from .policy import Learned
from .sb3_policy import SB3Policy
from .settings import Training

__all__ = ["Learned", "SB3Policy", "Training"]
