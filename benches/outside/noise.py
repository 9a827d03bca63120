"""Noisy and rounded programs: whether every optimum is listed, and how near the first is, beside pycma."""

import argparse
import math
from statistics import geometric_mean, mean
from typing import NamedTuple

import cma
import numpy as np
from common import HERE, Json, box, flagged_best, heading, on_all_cores, row, run, scratch, worker_objective
from noisy_worker import FUNCTIONS, Function, spoiled

NOISES, DIGITS, BUDGETS, ALL_DIGITS = [0.003, 0.03, 0.3, 1], [4, 6, 8], [500, 5_000], 17


class Trial(NamedTuple):
    name: str
    noise: float
    digits: int
    calls: int
    seed: int


def ours(trial: Trial) -> list[Json]:
    objective = worker_objective(HERE / "noisy_worker.py", trial.name, trial.noise, trial.digits, trial.seed)
    variables = box(*zip(*FUNCTIONS[trial.name].bounds, strict=True))
    config = {"objective": objective, "variables": variables, "stop": {"evaluations": trial.calls}, "seed": trial.seed}
    with scratch() as out:
        return flagged_best(run(config, out))


def peer_error(task: tuple[Trial, bool]) -> float:
    """At the mean of the last generation, which is what pycma recommends under noise."""
    trial, has_handler = task
    function = FUNCTIONS[trial.name]
    low, high = np.array(function.bounds).T
    start = np.random.default_rng(trial.seed).uniform(low, high)
    options = {"bounds": [low, high], "maxfevals": trial.calls, "seed": trial.seed, "verbose": -9}
    handler = cma.NoiseHandler(len(low), maxevals=[1, 1, 30]) if has_handler else None
    noisy = spoiled(function, trial.noise, ALL_DIGITS, trial.seed)
    _, search = cma.fmin2(noisy, start, 0.25 * float(high[0] - low[0]), options, noise_handler=handler)
    return error(function, list(search.result.xfavorite))


def error(function: Function, point: list[float]) -> float:
    return max(function(point) - function(function.optima[0]), 1e-12)


def is_right(function: Function, best: list[Json]) -> bool:
    """One flagged point near each optimum, and no other."""
    reach = 0.05 * (function.bounds[0][1] - function.bounds[0][0])
    near = [any(math.dist(known, own["point"].values()) < reach for own in best) for known in function.optima]
    return all(near) and len(best) == len(near)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="for each function")
    parser.add_argument("--first-seed", type=int, default=8001)
    options = parser.parse_args()
    cases = [(name, options.first_seed + run) for name in FUNCTIONS for run in range(options.runs)]

    def results(noise: float, digits: int, calls: int) -> tuple[list[Trial], list[tuple[Function, list[Json]]]]:
        trials = [Trial(name, noise, digits, calls, seed) for name, seed in cases]
        return trials, list(zip((FUNCTIONS[name] for name, _ in cases), on_all_cores(ours, trials), strict=True))

    heading("noise", "calls", "all optima and no other", "within 3 errors", "true error", "pycma", "with its handler")
    for noise, calls in ((noise, calls) for noise in NOISES for calls in BUDGETS):
        trials, found = results(noise, ALL_DIGITS, calls)
        truths = [(f(list(own["point"].values())), own) for f, best in found for own in best]
        covered = mean(abs(truth - own["value"]) <= 3 * own["value_error"] for truth, own in truths)
        errors = [[error(f, list(best[0]["point"].values())) for f, best in found]]
        errors += [list(on_all_cores(peer_error, [(trial, has) for trial in trials])) for has in (False, True)]
        right = mean(is_right(*each) for each in found)
        row(noise, calls, f"{right:.0%}", f"{covered:.0%}", *(f"{geometric_mean(each):.2g}" for each in errors))
    print()
    heading("digits", "all optima and no other, in 2,000 calls")
    for digits in DIGITS:
        row(digits, f"{sum(is_right(*each) for each in results(0, digits, 2_000)[1])} of {len(cases)}")


if __name__ == "__main__":
    main()
