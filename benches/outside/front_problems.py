"""Problems with several objectives, as formulas that both deepigen and numpy can evaluate."""

import itertools
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from common import Json
from numpy.typing import NDArray

Array = NDArray[np.float64]
NUMPY: Json = {name: getattr(np, name) for name in ["sin", "cos", "exp", "sqrt", "abs", "pi", "floor"]}
NUMPY |= {"where": np.where, "max": np.maximum, "min": np.minimum}
ALONG = np.linspace(0, 1, 20_001)


@dataclass
class Problem:
    name: str
    bounds: list[tuple[float, float]]
    objectives: list[str]
    # Points of the true Pareto sets, dense enough to draw the front. Dominated ones do no harm.
    sets: Callable[[], list[Array]]
    define: dict[str, str] = field(default_factory=dict)
    # The distance of each point from the true front, where that has a closed form.
    error: Callable[[Array], Array] | None = None

    @cached_property
    def code(self) -> Any:
        lines = [f"{name} = {text}" for name, text in self.define.items()] + [f"f = [{', '.join(self.objectives)}]"]
        return compile(re.sub(r"\bif\(", "where(", "\n".join(lines).replace("^", "**")), self.name, "exec")

    def __call__(self, x: Array) -> Array:
        names = NUMPY | {f"x{i}": column for i, column in enumerate(x.T, start=1)}
        exec(self.code, names)
        return np.array(names["f"]).T

    def config(self) -> Json:
        return {
            "objectives": {f"f{i}": {"minimize": text} for i, text in enumerate(self.objectives, start=1)},
            "variables": [{"name": f"x{i}", "min": a, "max": b} for i, (a, b) in enumerate(self.bounds, start=1)],
            "define": self.define,
        }


def total(term: str, first: int, last: int) -> str:
    return "(" + " + ".join(term.replace("X", f"x{i}").replace("I", str(i)) for i in range(first, last + 1)) + ")"


def level_set(count: int, rest: float, positions: int = 1) -> Callable[[], list[Array]]:
    """The first variables are free, and the others have one value."""

    def points() -> list[Array]:
        free = ALONG[:, None] ** 2 if positions == 1 else np.array([*itertools.product(ALONG[::100], repeat=2)])
        return [np.hstack([free, np.full((len(free), count - positions), rest)])]

    return points


def zdt() -> list[Problem]:
    def one(name: str, count: int, f1: str, g: str, h: str, rest: tuple[float, float] = (0, 1)) -> Problem:
        bounds = [(0.0, 1.0), *[rest] * (count - 1)]
        problem = Problem(name, bounds, ["u", f"g*({h})"], level_set(count, 0), {"u": f1, "g": g})
        problem.error = lambda x: problem(x)[:, 1] - problem(x * np.eye(count)[0])[:, 1]
        return problem

    linear = f"1 + 9/29*{total('X', 2, 30)}"
    return [
        one("ZDT1", 30, "x1", linear, "1 - sqrt(u/g)"),
        one("ZDT2", 30, "x1", linear, "1 - (u/g)^2"),
        one("ZDT3", 30, "x1", linear, "1 - sqrt(u/g) - u/g*sin(10*pi*u)"),
        one("ZDT4", 10, "x1", f"91 + {total('X^2 - 10*cos(4*pi*X)', 2, 10)}", "1 - sqrt(u/g)", (-5, 5)),
        one("ZDT6", 10, "1 - exp(-4*x1)*sin(6*pi*x1)^6", f"1 + 9*({total('X', 2, 10)}/9)^0.25", "1 - (u/g)^2"),
    ]


def dtlz() -> list[Problem]:
    sphere = ["(1+g)*cos(a*pi/2)*cos(b*pi/2)", "(1+g)*cos(a*pi/2)*sin(b*pi/2)", "(1+g)*sin(a*pi/2)"]
    plane = ["(1+g)*a*b/2", "(1+g)*a*(1-b)/2", "(1+g)*(1-a)/2"]
    patches = ["a", "b", "3*(1+g) - a*(1 + sin(3*pi*a)) - b*(1 + sin(3*pi*b))"]

    def one(name: str, count: int, objectives: list[str], g: str, rest: float = 0.5, **angles: str) -> Problem:
        define = {"g": g, "a": "x1", "b": "x2"} | angles
        problem = Problem(name, [(0, 1)] * count, objectives, level_set(count, rest, 2), define)
        problem.error = lambda x: np.abs(problem(x) - problem(np.where(np.arange(count) < 2, x, rest))).max(axis=1)
        return problem

    def rippled(last: int) -> str:
        return f"100*{total('1 + (X-0.5)^2 - cos(20*pi*(X-0.5))', 3, last)}"

    bowl, narrowed = total("(X-0.5)^2", 3, 12), "(1 + 2*g*x2)/(2 + 2*g)"
    biased = one("DTLZ4", 12, sphere, bowl, a="x1^100", b="x2^100")
    biased.sets = lambda: [np.where(np.arange(12) < 2, x**0.01, x) for x in level_set(12, 0.5, 2)()]
    return [
        one("DTLZ1", 7, plane, rippled(7)),
        one("DTLZ2", 12, sphere, bowl),
        one("DTLZ3", 12, sphere, rippled(12)),
        biased,
        one("DTLZ5", 12, sphere, bowl, b=narrowed),
        one("DTLZ6", 12, sphere, total("X^0.1", 3, 12), 0, b=narrowed),
        one("DTLZ7", 22, patches, f"1 + 9/20*{total('X', 3, 22)}", 0),
    ]


def mmf() -> list[Problem]:
    """Yue, Qu and Liang (2018). Each has its Pareto sets as curves x2(x1), moved up by each of `shifts`."""

    def one(number: int, box: list[tuple[float, float]], f: list[str], curve: str, y: str, *shifts: float) -> Problem:
        def sets() -> list[Array]:
            x1 = box[0][0] + (box[0][1] - box[0][0]) * ALONG[::50]
            x2 = Problem("", box, [curve], list, {"u": f[0]})(np.column_stack([x1, x1]))[:, 0]
            return [np.column_stack([x1, x2 + shift]) for shift in (0, *shifts)]

        return Problem(f"MMF{number}", box, ["u", f[1]], sets, {"u": f[0], "c": curve, "d": f"{y} - c"})

    root, wave = ["abs(x1-2)", "1 - sqrt(u) + 2*d^2"], "sin(6*pi*u + pi)"
    rippled = ["x1", "1 - sqrt(u) + 2*(4*d^2 - 2*cos(20*d*pi/sqrt(2)) + 2)"]
    fine = f"(0.3*u^2*cos(24*pi*u + 4*pi) + 0.6*u)*{wave}"
    circle = ["sin(abs(x1))", "sqrt(1 - u^2) + 2*d^2"]
    return [
        one(1, [(1, 3), (-1, 1)], root, wave, "x2"),
        one(2, [(0, 1), (0, 2)], rippled, "sqrt(u)", "x2 - if(x2 > 1, 1, 0)", 1),
        one(3, [(0, 1), (0, 1.5)], rippled, "sqrt(u)", "x2 - if(x2 > if(x1 > 0.25, 1, 0.5), 0.5, 0)", 0.5),
        one(4, [(-1, 1), (0, 2)], ["abs(x1)", "1 - u^2 + 2*d^2"], "sin(pi*u)", "x2 - if(x2 > 1, 1, 0)", 1),
        one(5, [(1, 3), (-1, 3)], root, wave, "x2 - if(x2 > 1, 2, 0)", 2),
        one(6, [(1, 3), (-1, 2)], root, wave, "x2 - if(x2 > if(c > 0, 1, 0), 1, 0)", 1),
        one(7, [(1, 3), (-1, 1)], [root[0], "1 - sqrt(u) + d^2"], fine, "x2"),
        one(8, [(-math.pi, math.pi), (0, 9)], circle, "u + abs(x1)", "x2 - if(x2 > 4, 4, 0)", 4),
    ]


def own() -> list[Problem]:
    """The problems that the search is tuned on: curved, off-centre, ill-scaled and kinked."""

    def along(name: str, count: int, curve: str, term: str, shape: str, reach: float = 2) -> Problem:
        centres = [curve.replace("I", str(i)) for i in range(2, count + 1)]
        g = " + ".join(term.replace("D", f"(x{i} - {centre})") for i, centre in enumerate(centres, start=2))
        bounds = [(0.0, 1.0), *[(-reach, reach)] * (count - 1)]
        path = Problem("", bounds, ["x1", *[f"{centre} + 0*x1" for centre in centres]], list)
        problem = Problem(name, bounds, ["x1 + g/2", f"1e3*({shape} + g)"], list, {"g": g})
        problem.sets = lambda: [path(np.tile(ALONG[:, None], count))]
        return problem

    def anchors(name: str, count: int, objectives: int, reach: float) -> Problem:
        corners = np.sin(np.outer(np.arange(1, objectives + 1), np.arange(1, count + 1)) * 1.7)
        texts = [" + ".join(f"{1.5**i}*(x{i + 1} - {c})^2" for i, c in enumerate(row)) for row in corners]
        blends = np.random.default_rng(1).dirichlet([0.7] * objectives, 40_000)
        return Problem(name, [(-reach, 1.3 * reach)] * count, texts, lambda: [blends @ corners])

    return [
        along("bent", 10, "0.8*sin(3*x1 + I)", "D^2", "(1 - x1)^2"),
        along("hollow", 6, "x1^2*cos(I)", "5*D^2", "1 - x1^3"),
        along("rippled", 6, "sin(I)", "D^2 + 0.3*(1 - cos(15*D))", "(1 - x1)^3"),
        along("kinked", 5, "0.5*x1*sin(I)", "abs(D)", "(1 - x1)^2"),
        along("broken", 8, "0.4*x1*cos(I)", "D^2", "1 - x1 + 0.12*sin(17*x1)"),
        anchors("loose", 4, 2, 1e3),
        anchors("three", 8, 3, 3),
        anchors("four", 6, 4, 3),
        anchors("five", 6, 5, 3),
    ]
