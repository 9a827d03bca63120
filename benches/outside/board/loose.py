"""Trials of textbook functions as users pose them: in odd units, and in a box that is far too wide."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from common import HERE, Json, box, flagged_best, worker_objective

from board.trial import COST, Figures, Setup, Trial, cost, verdict

# Units and the value's scale lie within this many powers of ten of 1.
UNIT_DECADES = 6
# Each range is up to this many powers of ten too wide.
WIDTH_DECADES = 6
# The value's offset is up to this many powers of ten, before scaling.
OFFSET_DECADES = 3
# The function moves by up to this many of its usual widths.
SHIFT_WIDTHS = 3
# How near a known optimum a reported one must be, in the textbook's units.
PLACE_ACCURACY = 1e-2


@dataclass(frozen=True)
class Textbook:
    name: str
    formula: str
    """In `{0}`, `{1}` and so on, with `**` for powers, so that Python reads it too."""
    half_width: float
    optima: list[tuple[float, ...]]


def loose(function: Textbook, *, as_program: bool = False) -> Setup:
    def setup(rng: np.random.Generator, _folder: Path) -> Trial:
        dimensions, width = len(function.optima[0]), 2 * function.half_width
        units = 10 ** rng.uniform(-UNIT_DECADES, UNIT_DECADES, dimensions)
        shifts = width * rng.uniform(-SHIFT_WIDTHS, SHIFT_WIDTHS, dimensions)
        excess = width * (10 ** rng.uniform(0, WIDTH_DECADES, dimensions) - 1)
        lows = shifts - function.half_width - excess * rng.uniform(0, 1, dimensions)
        variables = box(units * lows, units * (lows + width + excess))
        names = [variable["name"] for variable in variables]

        scale = 10 ** rng.uniform(-UNIT_DECADES, UNIT_DECADES)
        offset = rng.choice([-1, 1]) * 10 ** rng.uniform(0, OFFSET_DECADES)
        places = [f"({name}/{unit} - {shift})" for name, unit, shift in zip(names, units, shifts, strict=True)]
        formula = f"{scale} * ({function.formula.format(*places)} + {offset})"
        worker = worker_objective(HERE / "formula_worker.py", formula, *names)

        def judge(result: Json, _out: Path) -> Figures:
            points = [np.array([best["point"][name] for name in names]) for best in flagged_best(result)]
            found = sum(
                any(math.dist(point / units - shifts, optimum) <= PLACE_ACCURACY for point in points)
                for optimum in function.optima
            )
            missed, false_best = found < len(function.optima), len(points) > found
            return {**verdict(result, missed=missed, false_best=false_best), COST: cost(result)}

        return Trial({"objective": worker if as_program else {"formula": formula}, "variables": variables}, judge)

    return setup
