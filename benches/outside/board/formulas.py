"""Trials of formulas whose best value is known."""

import json
from pathlib import Path

import cec
import numpy as np
import study
from common import CONFIGS, Json, flagged_best
from scipy.stats import ortho_group

from board.trial import COST, ERROR, LAST_FOUND, REACHED, SECONDS, TWINS, Figures, Setup, Trial, cost, verdict

# Evaluations after which a run gives up on its target. Its cost is then what it spent.
BUDGET = 400_000
# A rotated function's optimum lies within this share of the box, so that no bound gives it away.
INNER_BOX = 0.7
# How near the known value a tied optimum must be, and how far from the others.
TIE_ACCURACY = 1e-6
TIE_RADIUS = 0.1
# Smaller errors are rounding, and zero has no logarithm.
LEAST_ERROR = 1e-15


def builtin(name: str, dimensions: int = 2) -> Json:
    return {"objective": {"builtin": name}, "dimensions": dimensions}


def bundled(name: str) -> Json:
    config: Json = json.loads((CONFIGS / f"{name}.json").read_text())
    return config


def boxed(formula: str, dimensions: int, half_width: float) -> Json:
    x = {"name": "x", "count": dimensions, "min": -half_width, "max": half_width}
    return {"objective": {"formula": formula}, "variables": [x]}


def to_target(config: Json, target: float) -> Setup:
    """The cost of reaching a value."""

    def judge(result: Json, _out: Path) -> Figures:
        return {REACHED: float(result["stop"] == "target"), COST: cost(result)}

    return lambda _rng, _folder: Trial({**config, "stop": {"target": target, "evaluations": BUDGET}}, judge)


def rotated(formula: str, dimensions: int, half_width: float, target: float) -> Setup:
    """As `to_target`, for a formula in z(1) to z(n), which each seed shifts and rotates."""

    def setup(rng: np.random.Generator, folder: Path) -> Trial:
        define = {
            "n": dimensions,
            "Q": ortho_group.rvs(dimensions, random_state=rng).tolist(),
            "o": (INNER_BOX * half_width * rng.uniform(-1, 1, dimensions)).tolist(),
            "z(j)": "sum(i=1..n, Q[j][i]*(x[i] - o[i]))",
        }
        return to_target({**boxed(formula, dimensions, half_width), "define": define}, target)(rng, folder)

    return setup


def tied(config: Json, value: float, count: int) -> Setup:
    """Whether a run that stops by itself flags exactly the `count` optima of this value."""

    def judge(result: Json, _out: Path) -> Figures:
        best = [{**optimum, "point": dict(enumerate(optimum["point"]["x"]))} for optimum in flagged_best(result)]
        found = cec.global_optima(best, value, TIE_ACCURACY, TIE_RADIUS)
        missed = len(found) < count
        last = result["evaluations"] if missed else max(optimum["found_at"] for optimum in found)
        false_best = len(best) > min(len(found), count)
        return {**verdict(result, missed=missed, false_best=false_best), LAST_FOUND: last, SECONDS: result["seconds"]}

    return lambda _rng, _folder: Trial(config, judge)


def twins(_rng: np.random.Generator, _folder: Path) -> Trial:
    """The paper's second experiment."""

    def judge(result: Json, out: Path) -> Figures:
        error = study.OPTIMA["bumpy"] - result["optima"][0]["value"]
        return {ERROR: max(error, LEAST_ERROR), TWINS: float(study.has_twins(out))}

    return Trial(bundled("experiment2-twins"), judge)
