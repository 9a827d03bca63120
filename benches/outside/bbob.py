"""BBOB as black boxes, beside modcma's BIPOP-CMA-ES: the share of 51 targets from 1e2 to 1e-8 reached."""

import argparse
from collections.abc import Iterable
from statistics import mean
from typing import Any

import ioh
import numpy as np
from common import Json, box, heading, ioh_objective, journal_values, on_all_cores, row, run, scratch
from modcma import c_maes

TARGETS = [10 ** (2 - step / 5) for step in range(51)]
BUDGETS = [100, 1_000, 10_000]
# Past the last target there is nothing left to count, so a run stops this near the optimum.
STOP_ERROR = 0.9e-8


def share(values: Iterable[float], optimum: float) -> float:
    error = min(values) - optimum
    return mean(error <= target for target in TARGETS)


def shares(values: list[float], optimum: float, dimension: int) -> list[float]:
    return [share(values[: budget * dimension], optimum) for budget in BUDGETS]


def load(function: int, instance: int, dimension: int) -> Any:
    return ioh.get_problem(function, instance, dimension, ioh.ProblemClass.BBOB)


def config(function: int, instance: int, dimension: int, budget: int) -> Json:
    problem = load(function, instance, dimension)
    return {
        "objective": ioh_objective("BBOB", function, instance, dimension),
        "variables": box(problem.bounds.lb, problem.bounds.ub),
        "stop": {"evaluations": budget, "target": problem.optimum.y + STOP_ERROR},
    }


def trial(task: tuple[int, int, int, int, bool]) -> list[float]:
    """Our shares at each budget, then the peer's."""
    function, instance, dimension, seed, active = task
    problem = load(function, instance, dimension)
    optimum, budget = problem.optimum.y, BUDGETS[-1] * dimension
    with scratch() as out:
        run({**config(function, instance, dimension, budget), "seed": seed}, out)
        ours = journal_values(out)

    theirs: list[float] = []

    def watched(point: list[float]) -> float:
        theirs.append(problem(point))
        return theirs[-1]

    c_maes.utils.set_seed(seed)
    modules = c_maes.parameters.Modules()
    modules.restart_strategy = c_maes.options.RestartStrategy.BIPOP
    modules.active = active
    start = np.random.default_rng(seed).uniform(-4, 4, dimension)
    bounds = {"lb": problem.bounds.lb, "ub": problem.bounds.ub}
    settings = c_maes.Settings(
        dimension, modules, target=optimum + STOP_ERROR, budget=budget, sigma0=2.0, x0=start, **bounds
    )
    c_maes.ModularCMAES(settings).run(watched)
    return shares(ours, optimum, dimension) + shares(theirs, optimum, dimension)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instances", type=int, nargs="+", default=range(1, 6))
    parser.add_argument("--first-seed", type=int, default=5001)
    parser.add_argument("--by-function", action="store_true", help="also print a row per function")
    parser.add_argument(
        "--active", action="store_true", help="give the peer its active update, which is off by default"
    )
    options = parser.parse_args()
    heading("variables", *(f"{budget} per variable: ours, BIPOP, ratio" for budget in BUDGETS))

    def show(name: str, trials: list[list[float]]) -> None:
        means = [mean(column) for column in zip(*trials, strict=True)]
        pairs = zip(means[:3], means[3:], strict=True)
        row(name, *(f"{ours:.3f}, {peer:.3f}, {ours / max(peer, 1e-3):.2f}" for ours, peer in pairs))

    for dimension in [5, 10]:
        tasks = [
            (f, i, dimension, options.first_seed + 100 * f + i, options.active)
            for f in range(1, 25)
            for i in options.instances
        ]
        trials = list(on_all_cores(trial, tasks))
        for function in range(1, 25) if options.by_function else []:
            show(f"{dimension}, f{function}", [t for task, t in zip(tasks, trials, strict=True) if task[0] == function])
        show(str(dimension), trials)


if __name__ == "__main__":
    main()
