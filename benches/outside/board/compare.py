"""Compares the figures of two binaries, seed by seed, and prints the table."""

import math
from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean, stdev

from common import Json, heading, row

from board.trial import Figure, Figures

# A change is marked when it exceeds this many standard errors.
SIGNIFICANT = 2


@dataclass(frozen=True)
class Comparison:
    """The means of a share, or of the logarithm of any other figure."""

    theirs: float
    ours: float
    noise: float
    """The standard error of their difference. It is NaN for a single seed."""


def paired(figure: Figure, pairs: list[tuple[Figures, Figures]]) -> Comparison:
    """Differences within a seed leave out the luck that both binaries shared."""
    theirs, ours = (
        [run[figure] if figure.is_share else math.log(run[figure]) for run in side] for side in zip(*pairs, strict=True)
    )
    changes = [after - before for before, after in zip(theirs, ours, strict=True)]
    noise = stdev(changes) / math.sqrt(len(changes)) if len(changes) > 1 else math.nan
    return Comparison(fmean(theirs), fmean(ours), noise)


def pooled(parts: list[Comparison]) -> Comparison:
    """The mean over problems, each with the same weight and with independent noise."""
    noise = math.hypot(*(part.noise for part in parts)) / len(parts)
    return Comparison(fmean(part.theirs for part in parts), fmean(part.ours for part in parts), noise)


def amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def show(name: str, runs: int, figure: Figure, comparison: Comparison) -> None:
    theirs, ours, noise = comparison.theirs, comparison.ours, comparison.noise
    change = ours - theirs
    if figure.is_share:
        cells = [f"{theirs:.3f}", f"{ours:.3f}", f"{change:+.3f}", f"{noise:.3f}"]
    else:
        cells = [amount(math.exp(theirs)), amount(math.exp(ours)), f"{math.expm1(change):+.1%}", f"{noise:.1%}"]
    direction = "better" if (change > 0) == figure.more_is_better else "WORSE"
    row(name, runs, figure.name, *cells, direction if abs(change) > SIGNIFICANT * noise else "")


def show_heading(other: str) -> None:
    heading("problem", "runs", "figure", other, "ours", "change", "noise", "mark")


def show_kind(kind: str, problems: dict[str, list[tuple[Figures, Figures]]]) -> None:
    """A row per problem and figure, then one per figure for the whole kind. Ours is second in each pair."""
    parts: dict[Figure, list[Comparison]] = defaultdict(list)
    runs: dict[Figure, int] = defaultdict(int)
    for name, pairs in problems.items():
        for figure in pairs[0][0]:
            parts[figure].append(paired(figure, pairs))
            runs[figure] += len(pairs)
            show(name, len(pairs), figure, parts[figure][-1])
    for figure, comparisons in parts.items():
        show(f"**{kind}**", runs[figure], figure, pooled(comparisons))


def identical(theirs: Json, ours: Json) -> bool:
    """Whether two results show the same search. Keys that only report on it may differ."""

    def search(result: Json) -> object:
        keys = ["value", "point", "best", "converged", "found_at"]
        optima = [[optimum[key] for key in keys] for optimum in result["optima"]]
        return optima, result["evaluations"], result["gradient_evaluations"]

    return search(theirs) == search(ours)
