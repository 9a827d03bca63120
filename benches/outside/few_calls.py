"""BBOB with 10 to 100 calls per variable, beside restarted SLSQP, COBYQA and lq-CMA-ES."""

import argparse
import contextlib
import warnings
from collections.abc import Callable
from statistics import mean
from typing import Any

import cma
import numpy as np
from bbob import config, load, share
from common import Spent, heading, journal_values, on_all_cores, row, run, scratch
from scipy.optimize import minimize

BUDGETS = [10, 20, 50, 100]
Peer = Callable[[Callable[[Any], float], Any, int], object]


def by_scipy(method: str) -> Peer:
    options = {"ftol": 1e-12} if method == "SLSQP" else {"final_tr_radius": 1e-9}
    return lambda f, start, _: minimize(f, start, method=method, bounds=[(-5, 5)] * len(start), options=options)


PEERS: dict[str, Peer] = {
    "SLSQP": by_scipy("SLSQP"),
    "COBYQA": by_scipy("COBYQA"),
    "lq-CMA-ES": lambda f, start, seed: cma.fmin_lq_surr2(
        f, start, 2, {"bounds": [-5, 5], "seed": seed, "verbose": -9}
    ),
}


def values_of(peer: Peer, problem: Any, dimension: int, seed: int) -> list[float]:
    """The first start is the centre, as is usual on BBOB, and the others are random."""
    values: list[float] = []

    def watched(point: Any) -> float:
        values.append(problem(point))
        if len(values) >= BUDGETS[-1] * dimension or share(values[-1:], problem.optimum.y) == 1:
            raise Spent
        return values[-1]

    rng, start = np.random.default_rng(seed), np.zeros(dimension)
    with contextlib.suppress(Spent), warnings.catch_warnings(action="ignore"):
        while True:
            peer(watched, start, int(rng.integers(1, 10**9)))
            start = rng.uniform(-4, 4, dimension)
    return values


def trial(task: tuple[int, int, int, int, bool]) -> list[list[float]]:
    """The share at each budget: ours, and then each peer's."""
    function, instance, dimension, seed, with_peers = task
    problem = load(function, instance, dimension)
    with scratch() as out:
        run({**config(function, instance, dimension, BUDGETS[-1] * dimension), "seed": seed}, out)
        runs = [journal_values(out)]
    runs += [values_of(peer, problem, dimension, seed) for peer in PEERS.values() if with_peers]
    return [[share(values[: budget * dimension], problem.optimum.y) for budget in BUDGETS] for values in runs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instances", type=int, nargs="+", default=range(1, 4))
    parser.add_argument("--first-seed", type=int, default=8001)
    parser.add_argument("--alone", action="store_true", help="leave out the peers, which take most of the time")
    options = parser.parse_args()
    heading("variables", "solver", *(f"{budget} per variable" for budget in BUDGETS))
    for dimension in [5, 10]:
        cases = [(f, i) for f in range(1, 25) for i in options.instances]
        tasks = [(f, i, dimension, options.first_seed + 100 * f + i, not options.alone) for f, i in cases]
        for name, *shares in zip(["deepigen", *PEERS], *on_all_cores(trial, tasks), strict=False):
            row(dimension, name, *(f"{mean(column):.3f}" for column in zip(*shares, strict=True)))


if __name__ == "__main__":
    main()
