"""Seconds to prove the optimal value to 1e-6 on one thread, beside MAiNGO and SCIP."""

import argparse
import math
import time
from collections.abc import Callable
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import maingopy
import pyscipopt
from common import box, heading, row, run, scratch

GAP = 1e-6


class Problem(NamedTuple):
    """`build` takes a module of functions and the variables. It gives what is minimized, and what must not pass 0."""

    variables: int
    low: float
    high: float
    build: Callable[[Any, list[Any]], list[Any]]


def keane(m: Any, x: list[Any]) -> list[Any]:
    bump = abs_(m, sum(m.cos(v) ** 4 for v in x) - 2 * math.prod(m.cos(v) ** 2 for v in x))
    # The constraint keeps away from the origin, which MAiNGO refuses to have in the box.
    radius = m.sqrt(1e-12 + sum(i * v**2 for i, v in enumerate(x, 1)))
    return [-bump / radius, 0.75 - math.prod(x), sum(x) - 7.5 * len(x)]


def shubert(m: Any, x: list[Any]) -> list[Any]:
    return [math.prod(sum(j * m.cos((j + 1) * v + j) for j in range(1, 6)) for v in x)]


def michalewicz(m: Any, x: list[Any]) -> list[Any]:
    return [-sum(m.sin(v) * m.sin(i * v**2 / math.pi) ** 20 for i, v in enumerate(x, 1))]


def eggholder(m: Any, x: list[Any]) -> list[Any]:
    def wave(v: Any) -> Any:
        return m.sin(m.sqrt(abs_(m, v)))

    return [-sum((b + 47) * wave(b + a / 2 + 47) + a * wave(a - b - 47) for a, b in zip(x, x[1:], strict=False))]


def abs_(m: Any, value: Any) -> Any:
    return getattr(m, "fabs", abs)(value)


class Text:
    """Stands in for a number and for the module of functions, and writes down what is done with it."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text

    def __getattr__(self, name: str) -> Callable[[Any], "Text"]:
        return lambda argument: Text(f"{name.removeprefix('f')}({argument})")

    def __neg__(self) -> "Text":
        return Text(f"(-{self})")


for method, sign in {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "pow": "^"}.items():
    setattr(Text, f"__{method}__", lambda a, b, sign=sign: Text(f"({a}{sign}{b})"))
    setattr(Text, f"__r{method}__", lambda a, b, sign=sign: Text(f"({b}{sign}{a})"))

PROBLEMS = {
    **{f"Keane {count}": Problem(count, 0, 10, keane) for count in (2, 3, 4)},
    "Shubert 3": Problem(3, -10, 10, shubert),
    "Michalewicz 10": Problem(10, 0, math.pi, michalewicz),
    "Eggholder 5": Problem(5, -512, 512, eggholder),
}


def ours(problem: Problem, seconds: float, seed: int) -> bool:
    variables = box([problem.low] * problem.variables, [problem.high] * problem.variables)
    value, *limits = problem.build(Text(""), [Text(variable["name"]) for variable in variables])
    config = {"objective": {"formula": str(value)}, "variables": variables, "stop": {"seconds": seconds}, "seed": seed}
    with scratch() as out:
        result = run({**config, "constraints": [f"{g} <= 0" for g in limits]}, out, "--prove", "--threads", "1")
    return bool(result["proof"]["status"] == "complete")


def maingo(problem: Problem, seconds: float, _: int) -> bool:
    class Model(maingopy.MAiNGOmodel):  # type: ignore[misc]
        def get_variables(self) -> list[Any]:
            return [maingopy.OptimizationVariable(maingopy.Bounds(problem.low, problem.high))] * problem.variables

        def evaluate(self, variables: list[Any]) -> Any:
            result = maingopy.EvaluationContainer()
            result.objective, *result.ineq = problem.build(maingopy, variables)
            return result

    model = Model()
    solver = maingopy.MAiNGO(model)
    for name, value in {"epsilonA": GAP, "epsilonR": GAP, "maxTime": seconds, "loggingDestination": 0}.items():
        solver.set_option(name, value)
    solver.set_option("writeResultFile", 0)
    return bool(solver.solve() == maingopy.GLOBALLY_OPTIMAL)


def scip(problem: Problem, seconds: float, _: int) -> bool:
    model = pyscipopt.Model()
    model.hideOutput()
    model.setParams({"limits/gap": GAP, "limits/absgap": GAP, "limits/time": seconds})
    value, *limits = problem.build(
        pyscipopt, [model.addVar(lb=problem.low, ub=problem.high) for _ in range(problem.variables)]
    )
    least = model.addVar(lb=None, obj=1)
    for limit in [value - least, *limits]:
        model.addCons(limit <= 0)
    model.optimize()
    return model.getStatus() in ("optimal", "gaplimit")


def timed(solver: Callable[[Problem, float, int], bool], problem: Problem, seconds: float, seed: int) -> float:
    """Infinite, if nothing was proved."""
    started = time.perf_counter()
    try:
        is_proved = solver(problem, seconds, seed)
    except maingopy.MAiNGOException:
        is_proved = False
    return time.perf_counter() - started if is_proved else math.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20, help="the limit for each run")
    parser.add_argument("--first-seed", type=int, default=8001)
    options = parser.parse_args()
    heading("problem", "deepigen", "MAiNGO", "SCIP", "ratio to the faster")
    ratios = []
    for name, problem in PROBLEMS.items():
        own = median(timed(ours, problem, options.seconds, options.first_seed + run) for run in range(5))
        peers = [timed(peer, problem, options.seconds, 0) for peer in (maingo, scip)]
        ratios.append(min(peers) / own)
        row(name, *(f"{x:.3g}" if math.isfinite(x) else "-" for x in (own, *peers, ratios[-1])))
    print(f"\nGeometric mean where a peer finished: {geometric_mean(filter(math.isfinite, ratios)):.1f}.")


if __name__ == "__main__":
    main()
