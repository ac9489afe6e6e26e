"""What a demo model says about itself."""

from pathlib import Path
from typing import Any, NamedTuple


class Score(NamedTuple):
    measure: str
    held_out: str
    model: float
    baseline: float
    baseline_rule: str
    prefix: str = ""
    """Of its keys in the manifest, for a score beside the task's own."""


class Card(NamedTuple):
    data: str
    credit: str
    labels: str
    licence: str
    """Its id on the Hub."""
    licence_url: str

    def write(self, folder: Path) -> None:
        """Into a checkpoint, from where the exporter takes both files."""
        notice = (
            f"This demo model was trained on {self.data}.\n\nData: {self.credit}.\nLabels: {self.labels}.\n\n"
            f"Its weights and vocabulary derive from that data, and are licensed under {self.licence}:\n"
            f"{self.licence_url}\n"
        )
        (folder / "LICENSE.txt").write_text(notice, encoding="utf-8")
        (folder / "README.md").write_text(f"---\nlicense: {self.licence}\n---\n", encoding="utf-8")

    def record(self, scores: list[Score]) -> dict[str, Any]:
        """For the manifest."""
        record: dict[str, Any] = {"trained_on": self.data, "credit": self.credit, "labels": self.labels}
        for score in scores:
            record |= {
                f"{score.prefix}measure": f"{score.measure}, on {score.held_out}",
                f"{score.prefix}score": round(score.model, 4),
                f"{score.prefix}baseline": round(score.baseline, 4),
                f"{score.prefix}baseline_rule": score.baseline_rule,
            }
        return record
