"""Pictures of the e-values, largest first, against the e-BH line."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.observation import Flat, Observation, split_observation

_TEXT_ARMS, _TEXT_WIDTH = 15, 40
_IMAGE_ARMS = 200


def new_metadata(**more: Any) -> dict[str, Any]:
    """Gymnasium and its wrappers write into an environment's metadata, so each has its own."""
    return {"render_modes": ["ansi", "rgb_array"], "render_fps": 30, **more}


def render(mode: str, observation: Flat, critical: float) -> Any:
    """`critical` is the log e-value at which an arm is rejected alone."""
    state = split_observation(observation)
    shown = _TEXT_ARMS if mode == "ansi" else _IMAGE_ARMS
    leaders = np.argsort(-state.log_e_values, kind="stable")[:shown]
    line = critical - np.log(np.arange(1, leaders.size + 1))
    return (_as_text if mode == "ansi" else _as_image)(state, leaders, line)


def _title(state: Observation) -> str:
    return (
        f"{state.rejected.sum()} of {state.counts.size} rejected, {state.remaining:,.0f} pulls left"
    )


def _as_text(state: Observation, leaders: Any, line: Any) -> str:
    per_nat = (_TEXT_WIDTH - 1) / (1.25 * line[0])
    rows = [_title(state), f"{'arm':>8} {'pulls':>8} {'log E':>8}  evidence (| is the e-BH line)"]
    for arm, needed in zip(leaders, line, strict=True):
        log_e = state.log_e_values[arm]
        bar = ("#" * int(np.clip(log_e * per_nat, 0, _TEXT_WIDTH))).ljust(_TEXT_WIDTH)
        mark = int(needed * per_nat)
        verdict = " rejected" if state.rejected[arm] else ""
        numbers = f"{arm:>8} {state.counts[arm]:>8.0f} {log_e:>8.2f}"
        rows.append(f"{numbers}  {bar[:mark]}|{bar[mark + 1 :]}{verdict}".rstrip())
    return "\n".join(rows) + "\n"


def _as_image(state: Observation, leaders: Any, line: Any) -> NDArray[np.uint8]:
    axes = blank_axes()
    edges = np.arange(leaders.size + 1) + 0.5
    log_e, rejected = state.log_e_values[leaders], state.rejected[leaders]
    axes.stairs(log_e * rejected, edges, fill=True, color="#D55E00", label="rejected")
    axes.stairs(log_e * ~rejected, edges, fill=True, color="#0072B2", label="not rejected")
    axes.stairs(line, edges, baseline=None, color="black", label="e-BH line")
    axes.set(xlabel="arms, by rank", ylabel="log e-value", title=_title(state))
    axes.set(xlim=(edges[0], edges[-1]), ylim=(-line[0], 1.4 * line[0]))
    axes.legend(loc="upper right")
    return pixels(axes)


def blank_axes() -> Any:
    from matplotlib.figure import Figure

    return Figure(figsize=(6.4, 4), dpi=100).add_axes((0.11, 0.13, 0.86, 0.78))


def pixels(axes: Any) -> NDArray[np.uint8]:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas = FigureCanvasAgg(axes.figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()
