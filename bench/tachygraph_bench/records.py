"""A run's results, and their JSON file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from tachygraph.errors import UsageError

FORMAT = 2
OURS = "tachygraph"
Status = Literal["ok", "wrong", "failed", "absent", "out of memory"]


@dataclass(kw_only=True)
class Record:
    """One measurement of one system."""

    model: str
    system: str
    role: str
    """The role is "ours", "variant" (tachygraph on another backend or precision), or a peer's `SystemSpec.role`."""
    precision: str = ""
    measure: str
    batch: int | None = None
    length: int | None = None
    status: Status = "ok"
    note: str = ""
    rate: float | None = None
    """The throughput of the median run, in the task's units per second."""
    error: float | None = None
    """The relative L2 error of the network's outputs against the original model in FP32."""
    p50_ms: float | None = None
    p99_ms: float | None = None
    runs: int | None = None
    texts: int | None = None
    units: int | None = None
    host_mb: float | None = None
    gpu_mb: float | None = None
    check: dict[str, Any] | None = None
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def cell(self) -> tuple[str, str, int | None, int | None]:
        """The key that this record shares with the records that it can be compared with."""
        return self.model, self.measure, self.batch, self.length

    @property
    def speed(self) -> float | None:
        """A figure for ranking, where larger is faster. It is None unless the system ran and its answers were right."""
        if self.status != "ok":
            return None
        return self.rate or (1 / self.p50_ms if self.p50_ms else None)


def speedup(ours: Record | None, other: Record | None) -> float | None:
    """Return how many times faster `ours` is than `other`, or None if either has no speed."""
    return ours.speed / other.speed if ours and other and ours.speed and other.speed else None


class Lead(NamedTuple):
    over: Record
    ratio: float


@dataclass(kw_only=True)
class Results:
    """All the records of one run, with its options and its machine."""

    format: int = FORMAT
    complete: bool = False
    started: str
    options: dict[str, Any]
    machine: dict[str, Any]
    models: dict[str, dict[str, Any]] = field(default_factory=dict)
    records: list[Record] = field(default_factory=list)

    def fastest(self, like: Record, **wanted: str) -> Record | None:
        """Return the fastest record of the same measurement whose fields have the `wanted` values."""
        same = [each for each in self.records if each.cell == like.cell and each.speed]
        chosen = [each for each in same if all(getattr(each, key) == value for key, value in wanted.items())]
        return max(chosen, key=lambda each: each.speed or 0, default=None)

    def leads(self, ours: Record) -> dict[str, Lead]:
        """Return a tachygraph record's speed-ups, keyed by "fp32_peer" (on a CPU), "any_peer" and "our_default"."""
        if ours.role not in ("ours", "variant"):
            return {}
        baselines = {
            "fp32_peer": None if self.machine.get("gpu") else self.fastest(ours, role="peer", precision="fp32"),
            "any_peer": self.fastest(ours, role="peer"),
            "our_default": self.fastest(ours, role="ours") if ours.role == "variant" else None,
        }
        return {name: Lead(each, lead) for name, each in baselines.items() if each and (lead := speedup(ours, each))}

    def json(self) -> str:
        fields = asdict(self)
        for record, entry in zip(self.records, fields["records"], strict=True):
            leads = self.leads(record).items()
            entry["leads"] = {name: {"system": over.system, "ratio": round(ratio, 3)} for name, (over, ratio) in leads}
        fields["records"] = [{k: v for k, v in each.items() if v not in (None, "", {})} for each in fields["records"]]
        return json.dumps(fields, ensure_ascii=False, indent=1, default=str) + "\n"

    def save(self, path: Path) -> None:
        """Write the file atomically, since it is rewritten after every measurement."""
        partial = path.with_name(f".{path.name}.partial")
        partial.write_text(self.json(), encoding="utf-8")
        partial.replace(path)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            fields = json.loads(path.read_bytes())
            if fields["format"] > FORMAT:
                raise UsageError(f"{path} has results format {fields['format']}: upgrade tachygraph to read it")
            # The leads are derived from the other fields, so they are not read back.
            records = [Record(**{key: each[key] for key in each if key != "leads"}) for each in fields["records"]]
            return cls(**fields | {"records": records})
        except UsageError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise UsageError(f"{path} is not a results file of `tachygraph bench` ({error!r})") from error
