"""BBOB as black boxes, beside modcma's BIPOP-CMA-ES: the share of 51 targets from 1e2 to 1e-8 reached."""

import argparse
import csv
from collections.abc import Iterable
from statistics import mean

import ioh
import numpy as np
from modcma import c_maes

from common import box, heading, ioh_objective, on_all_cores, row, run, scratch

TARGETS = [10 ** (2 - step / 5) for step in range(51)]
BUDGETS = [100, 1_000, 10_000]


def shares(values: Iterable[float], optimum: float, dimension: int) -> list[float]:
    errors = [value - optimum for value in values]
    least = [min(errors[: budget * dimension]) for budget in BUDGETS]
    return [mean(error <= target for target in TARGETS) for error in least]


def trial(task: tuple[int, int, int, int, bool]) -> list[float]:
    """Our shares at each budget, then the peer's."""
    function, instance, dimension, seed, active = task
    problem = ioh.get_problem(function, instance, dimension, ioh.ProblemClass.BBOB)
    # Past the last target there is nothing left to count, so both stop there.
    optimum, budget = problem.optimum.y, BUDGETS[-1] * dimension
    config = {
        "objective": ioh_objective("BBOB", function, instance, dimension),
        "variables": box(problem.bounds.lb, problem.bounds.ub),
        "seed": seed,
        "stop": {"evaluations": budget, "target": optimum + 0.9e-8},
    }
    with scratch() as out:
        run(config, out)
        with open(out / "evaluations.csv") as journal:
            ours = [float(call["value"] or "inf") for call in csv.DictReader(journal)]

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
        dimension, modules, target=optimum + 0.9e-8, budget=budget, sigma0=2.0, x0=start, **bounds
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
