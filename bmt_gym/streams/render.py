"""Pictures of an experiment: the bounds of its control and of its leading variants."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.observation import Flat
from ..envs.render import blank_axes, pixels
from .observation import StreamObservation, split_stream_observation

_VARIANTS_SHOWN = 14


def render_stream(mode: str | None, observation: Flat) -> Any:
    if mode is None:
        return None
    state = split_stream_observation(observation)
    heard = np.where(state.counts > 0, state.estimates, -np.inf)[1 : int(state.n_arms)]
    shown = np.append(0, 1 + np.argsort(-heard, kind="stable")[:_VARIANTS_SHOWN])
    return (_as_text if mode == "ansi" else _as_image)(state, shown)


def _title(state: StreamObservation) -> str:
    return (
        f"p = {state.p_value:.2g} at level {state.level:.2g}; {state.remaining:,.0f} pulls "
        f"and {state.experiments_left:,.0f} experiments left"
    )


def _names(shown: Any) -> list[str]:
    return ["control", *map(str, shown[1:])]


def _as_text(state: StreamObservation, shown: Any) -> str:
    rows = [_title(state), f"{'arm':>8} {'pulls':>8} {'lower':>10} {'estimate':>10} {'upper':>10}"]
    for name, arm in zip(_names(shown), shown, strict=True):
        values = (f"{part[arm]:>10.4g}" for part in (state.lower, state.estimates, state.upper))
        rows.append(f"{name:>8} {state.counts[arm]:>8.0f} {' '.join(values)}")
    return "\n".join(rows) + "\n"


def _as_image(state: StreamObservation, shown: Any) -> NDArray[np.uint8]:
    axes, places = blank_axes(), np.arange(shown.size)
    colours = ["#D55E00"] + ["#0072B2"] * (shown.size - 1)
    axes.vlines(places, state.lower[shown], state.upper[shown], colors=colours, linewidth=3)
    axes.plot(places, np.where(state.counts > 0, state.estimates, np.nan)[shown], "k.")
    axes.set(xlabel="arms, by estimate", ylabel="mean", title=_title(state))
    axes.set_xticks(places, _names(shown), fontsize="small")
    if (heard := shown[state.counts[shown] > 0]).size:  # an infinite bound must not set the scale
        estimates, narrowest = state.estimates[heard], (state.upper - state.lower)[heard].min()
        if narrowest > 0:
            axes.set_ylim(estimates.min() - narrowest, estimates.max() + narrowest)
    return pixels(axes)
