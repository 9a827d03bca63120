"""Several objectives, beside pymoo's NSGA-II and SMS-EMOA, each with 100 points.

A ratio is our calls to reach the better peer's median distance from the front (IGD), over that peer's calls.
`--re` names a checkout of github.com/ryojitanabe/reproblems, whose problems run as black boxes only.
"""

import argparse
import functools
import runpy
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import deepigen
import front_problems
import numpy as np
from common import heading, on_all_cores, row
from front_problems import Array, Problem
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.moo.sms import SMSEMOA
from pymoo.core.problem import Problem as PeerProblem
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting
from scipy.spatial import cKDTree
from scipy.stats import gmean

BUDGETS = [6_000, 20_000]
# A target that is not reached within the last of these counts as costing that.
LADDER = [round(40_000 / 1.3**step) for step in range(24, -1, -1)]
# CPDEA's published distance to the Pareto sets of MMF1 to MMF8 (Li, Zhang, Wang, Huang and Liang, 2023).
CPDEA = [0.037, 0.028, 0.045, 0.020, 0.065, 0.057, 0.020, 0.052]
RE = ["RE21", "RE22", "RE23", "RE24", "RE25", "RE31", "RE32", "RE33", "RE34", "RE35", "RE36", "RE37", "RE41", "RE42"]
FORMULAS = {own.name: own for suite in ["own", "zdt", "dtlz", "mmf"] for own in getattr(front_problems, suite)()}


def evenly(values: Array) -> Array:
    """The values that none dominates, about evenly spread."""
    best: Array = values[NonDominatedSorting().do(values, only_non_dominated_front=True)]
    cells = np.floor((best - best.min(axis=0)) / np.ptp(best, axis=0) * 2000 ** (1 / (best.shape[1] - 1)))
    return best[np.unique(cells, axis=0, return_index=True)[1]]


@functools.cache
def load(name: str, re_folder: Path) -> tuple[Callable[[Array], Array], Array, Array]:
    """The function, its bounds, and points of its true front."""
    if name in FORMULAS:
        problem = FORMULAS[name]
        return problem, np.array(problem.bounds, dtype=float), evenly(problem(np.vstack(problem.sets())))
    real = runpy.run_path(str(re_folder / "reproblem_python_ver" / "reproblem.py"))[name]()
    front = np.loadtxt(re_folder / "approximated_Pareto_fronts" / f"reference_points_{name}.dat")
    return lambda x: np.apply_along_axis(real.evaluate, -1, x), np.column_stack([real.lbound, real.ubound]), front


def igd(found: Array, true: Array, scale: Any = None) -> float:
    scale = np.ptp(true, axis=0) if scale is None else scale
    return float(cKDTree(found / scale).query(true / scale)[0].mean()) if len(found) else np.inf


def peers(name: str, re_folder: Path, seed: int) -> Array:
    """By peer and budget: the distance, and the seconds."""
    function, bounds, true = load(name, re_folder)
    problem = PeerProblem(n_var=len(bounds), n_obj=true.shape[1], xl=bounds[:, 0], xu=bounds[:, 1])
    problem._evaluate = lambda x, out, *_, **__: out.update(F=np.nan_to_num(function(x), nan=1e30, posinf=1e30))
    figures = []
    for peer in [NSGA2(pop_size=100), SMSEMOA(pop_size=100)]:
        started = time.perf_counter()
        peer.setup(problem, termination=("n_eval", BUDGETS[-1]), seed=seed)
        for budget in BUDGETS:
            while peer.evaluator.n_eval < budget:
                peer.next()
            figures.append([igd(peer.opt.get("F"), true), time.perf_counter() - started])
    return np.reshape(figures, (2, len(BUDGETS), 2))


def search(name: str, re_folder: Path, is_formula: bool, calls: int, **settings: Any) -> deepigen.Result:
    function, bounds, true = load(name, re_folder)
    if is_formula:
        return deepigen.run(FORMULAS[name].config() | {"stop": {"evaluations": calls}} | settings)
    return deepigen.minimize(function, bounds, objectives=true.shape[1], evaluations=calls, **settings)


def ours(name: str, re_folder: Path, is_formula: bool, targets: Array, **settings: Any) -> Array:
    """By target: the cost, in which a gradient is two more calls, and the seconds."""
    figures = np.zeros((len(targets), 2))
    is_open = np.full(len(targets), True)
    for calls in LADDER:
        result = search(name, re_folder, is_formula, calls, **settings)
        figures[is_open] = result.nfev + 2 * result["gradient_evaluations"], result["seconds"]
        is_open &= igd(np.array([own.fun for own in result.front if own.set == 1]), load(name, re_folder)[2]) > targets
        if not is_open.any():
            break
    return figures


def race(options: argparse.Namespace, name: str) -> list[float]:
    """Ratios at each budget: the calls of a black box, the cost of a formula, and its seconds."""
    rivals = np.median([peers(name, options.re, seed) for seed in options.seeds], axis=0)
    targets, seconds = rivals[rivals[:, :, 0].argmin(axis=0), range(len(BUDGETS))].T

    def median(is_formula: bool) -> Array:
        runs = [ours(name, options.re, is_formula, targets, seed=seed) for seed in options.seeds]
        return np.median(runs, axis=0)

    formula = median(True) if name in FORMULAS else np.full((len(BUDGETS), 2), np.nan)
    return [*(median(False)[:, 0] / BUDGETS), *(formula[:, 0] / BUDGETS), *(formula[:, 1] / seconds)]


def races(options: argparse.Namespace) -> None:
    heading("problem", *[f"{what} at {calls:,}" for what in ["black box", "formula", "seconds"] for calls in BUDGETS])
    table = []
    for name, ratios in zip(options.names, on_all_cores(functools.partial(race, options), options.names), strict=True):
        row(name, *[f"{ratio:.3f}" for ratio in ratios])
        table.append(ratios)
    row("geometric mean", *[f"{mean:.3f}" for mean in gmean(table, nan_policy="omit")])


def exactness(options: argparse.Namespace) -> None:
    heading("problem", "points on the front to 1e-6", "evaluations", "seconds")
    for problem in [FORMULAS[name] for name in options.names if name in FORMULAS]:
        if problem.error:
            results = [deepigen.run(problem.config(), seed=seed) for seed in options.seeds]
            share = np.mean(np.concatenate([problem.error(result.x) for result in results]) <= 1e-6)
            medians = np.median([[result.nfev, result["seconds"]] for result in results], axis=0)
            row(problem.name, f"{share:.1%}", f"{medians[0]:.0f}", f"{medians[1]:.3f}")


def twins(options: argparse.Namespace) -> None:
    def measure(problem: Problem, seed: int) -> list[float]:
        result, true = search(problem.name, options.re, False, 10_000, seed=seed), problem.sets()
        halves = [igd(result.x, half, 1) for curve in true for half in np.array_split(curve, 2)]
        return [igd(result.x, np.vstack(true), 1), max(halves), max(own.set for own in result.front)]

    heading("problem", "IGDX", "over CPDEA's", "of the worst half of a set", "sets")
    for problem, published in zip(front_problems.mmf(), CPDEA, strict=True):
        distances, worst, sets = np.array([measure(problem, seed) for seed in options.seeds]).T
        ratio = distances.mean() / published
        row(problem.name, f"{distances.mean():.4f}", f"{ratio:.2f}", f"{worst.max():.3f}", sorted({*map(int, sets)}))


def network(options: argparse.Namespace) -> None:
    heading("model.mode", "IGD of black boxes at 1,000 calls, over trained", "at 5,000")
    trained = None
    for mode in ["trained", "consensus", "frozen", "off"]:
        runs = [
            [
                igd(
                    search(name, options.re, False, calls, seed=seed, model={"mode": mode}).fun,
                    load(name, options.re)[2],
                )
                for calls in [1_000, 5_000]
            ]
            for name in options.names
            for seed in options.seeds
        ]
        trained = gmean(runs) if trained is None else trained
        row(mode, *[f"{ratio:.2f}" for ratio in gmean(runs) / trained])


def main() -> None:
    parts = {part.__name__: part for part in [races, exactness, twins, network]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    parser.add_argument("--re", type=Path)
    parser.add_argument("--names", nargs="+", help="problems other than ZDT, DTLZ and RE")
    parser.add_argument("--seeds", type=int, nargs="+", default=[8001, 8002, 8003])
    options = parser.parse_args()
    public = [name for name in FORMULAS if name.startswith(("ZDT", "DTLZ"))] + (RE if options.re else [])
    options.names = options.names or public
    np.seterr(all="ignore")
    for name in options.only:
        parts[name](options)


if __name__ == "__main__":
    main()
