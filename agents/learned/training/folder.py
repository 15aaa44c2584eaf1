"""A training run's folder: its settings, checkpoint, weights and learning curve."""

import json
from pathlib import Path
from typing import Any

import torch

from bmt_gym import load_scenario
from bmt_gym.io.files import PARTIAL, atomically
from bmt_gym.study.manifest import _resolve, first_difference

from ..settings import Training


class RunFolder:
    """Accepts an empty folder, or an unfinished run with the same settings, and nothing else."""

    def __init__(self, path: str | Path, settings: Training) -> None:
        self.path = Path(path).expanduser()
        self._wanted = settings.model_dump(mode="json") | {"evaluate_on": settings.evaluated_on}
        self._scenarios = {
            source: _resolve(load_scenario(source).model_dump())
            for source in (*settings.scenarios, settings.evaluated_on)
        }
        self.settings, self.checkpoint = self.path / "settings.json", self.path / "checkpoint.pt"
        self.weights = self.path / "weights.npz"
        if self.weights.exists():
            raise ValueError(f"{self.path} already holds finished weights: choose another folder")
        if self.settings.exists():
            self._check_settings()
        elif self.path.exists() and any(file.suffix != PARTIAL for file in self.path.iterdir()):
            raise ValueError(f"{self.path} holds other files: choose a new or empty folder")

    def _check_settings(self) -> None:
        try:
            saved = dict(json.loads(self.settings.read_bytes()))
        except (ValueError, TypeError) as error:
            raise ValueError(f"{self.settings} is damaged: {error}") from None
        changes = [
            f"{name} was {saved.get(name)}, not {value}"
            for name, value in self._wanted.items()
            if saved.get(name) != value
        ]
        if changes:
            raise ValueError(
                f"{self.path} holds a run with other settings ({'; '.join(changes)}): "
                "repeat them to resume it, or choose another folder"
            )
        if edit := first_difference(saved.get("contents"), self._scenarios):
            raise ValueError(
                f"a scenario has changed since the run in {self.path} began ({edit}): "
                "restore it to resume, or choose another folder"
            )

    def claim(self, is_trained: bool) -> None:
        """The curve is written only after the last round, so any earlier one is not ours."""
        for file in (self.path / "curve.csv", self.path / "curve.png"):
            if file.exists() and not is_trained:
                raise ValueError(f"{file} would be overwritten: move it, and run this again")
        self.path.mkdir(parents=True, exist_ok=True)
        with atomically(self.settings) as partial:
            partial.write_text(json.dumps(self._wanted | {"contents": self._scenarios}, indent=2))

    def save(self, parts: dict[str, Any], curve: list[dict[str, Any]]) -> None:
        """Keep the state of torch's `parts`, and the learning curve so far."""
        states = {name: part.state_dict() for name, part in parts.items()}
        with atomically(self.checkpoint) as partial, partial.open("wb") as file:
            torch.save({**states, "curve": curve}, file)

    def restore(self, parts: dict[str, Any]) -> list[dict[str, Any]]:
        """Load `parts` from the checkpoint, if there is one. Returns the learning curve so far."""
        if not self.checkpoint.exists():
            return []
        try:
            saved = torch.load(self.checkpoint, map_location="cpu", weights_only=True)
            for name, part in parts.items():
                part.load_state_dict(saved[name])
            return saved["curve"]
        except Exception as error:  # torch has many kinds, and its advice is to unpickle
            raise ValueError(
                f"{self.checkpoint} is damaged ({type(error).__name__}): delete it to start again"
            ) from None
