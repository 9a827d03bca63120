"""The CEC 2013 niching suite as black boxes, scored by the competition's rules."""

import argparse
import math
import sys
from pathlib import Path
from statistics import geometric_mean, mean, median
from typing import Any

import ioh
import numpy as np
from common import Json, box, flagged_best, heading, ioh_objective, on_all_cores, row, run, scratch

ACCURACIES = [1e-1, 1e-2, 1e-3, 1e-4, 1e-5]
DIMENSIONS = [1, 1, 1, 2, 2, 2, 2, 3, 3, 2, 2, 2, 2, 3, 3, 5, 5, 10, 10, 20]
BUDGETS = [50_000] * 5 + [200_000] * 2 + [400_000] * 2 + [200_000] * 4 + [400_000] * 7
RADII = [0.01] * 4 + [0.5, 0.5, 0.2, 0.5, 0.2] + [0.01] * 11
# The better of RS-CMSA-ESII and HillVallEA19: peak ratio, and median evaluations to the last optimum.
PEER_RATIOS = [1.0] * 7 + [0.996, 0.989] + [1.0] * 4 + [0.923, 0.75, 0.83, 0.75, 0.667, 0.718, 0.613]
PEER_LAST = [234, 563, 311, 1325, 728, 26700, 26562, 329683, 380957, 4278, 6087, 16567, 35721]


def global_optima(reported: list[Json], best: float, accuracy: float, radius: float) -> list[Json]:
    """The reported points, best first, that are near the best value and apart from each other."""
    found: list[Json] = []
    for optimum in reported:
        point = optimum["point"].values()
        apart = all(math.dist(point, other["point"].values()) > radius for other in found)
        if abs(optimum["value"] - best) <= accuracy and apart:
            found.append(optimum)
    return found


def explain_misses(name: str, optima: list[list[float]], reported: list[Json], out: Path) -> None:
    """For each optimum that was missed: how near the calls came, and the best of those near it."""
    calls = np.loadtxt(out / "evaluations.csv", delimiter=",", skiprows=1, usecols=range(3, 4 + len(optima[0])))
    for index, optimum in enumerate(optima, start=1):
        if all(math.dist(optimum, found["point"].values()) > 0.1 for found in reported):
            gaps = np.sqrt(np.mean((calls[:, 1:] - optimum) ** 2, axis=1))
            near = calls[gaps <= max(0.5, gaps.min()), 0]
            story = f"nearest call {gaps.min():.2g} per variable; {len(near)} near it, the best {near.max():.3g}"
            print(f"{name}, optimum {index}: {story}", file=sys.stderr)


def identity(number: int) -> tuple[int, int, int]:
    """What `ioh` calls the problem: its number there, its instance and its dimension."""
    return 1100 + number, 1, DIMENSIONS[number - 1]


def load(number: int) -> Any:
    return ioh.get_problem(*identity(number), ioh.ProblemClass.CEC2013)


def config(number: int, budget: int) -> Json:
    bounds = load(number).bounds
    # `ioh` has other bounds for problem 5 than the competition.
    lows, highs = ([-1.9, -1.1], [1.9, 1.1]) if number == 5 else (bounds.lb, bounds.ub)
    return {
        "objective": ioh_objective("CEC2013", *identity(number)),
        "goal": "maximize",
        "variables": box(lows, highs),
        "stop": {"evaluations": budget},
    }


def score(number: int, reported: list[Json]) -> tuple[float, float, float]:
    """The peak ratio, F1, and the evaluation that found the last optimum."""
    problem = load(number)
    total, best = len(problem.optima), max(optimum.y for optimum in problem.optima)
    found = [global_optima(reported, best, accuracy, RADII[number - 1])[:total] for accuracy in ACCURACIES]
    ratio = mean(len(hits) / total for hits in found)
    f1 = mean(2 * len(hits) / (len(reported) + total) for hits in found)
    last = max(optimum["found_at"] for optimum in found[-1]) if len(found[-1]) == total else math.inf
    return ratio, f1, last


def trial(task: tuple[int, int, bool]) -> tuple[float, float, float]:
    number, seed, explains = task
    with scratch() as out:
        reported = flagged_best(run({**config(number, BUDGETS[number - 1]), "seed": seed}, out))
        if explains:
            explain_misses(f"problem {number}, seed {seed}", [list(o.x) for o in load(number).optima], reported, out)
    return score(number, reported)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=5001)
    parser.add_argument("--problems", type=int, nargs="+", default=range(1, 21))
    parser.add_argument("--misses", action="store_true", help="say how near each missed optimum was")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.runs)
    trials = on_all_cores(trial, [(number, seed, options.misses) for number in options.problems for seed in seeds])
    heading("problem", "peak ratio", "peers'", "F1", "evaluations to the last optimum", "peers'")
    ratios, scores, gains = [], [], {}
    for number in options.problems:
        ratio, f1, lasts = zip(*(next(trials) for _ in seeds), strict=True)
        ratios.append(mean(ratio))
        scores.append(mean(f1))
        counts = ["", ""]
        if number <= len(PEER_LAST):
            gains[number] = PEER_LAST[number - 1] / min(median(lasts), BUDGETS[number - 1])
            counts = [f"{median(lasts):.0f}", str(PEER_LAST[number - 1])]
        row(number, f"{ratios[-1]:.3f}", PEER_RATIOS[number - 1], f"{scores[-1]:.3f}", *counts)
    print(f"\nMean peak ratio {mean(ratios):.3f}, F1 {mean(scores):.3f}.")
    for first, final in [(1, 5), (6, 13)]:
        if chosen := [gain for number, gain in gains.items() if first <= number <= final]:
            print(f"Problems {first} to {final}: {geometric_mean(chosen):.1f} times fewer evaluations.")


if __name__ == "__main__":
    main()
