"""A sum of peaks and a hidden period, beside what a scientist would write with scipy and numpy."""

import argparse
import time
from collections.abc import Callable
from statistics import median

import numpy as np
from common import Json, heading, row, run, scratch
from numpy.typing import NDArray
from scipy.optimize import least_squares

Array = NDArray[np.float64]
# The data, the config's model and variables, the least sum of squares, and the peer, which returns its own.
Problem = tuple[Array, Array, str, list[Json], float, Callable[[], float]]
PEER_SECONDS = 60


def peaks(count: int, seed: int) -> Problem:
    """The peer starts `least_squares` at random, and is told when it has hit the optimum."""
    rng = np.random.default_rng(seed)
    width = 12.5 * count
    x = np.linspace(0, width, 50 * count)

    def curve(p: Array) -> tuple[Array, Array]:
        z = (x[:, None] - p[count : 2 * count]) / p[2 * count : 3 * count]
        shapes = np.exp(-z * z / 2)
        by_centre = p[:count] * shapes * z / p[2 * count : 3 * count]
        return shapes @ p[:count] + p[-1], np.c_[shapes, by_centre, by_centre * z, np.ones_like(x)]

    centres = 12.5 * (np.arange(count) + rng.uniform(0.25, 0.75, count))
    truth = np.r_[rng.uniform(2, 10, count), centres, rng.uniform(1.5, 3.5, count), 1]
    y = curve(truth)[0] + rng.normal(0, 0.1, len(x))
    ranges = {"a": (0, 20), "c": (0, width), "w": (0.5, 20)}
    bounds = np.array([*(ends for ends in ranges.values() for _ in range(count)), (-5, 5)]).T

    def descend(start: Array) -> float:
        return 2 * float(least_squares(lambda p: curve(p)[0] - y, start, lambda p: curve(p)[1], bounds).cost)

    least = descend(truth)

    def multistart() -> float:
        best, started = np.inf, time.perf_counter()
        while best > least * 1.0001 and time.perf_counter() - started < PEER_SECONDS:
            best = min(best, descend(rng.uniform(*bounds)))
        return best

    variables = [{"name": name, "count": count, "min": low, "max": high} for name, (low, high) in ranges.items()]
    model = f"y ~ b + sum(i=1..{count}, a[i]*exp(-0.5*((x - c[i])/w[i])^2))"
    return x, y, model, [*variables, {"name": "b", "min": -5, "max": 5}], least, multistart


def period(seed: int) -> Problem:
    """The peer takes a periodogram at five frequencies per peak, and one `least_squares` from its top."""
    rng = np.random.default_rng(seed)
    x = np.sort(52_000 + rng.integers(0, 1_500, 220) + rng.uniform(0, 0.3, 220))
    frequency = rng.uniform(1, 19)
    y = 14 + 0.3 * np.sin(2 * np.pi * frequency * x + 1) + rng.normal(0, 0.08, len(x))

    def descend(f: float) -> float:
        def residuals(p: Array) -> Array:
            angles = 2 * np.pi * p[3] * (x - x.mean())
            return np.asarray(p[0] + p[1] * np.sin(angles) + p[2] * np.cos(angles) - y)

        return 2 * float(least_squares(residuals, [y.mean(), 0.1, 0.1, f], x_scale="jac").cost)

    def periodogram() -> float:
        grid = np.arange(0.1, 20, 0.2 / np.ptp(x))
        parts = np.array_split(grid, len(grid) // 500)
        power = [abs(np.exp(2j * np.pi * np.outer(part, x - x[0])) @ (y - y.mean())) for part in parts]
        return descend(grid[np.concatenate(power).argmax()])

    variables: list[Json] = [{"name": "m"}, {"name": "a"}, {"name": "b"}, {"name": "f", "min": 0.1, "max": 20}]
    return x, y, "y ~ m + a*sin(2*pi*f*x) + b*cos(2*pi*f*x)", variables, descend(frequency), periodogram


def trial(problem: Problem, seed: int) -> tuple[bool, float, bool, float]:
    """Whether we settle on the optimum, and the seconds; then the same for the peer."""
    x, y, model, variables, least, peer = problem
    with scratch() as out:
        np.savetxt(out / "d.csv", np.c_[x, y], delimiter=",", header="x,y", comments="")
        config = {"objective": {"fit": {"data": str(out / "d.csv"), "model": model}}, "variables": variables}
        started = time.perf_counter()
        result = run({**config, "seed": seed}, out / "run", "--threads", "1")
    between = time.perf_counter()
    is_right = result["stop"] == "settled" and result["optima"][0]["value"] <= least * 1.0001
    return is_right, between - started, peer() <= least * 1.0001, time.perf_counter() - between


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--first-seed", type=int, default=5001)
    parser.add_argument("--peaks", type=int, nargs="+", default=[8])
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.runs)
    problems = {f"{count} peaks": [peaks(count, seed) for seed in seeds] for count in options.peaks}
    heading("problem", "right", "median seconds", "peer right", "peer's seconds", "ratio")
    for name, instances in {**problems, "period": [period(seed) for seed in seeds]}.items():
        right, ours, peer_right, theirs = zip(*map(trial, instances, seeds), strict=True)
        times = [f"{median(seconds):.3g}" for seconds in (ours, theirs)]
        row(
            name,
            f"{sum(right)}/{len(seeds)}",
            times[0],
            sum(peer_right),
            times[1],
            f"{median(theirs) / median(ours):.1f}",
        )


if __name__ == "__main__":
    main()
