"""What a problem gives the scoreboard: for each seed, a config and a way to judge the result."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from common import Json


@dataclass(frozen=True)
class Figure:
    name: str
    is_share: bool = False
    """Shares are averaged and subtracted. Other figures are positive, and are compared as ratios."""
    more_is_better: bool = False


RIGHT = Figure("right", is_share=True, more_is_better=True)
WRONG = Figure("wrong", is_share=True)
REACHED = Figure("reached", is_share=True, more_is_better=True)
PEAK_RATIO = Figure("peak ratio", is_share=True, more_is_better=True)
TARGETS = Figure("share of targets", is_share=True, more_is_better=True)
TWINS = Figure("twins", is_share=True, more_is_better=True)
COST = Figure("cost")
LAST_FOUND = Figure("evaluations to the last")
SECONDS = Figure("seconds")
ERROR = Figure("error")

Figures = dict[Figure, float]


@dataclass(frozen=True)
class Trial:
    config: Json
    judge: Callable[[Json, Path], Figures]
    """From a run's result and its folder."""


Setup = Callable[[np.random.Generator, Path], Trial]
"""Makes a trial from random numbers and an empty folder for any data."""


@dataclass(frozen=True)
class Problem:
    kind: str
    name: str
    runs: int
    setup: Setup

    def trial(self, seed: int, folder: Path) -> Trial:
        # With the name in the seed, problems draw independently, and adding one changes no other.
        return self.setup(np.random.default_rng([seed, zlib.crc32(self.name.encode())]), folder)


def cost(result: Json) -> float:
    """A gradient counts as two more evaluations."""
    return float(result["evaluations"] + 2 * result["gradient_evaluations"])


def verdict(result: Json, *, missed: bool, false_best: bool) -> Figures:
    """A false best makes a run wrong. A miss does so only if the run claims to have finished."""
    claims_all = result["stop"] in ("settled", "exhausted")
    return {RIGHT: float(not missed and not false_best), WRONG: float(false_best or (missed and claims_all))}
