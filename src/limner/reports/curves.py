"""Plot the loss, the reward and the validation score of a training run."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from limner.store.files import write_atomically

# Each panel's title maps to the stage that it shows (None for all) and to the log's keys that it plots.
_PANELS = {
    "Cross-entropy loss": ("cross-entropy", ["loss"]),
    "Self-critical reward (training CIDEr)": ("self-critical", ["reward"]),
    "Validation CIDEr": (None, ["student_cider", "teacher_cider"]),
}


def draw_curves(records: Sequence[Mapping[str, Any]], path: Path) -> None:
    panels = {title: lines for title, panel in _PANELS.items() if (lines := _lines(records, *panel))}
    if not panels:
        return
    figure = Figure(figsize=(4.5 * len(panels), 3.5), layout="constrained")
    second_stage = [record["step"] for record in records if record.get("stage") == "self-critical"]
    first_stage_end = max((each["step"] for each in records if each["step"] not in second_stage), default=0)
    for number, (title, lines) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), number)
        for key, points in lines.items():
            axes.plot(*zip(*points, strict=True), marker=".", label=key.removesuffix("_cider"))
        axes.set(title=title, xlabel="step")
        axes.grid(alpha=0.3)
        if "student_cider" in lines:
            if second_stage:
                axes.axvline(first_stage_end, color="grey", linestyle=":", label="second stage begins")
            axes.legend()
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110)
    write_atomically(path, picture.getvalue())


def _lines(
    records: Sequence[Mapping[str, Any]], stage: str | None, keys: list[str]
) -> dict[str, list[tuple[int, float]]]:
    shown = [record for record in records if stage in (None, record.get("stage"))]
    lines = {key: [(record["step"], record[key]) for record in shown if key in record] for key in keys}
    return {key: points for key, points in lines.items() if points}
