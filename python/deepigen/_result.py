"""What a run found, under the names that scipy uses."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._binary import Json

ENDINGS = {
    "settled": "The search settled.",
    "evaluations": "The budget of evaluations was used up.",
    "seconds": "The time limit was reached.",
    "target": "The target was reached.",
    "generations": "Every generation was run.",
    "exhausted": "Every point was tried.",
}


@dataclass(frozen=True, eq=False)
class Optimum:
    x: NDArray[Any]
    fun: float
    best: bool
    feasible: bool
    converged: bool
    point: Json = field(repr=False)
    """`x` by variable."""
    details: Json = field(repr=False)
    """All that result.json says of it, such as `leeway`, `outputs` and `standard_errors`."""


@dataclass(frozen=True, eq=False)
class FrontPoint:
    x: NDArray[Any]
    fun: NDArray[Any]
    set: int
    point: Json = field(repr=False)
    """`x` by variable."""


@dataclass(frozen=True, eq=False)
class Result:
    x: NDArray[Any]
    """The best point, or a row for each point of a front. Empty if no value was finite."""
    fun: Any
    """Its value, or a row of values for each point of a front."""
    nfev: int
    success: bool
    """Whether a feasible result was found."""
    message: str
    warnings: list[str]
    optima: list[Optimum]
    front: list[FrontPoint] = field(repr=False)
    details: Json = field(repr=False)
    """All of result.json."""

    @property
    def status(self) -> int:
        return 0 if self.success else 1

    def __getitem__(self, name: str) -> Any:
        """An attribute, as with scipy's results, or else a key of result.json."""
        return getattr(self, name) if hasattr(self, name) else self.details[name]


def _flat(value: Any) -> list[Any]:
    parts = value.values() if isinstance(value, dict) else value
    return [leaf for part in parts for leaf in _flat(part)] if isinstance(value, dict | list) else [value]


def _vector(named: Json) -> NDArray[Any]:
    values = _flat(named)
    return np.array(values, dtype=object if any(isinstance(value, str) for value in values) else float)


def read(folder: Path, unjournaled_calls: int = 0) -> Result:
    details: Json = json.loads((folder / "result.json").read_bytes())
    optima = [
        Optimum(_vector(own["point"]), own["value"], own["best"], own["feasible"], own["converged"], own["point"], own)
        for own in details["optima"]
    ]
    front = [
        FrontPoint(_vector(own["point"]), _vector(own["values"]), own["set"], own["point"])
        for own in details.get("front", [])
    ]
    x, fun = (optima[0].x, optima[0].fun) if optima else (np.empty(0), float("nan"))
    return Result(
        x=np.array([own.x for own in front]) if front else x,
        fun=np.array([own.fun for own in front]) if front else fun,
        nfev=details["evaluations"] + unjournaled_calls,
        success="message" not in details,
        message=details.get("message") or ENDINGS.get(details["stop"]) or details["stop"],
        warnings=details["warnings"],
        optima=optima,
        front=front,
        details=details,
    )
