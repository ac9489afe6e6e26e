"""A demo model's card: its training data, its licence and its scores."""

from pathlib import Path
from typing import Any, NamedTuple


class Score(NamedTuple):
    measure: str
    held_out: str
    model: float
    baseline: float
    baseline_rule: str
    prefix: str = ""
    """The prefix of this score's keys in the manifest. The task's main score has none."""


class ModelCard(NamedTuple):
    data: str
    credit: str
    labels: str
    licence: str
    """The licence's identifier on the Hugging Face Hub."""
    licence_url: str

    def write(self, folder: Path) -> None:
        """Write the licence and the README into a checkpoint's folder, where the exporter reads them."""
        notice = (
            f"This demo model was trained on {self.data}.\n\nData: {self.credit}.\nLabels: {self.labels}.\n\n"
            f"Its weights and vocabulary derive from that data, and are licensed under {self.licence}:\n"
            f"{self.licence_url}\n"
        )
        (folder / "LICENSE.txt").write_text(notice, encoding="utf-8")
        (folder / "README.md").write_text(f"---\nlicense: {self.licence}\n---\n", encoding="utf-8")

    def record(self, scores: list[Score]) -> dict[str, Any]:
        """Return the `demo` field of the bundle's manifest."""
        record: dict[str, Any] = {"trained_on": self.data, "credit": self.credit, "labels": self.labels}
        for score in scores:
            record |= {
                f"{score.prefix}measure": f"{score.measure}, on {score.held_out}",
                f"{score.prefix}score": round(score.model, 4),
                f"{score.prefix}baseline": round(score.baseline, 4),
                f"{score.prefix}baseline_rule": score.baseline_rule,
            }
        return record
