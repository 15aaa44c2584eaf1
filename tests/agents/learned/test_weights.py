import numpy as np
import pytest

from bmt_agents import Learned
from bmt_agents.learned.weights import PLAIN, SHIPPED, Layers, Weights


def test_a_saved_file_loads_the_same(tmp_path):
    weights = Learned().weights._replace(choice="sample")
    weights.save(tmp_path / "mine.npz")
    loaded = Weights.load(tmp_path / "mine.npz")
    assert loaded.choice == "sample"
    assert all(map(np.array_equal, loaded.layers, weights.layers))
    assert [path.name for path in tmp_path.iterdir()] == ["mine.npz"]
    assert SHIPPED.stat().st_size < 200_000


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 5}, "format_version 5, and this version of bmt-gym needs 2"),
        ({"arm_features": ["mean"]}, r"arm_features \['mean'\]"),
        ({"context_features": None}, "context_features is not a file in the archive"),
        ({"choice": "best"}, "'argmax' or 'sample', not 'best'"),
        ({"hidden": np.zeros((3, 3))}, "hidden must be"),
        ({"output": np.zeros(513)}, "width must be at most 512"),
        ({"direct": np.full(19, np.nan)}, "direct holds NaN"),
        ({"direct": np.full(19, "a")}, "direct must be"),
        ({"direct": np.array([print], object)}, "not an .npz of our arrays"),
        ({"direct": np.zeros(10**6)}, "unpacks to more than"),
    ],
)
def test_a_mismatched_file_is_refused(tmp_path, change, message):
    with np.load(SHIPPED) as shipped:
        entries = {**shipped, **change}
    np.savez(tmp_path / "odd.npz", **{k: v for k, v in entries.items() if v is not None})
    with pytest.raises(ValueError, match=rf"odd\.npz: .*{message}"):
        Learned(tmp_path / "odd.npz")


def test_a_damaged_or_missing_file_is_refused(tmp_path):
    whole, path = SHIPPED.read_bytes(), tmp_path / "bad.npz"
    with pytest.raises(ValueError, match="there is no weights file"):
        Learned(path)
    flipped = bytearray(whole)
    flipped[whole.index(Learned().weights.layers.hidden.tobytes())] ^= 1
    for content in (b"", b"text", whole[: len(whole) // 2], flipped):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            Learned(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"slots": 2.5}, "slots must be"), ({"noise": [1.0]}, "noise"), ({"noise": [1, -1]}, "noise")],
)
def test_an_export_with_odd_slots_is_refused(tmp_path, change, message):
    Weights(Layers(*map(np.zeros, PLAIN.shapes(1).values())), "sample", 2).save(tmp_path / "a.npz")
    with np.load(tmp_path / "a.npz") as saved:
        assert saved["format_version"] == 3
        np.savez(tmp_path / "odd.npz", **{**saved, **change})
    with pytest.raises(ValueError, match=message):
        Learned(tmp_path / "odd.npz")
