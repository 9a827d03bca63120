"""NIST's certified regressions from bounds alone, beside scipy's differential evolution and least squares."""

import argparse
import json
import math
import time
import warnings
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
from common import Json, box, heading, row, run, scratch
from numpy.typing import NDArray
from scipy.optimize import differential_evolution, least_squares

FUNCTIONS = {name: getattr(np, name) for name in ["exp", "log", "sin", "cos", "arctan", "pi"]}
# Lanczos1 is an exact fit, whose sum of squares and standard errors are rounding alone.
EXACT = 1e-24


def goal(problem: Json) -> float:
    return max(float(problem["sum_of_squares"]) * (1 + 1e-6), EXACT)


def digits(found: list[float | None], certified: list[float]) -> float:
    errors = [abs((value or math.inf) / wanted - 1) for value, wanted in zip(found, certified, strict=True)]
    return -math.log10(max(*errors, 1e-11))


def ours(problem: Json, folder: Path, seed: int, is_open: bool) -> tuple[bool, float, float, float, float]:
    """Solved; the digits of the parameters and their errors; seconds to the answer, and to the end."""
    config: Json = {
        "objective": {"fit": {"data": str(folder / f"{problem['name']}.csv"), "model": problem["model"]}},
        "variables": box(problem["min"], problem["max"]),
        "seed": seed,
    }
    if is_open:
        config["variables"] = [{"name": variable["name"]} for variable in config["variables"]]
    with scratch() as out:
        started = time.perf_counter()
        fits = [optimum for optimum in run(config, out / "whole")["optima"] if optimum["best"]]
        whole = time.perf_counter() - started
        started = time.perf_counter()
        run({**config, "stop": {"target": goal(problem), "settled": True}}, out / "answer")
        to_answer = time.perf_counter() - started
    fit = fits[0]
    values = digits(list(fit["point"].values()), problem["certified"])
    errors = digits(list(fit["standard_errors"].values()), problem["standard_errors"])
    return fits[0]["value"] <= goal(problem), values, math.inf if goal(problem) == EXACT else errors, to_answer, whole


def scipy(problem: Json, folder: Path, seed: int) -> tuple[bool, float]:
    """Solved, and seconds, without starting Python or reading the data."""
    table = np.genfromtxt(folder / f"{problem['name']}.csv", delimiter=",", names=True)
    names = {**FUNCTIONS, **{name: table[name] for name in table.dtype.names or ()}}
    observed, fitted = problem["model"].split("~")
    difference = compile(f"({observed}) - ({fitted})", "model", "eval")

    def residuals(b: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(eval(difference, names, {f"b{i}": value for i, value in enumerate(b, start=1)}))

    def squares(b: NDArray[np.float64]) -> float:
        total = float(np.sum(residuals(b) ** 2))
        return total if math.isfinite(total) else 1e300

    bounds = (problem["min"], problem["max"])
    started = time.perf_counter()
    rough = differential_evolution(squares, list(zip(*bounds, strict=True)), rng=seed, polish=False)
    fine = least_squares(residuals, rough.x, bounds=bounds, x_scale="jac", xtol=1e-15, ftol=1e-15, gtol=1e-15)
    return squares(fine.x) <= goal(problem), time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="index.json, and a CSV file per problem")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=5001)
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--no-bounds", action="store_true", help="give deepigen none; scipy keeps them")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    seeds = range(options.first_seed, options.first_seed + options.runs)
    heading(
        "problem",
        "solved",
        "fewest digits",
        "of errors",
        "ms to the answer",
        "ms to settle",
        "scipy solved",
        "scipy ms",
    )
    gains = []
    for problem in json.loads((options.folder / "index.json").read_text()):
        solved, values, errors, answer, whole = zip(
            *(ours(problem, options.folder.resolve(), s, options.no_bounds) for s in seeds), strict=True
        )
        peer = [(False, math.nan) if options.no_peer else scipy(problem, options.folder, seed) for seed in seeds]
        seconds = median(run[1] for run in peer)
        gains.append((seconds / median(answer), seconds / median(whole)))
        times = [f"{1e3 * median(times):.1f}" for times in (answer, whole)]
        figures = [sum(solved), f"{min(values):.1f}", f"{min(errors):.1f}", *times]
        row(problem["name"], *figures, sum(run[0] for run in peer), f"{1e3 * seconds:.0f}")
    if not options.no_peer:
        to_answer, to_settle = (geometric_mean(column) for column in zip(*gains, strict=True))
        print(f"\nscipy's time over ours: {to_answer:.0f} to the answer, {to_settle:.1f} to settle (geometric means).")


if __name__ == "__main__":
    main()
