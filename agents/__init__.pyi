from .adapters.mabwiser import MABWiserPolicy
from .adapters.smpybandits import AsSMPyBandits, SMPyBanditsPolicy
from .ebh import EBHAgent
from .learned import Learned, SB3Policy
from .learned.models import EnvPolicy
from .policies.adaptive import Adaptive
from .policies.baselines import ALTT, UCB, EProcess, Thompson, Uniform
from .policies.halving import Halving
from .policies.informed import Informed
from .policies.mean_based import MeanBased
from .policies.streams import LUCB, EvenSplit
from .ranks import RankAgent
from .streams import StreamAgent

__all__ = [
    "ALTT",
    "LUCB",
    "UCB",
    "Adaptive",
    "AsSMPyBandits",
    "EBHAgent",
    "EProcess",
    "EnvPolicy",
    "EvenSplit",
    "Halving",
    "Informed",
    "Learned",
    "MABWiserPolicy",
    "MeanBased",
    "RankAgent",
    "SB3Policy",
    "SMPyBanditsPolicy",
    "StreamAgent",
    "Thompson",
    "Uniform",
]
