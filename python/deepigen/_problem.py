"""Turns scipy's bounds and constraints into a config's variables and formulas."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._binary import InputError, Json

Vector = NDArray[np.float64]


def limits(bounds: Any, x0: Any) -> tuple[Vector, Vector]:
    """From pairs, in which None is no bound, or from a `scipy.optimize.Bounds`."""
    if hasattr(bounds, "lb"):
        lows, highs, _ = np.broadcast_arrays(bounds.lb, bounds.ub, np.zeros(np.shape(x0) or 1))
        return lows.astype(float), highs.astype(float)
    try:
        pairs = [(None, None)] * len(x0) if bounds is None else bounds
        table = np.array([(-np.inf if a is None else a, np.inf if b is None else b) for a, b in pairs], dtype=float)
        return table[:, 0], table[:, 1]
    except (TypeError, ValueError, IndexError) as error:
        raise InputError("bounds: give a (min, max) pair for each variable, or a scipy.optimize.Bounds") from error


def variables(lows: Vector, highs: Vector, integrality: Any) -> list[Json]:
    listed = []
    are_whole = np.broadcast_to(False if integrality is None else integrality, lows.shape)
    for index, (low, high, is_whole) in enumerate(zip(lows, highs, are_whole, strict=True)):
        if not low <= high:
            raise InputError(f"bounds[{index}]: min must be at most max, not ({low}, {high})")
        ends = {"min": np.ceil(low), "max": np.floor(high), "step": 1} if is_whole else {"min": low, "max": high}
        listed.append({"name": f"x{index}", **{key: float(end) for key, end in ends.items() if np.isfinite(end)}})
    return listed


def _comparisons(terms: list[str], lows: Any, highs: Any) -> Iterator[str]:
    for term, low, high in zip(terms, *(np.broadcast_to(ends, len(terms)) for ends in (lows, highs)), strict=True):
        sides = [("==", low)] if low == high else [(">=", low), ("<=", high)]
        yield from (f"{term} {sign} {float(end)!r}" for sign, end in sides if np.isfinite(end))


class Constraints:
    """Linear ones become formulas of the variables, so that no call breaks them. Others become outputs."""

    def __init__(self, given: Any, probe: Vector) -> None:
        """Each function is called once at `probe`, to count its values."""
        self.formulas: list[str] = []
        self.functions: list[tuple[list[str], Callable[[Vector], Any]]] = []
        for constraint in given if isinstance(given, Iterable) and not isinstance(given, Mapping | str) else [given]:
            self._add(constraint, probe)

    def _add(self, constraint: Any, probe: Vector) -> None:
        if isinstance(constraint, str):
            self.formulas.append(constraint)
        elif isinstance(constraint, Mapping) and str(constraint.get("type")).lower() in ("eq", "ineq"):
            high = 0 if constraint["type"].lower() == "eq" else np.inf
            self._add_function(lambda x: constraint["fun"](x, *constraint.get("args", ())), 0, high, probe)
        elif hasattr(constraint, "fun"):
            self._add_function(constraint.fun, constraint.lb, constraint.ub, probe)
        elif hasattr(constraint, "lb"):
            matrix = getattr(constraint, "A", np.eye(len(probe)))
            rows = np.atleast_2d(matrix.toarray() if hasattr(matrix, "toarray") else matrix)
            sums = [" + ".join(f"{float(a)!r}*x{i}" for i, a in enumerate(row) if a) or "0" for row in rows]
            self.formulas += _comparisons(sums, constraint.lb, constraint.ub)
        else:
            raise InputError(
                'constraints: give {"type": "ineq", "fun": g} for g(x) >= 0, the same with "eq", '
                f"or scipy's constraint objects, not {constraint!r}"
            )

    def _add_function(self, function: Callable[[Vector], Any], lows: Any, highs: Any, probe: Vector) -> None:
        first = sum(len(names) for names, _ in self.functions)
        names = [f"c{first + index}" for index in range(np.size(function(probe.copy())))]
        self.functions.append((names, function))
        self.formulas += _comparisons(names, lows, highs)

    def outputs(self, x: Vector) -> dict[str, float]:
        return {
            name: float(value)
            for names, function in self.functions
            for name, value in zip(names, np.ravel(function(x.copy())), strict=True)
        }
