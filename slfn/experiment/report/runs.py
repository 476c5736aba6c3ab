"""One job's result, as a report needs it."""

import json
from dataclasses import dataclass, field
from typing import Any

FINGERPRINT = "data.fingerprint"


@dataclass
class Run:
    """`settings` are as requested: `ridge=auto` is one setting, whatever it comes to for each seed."""

    status: str
    settings: dict[str, Any]
    seed: Any
    params: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)
    preset: str | None = None
    error: str | None = None
    started: float = 0.0
    versions: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_result(cls, result: dict[str, Any]) -> "Run":
        """From the contents of a `result.json`."""
        params = result.get("params") or {}
        requested = result.get("requested") or params
        return cls(
            status=result["status"],
            settings={
                key: json.dumps(value) if isinstance(value, list | dict) else value
                for key, value in requested.items()
                if key != "seed"
            },
            seed=requested.get("seed"),
            params=params,
            metrics={k: float(v) for k, v in (result.get("metrics") or {}).items() if v is not None},
            history=result.get("history") or [],
            preset=result.get("preset"),
            error=result.get("error"),
            started=float(result.get("started", 0)),
            versions=result.get("versions") or {},
        )

    @property
    def finished(self) -> bool:
        return self.status == "finished"

    def metric(self, name: str) -> float | None:
        """A logged metric, or `PART_accuracy` for classes and `PART_rmse` for values, from `PART_error`."""
        part, _, kind = name.partition("_")
        if kind not in ("accuracy", "rmse"):
            return self.metrics.get(name)
        error = self.metrics.get(f"{part}_error")
        if error is None or (kind == "accuracy") != ("test_accuracy" in self.metrics):
            return None
        return 1 - error if kind == "accuracy" else error
