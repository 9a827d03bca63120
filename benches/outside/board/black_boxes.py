"""Trials of the CEC 2013 and BBOB suites, through persistent workers and under a budget."""

from pathlib import Path

import bbob
import cec
import numpy as np
from common import Json, flagged_best

from board.trial import PEAK_RATIO, TARGETS, Figures, Setup, Trial

# Each seed draws one of this many shifts and rotations of a BBOB function.
INSTANCES = 100


def niching(number: int, budget: int) -> Setup:
    def judge(result: Json, _out: Path) -> Figures:
        ratio, _f1, _last = cec.score(number, flagged_best(result))
        return {PEAK_RATIO: ratio}

    return lambda _rng, _folder: Trial(cec.config(number, budget), judge)


def targets(function: int, dimensions: int, budget: int) -> Setup:
    def setup(rng: np.random.Generator, _folder: Path) -> Trial:
        identity = (function, 1 + int(rng.integers(INSTANCES)), dimensions)
        least = bbob.load(*identity).optimum.y

        def judge(result: Json, _out: Path) -> Figures:
            return {TARGETS: bbob.share([result["optima"][0]["value"]], least)}

        return Trial(bbob.config(*identity, budget), judge)

    return setup
