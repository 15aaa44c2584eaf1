"""Puts features of any scale and number into a few well-behaved columns."""

import numpy as np
import scipy

from bmt_gym.core.side import standardise
from bmt_gym.jit import Floats

MOST_COLUMNS = 64
_FURTHEST = 5.0  # standard deviations


def tamed(features: Floats) -> Floats:
    """Standardised, less constant and repeated columns. One with far values goes by its ranks."""
    columns = standardise(np.asfortranarray(features))
    reach = np.abs(columns).max(axis=0)
    for place in np.flatnonzero(reach > _FURTHEST):
        _, inverse, ties = np.unique(features[:, place], return_inverse=True, return_counts=True)
        scores = scipy.special.ndtri((ties.cumsum() - ties / 2) / len(features))
        columns[:, place] = standardise(scores[inverse, None])[:, 0].clip(-_FURTHEST, _FURTHEST)
    signatures = np.abs(np.sin(np.arange(len(columns)) ** 2.0) @ columns).round(7)
    kept = np.unique(signatures * (reach > 0) - (reach == 0), return_index=True)[1]
    return np.ascontiguousarray(columns[:, np.sort(kept[reach[kept] > 0])])


def condensed(columns: Floats, rng: np.random.Generator) -> Floats:
    """The columns or, if they are too many, nearly their leading principal components."""
    if columns.shape[1] <= MOST_COLUMNS:
        return columns
    directions = rng.standard_normal((columns.shape[1], MOST_COLUMNS))
    for _ in range(2):
        directions = np.linalg.qr(columns.T @ (columns @ directions))[0]
    components = columns @ directions
    return components / np.sqrt((components**2).mean())
