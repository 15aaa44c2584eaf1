from .models import SB3Policy
from .policy import Learned
from .settings import Training

__all__ = ["Learned", "SB3Policy", "Training"]
