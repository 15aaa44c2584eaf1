"""Streams by name."""

from typing import Any

from ..scenarios.presets import Preset

_GAUSSIAN: dict[str, Any] = {
    "n_experiments": 500,
    "n_arms": 50,
    "best": 8.0,
    "rest": {"low": 0.0, "high": 5.0},
    "non_null_share": 0.4,
    "assumptions": {"sigma": 1.0, "epsilon": 0.0, "sub_gaussian": True},
    "budget": 300,
}
_BERNOULLI: dict[str, Any] = {
    **_GAUSSIAN,
    "n_experiments": 50,
    "best": 0.7,
    "rest": {"low": 0.0, "high": 0.4},
    "noise": "bernoulli",
    "assumptions": {"bounds": (0.0, 1.0), "epsilon": 0.0},
    "budget": 25_000,
}

STREAM_PRESETS = {
    "stream-gaussian": Preset(
        "500 experiments of 50 arms: the best at 8, the rest from 0 to 5, unit normal noise",
        _GAUSSIAN,
    ),
    "stream-outliers": Preset(
        "stream-gaussian, with 5% Lévy outliers near +1000 and a larger budget",
        {
            **_GAUSSIAN,
            "contamination": {"rate": 0.05},
            "assumptions": {"sigma": 1.0, "epsilon": 0.05},
            "budget": 2_000,
        },
    ),
    "stream-bernoulli": Preset(
        "50 experiments of 50 arms: the best rate 0.7, the rest from 0 to 0.4",
        _BERNOULLI,
    ),
    "stream-clicks": Preset(
        "20 experiments of 5 arms: the best click rate 2.5%, the rest from 1% to 1.5%",
        {
            **_BERNOULLI,
            "n_experiments": 20,
            "n_arms": 5,
            "best": 0.025,
            "rest": {"low": 0.01, "high": 0.015},
            "budget": 200_000,
        },
    ),
}
