"""COCO's bbob-noisy suite in 5 variables, beside pycma: the share of targets reached, without the noise."""

import argparse
import contextlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import mean
from typing import Any

import cma
import cocoex
import numpy as np
from bbob import BUDGETS, shares
from common import Spent, box, heading, on_all_cores, row, run, scratch, worker_objective

DIMENSION, FUNCTIONS = 5, 30
CALLS = BUDGETS[-1] * DIMENSION


def observed(function: int, instance: int, work: Callable[[Any], None]) -> None:
    """Gives `work` the problem, while COCO logs its true errors under the current folder."""
    cocoex.log_level("error")
    suite = cocoex.Suite("bbob-noisy", "", f"dimensions:{DIMENSION} instance_indices:{instance}")
    problem = suite.get_problem(function, cocoex.Observer("bbob-noisy", ""))
    with contextlib.suppress(Spent):
        work(problem)
    problem.free()


def logged_shares(folder: Path) -> list[float]:
    """COCO writes a line whenever the true error reaches another target."""
    errors = [float("inf")] * CALLS
    for line in next(folder.rglob("*.dat")).read_text().splitlines()[1:]:
        call, _, error, *_ = line.split()
        errors[int(call) - 1] = float(error)
    return shares(errors, 0, DIMENSION)


def serve(problem: Any) -> None:
    for line in sys.stdin:
        print(float(problem([float(word) for word in line.split()])), flush=True)


def restart_pycma(problem: Any, seed: int) -> None:
    def watched(point: Any) -> float:
        if problem.evaluations >= CALLS:
            raise Spent
        return float(problem(point))

    rng = np.random.default_rng(seed)
    while True:
        options = {"seed": int(rng.integers(1, 10**9)), "verbose": -9}
        cma.fmin2(watched, lambda: rng.uniform(-4, 4, DIMENSION), 2, options, restarts=9)


def trial(task: tuple[int, int, int]) -> list[list[float]]:
    function, instance, seed = task
    with scratch() as ours, scratch() as theirs:
        objective = worker_objective(Path(__file__).resolve(), "--serve", function, instance)
        objective["program"]["directory"] = str(ours)
        variables = box([-5] * DIMENSION, [5] * DIMENSION)
        run({"objective": objective, "variables": variables, "stop": {"evaluations": CALLS}, "seed": seed}, ours / "r")
        os.chdir(theirs)
        observed(function, instance, lambda problem: restart_pycma(problem, seed))
        os.chdir("/")
        return [logged_shares(ours), logged_shares(theirs)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instances", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--first-seed", type=int, default=8001)
    parser.add_argument("--serve", type=int, nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return observed(options.serve[0], options.serve[1], serve)
    tasks = [(f, i, options.first_seed + 100 * f + i) for f in range(FUNCTIONS) for i in options.instances]
    heading("solver", *(f"{budget} per variable" for budget in BUDGETS))
    for name, *trials in zip(["deepigen", "IPOP-CMA-ES of pycma"], *on_all_cores(trial, tasks), strict=True):
        row(name, *(f"{mean(column):.3f}" for column in zip(*trials, strict=True)))


if __name__ == "__main__":
    main()
