"""Prints tests/fixtures/enclosures.csv: the doubles on each side of true values, which mpmath computes."""

import math
import operator
import random
from collections.abc import Callable
from typing import Any

import mpmath as mp

mp.mp.prec = 2_200  # Enough to reduce the largest double by pi.
SAME_NAMES = "sin cos tan asin acos atan sinh cosh tanh exp log log10 sqrt erf erfc gamma expm1 log1p"
UNARY: dict[str, Callable[..., Any]] = {
    **{f"{name}(x)": getattr(mp, name) for name in SAME_NAMES.split()},
    "lgamma(x)": lambda x: mp.loggamma(x).real,
    "log2(x)": lambda x: mp.log(x, 2),
    "cbrt(x)": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "x^2": lambda x: x**2,
    "x^-3": lambda x: x**-3,
    "0.1*x": lambda x: x / 10,
    "x + sin(1e3)/3": lambda x: x + mp.sin(1000) / 3,
    "x*((1 + 1e-17) - 1)": lambda x: x / 10**17,
    "sin(pi*x)": mp.sinpi,
}
BINARY: dict[str, Callable[..., Any]] = {
    "x + y": operator.add,
    "x - y": operator.sub,
    "x*y": operator.mul,
    "x/y": operator.truediv,
    "x^y": mp.power,
    "atan2(x, y)": mp.atan2,
    "hypot(x, y)": mp.hypot,
    "mod(x, y)": lambda x, y: x - y * mp.floor(x / y),
}
# Poles, zeros, the edges of overflow, huge arguments and denormals.
HARD = [5e-324, 3e-310, 1e-160, 1e-17, 1 - 2**-53, 1.0, 1 + 2**-52, 1.4616321449683622, math.pi / 2, 2.0, math.pi]
HARD += [26.9, 171.6, 709.78, 745.0, 1e15, 1e22, 5.319372648326541e255, 1.7e308]


def row(formula: str, function: Callable[..., Any], *arguments: float) -> None:
    # These values have too many digits to compute, or are none.
    explodes = formula.startswith(("exp", "sinh", "cosh", "erf", "gamma", "x^y"))
    if explodes and abs(arguments[-1]) > 1e3:
        return
    try:
        truth = function(*map(mp.mpf, arguments))
    except (ValueError, ZeroDivisionError):
        return
    if isinstance(truth, mp.mpf) and mp.isfinite(truth):
        near = float(truth)
        low = near if near <= truth else math.nextafter(near, -math.inf)
        high = near if near >= truth else math.nextafter(near, math.inf)
        print(formula, arguments[0], arguments[-1], low, high, sep=";")


if __name__ == "__main__":
    rng = random.Random(1)
    signed = HARD + [-x for x in HARD]
    for text, unary in UNARY.items():
        for x in signed + [round(rng.gauss(0, 3), 3) for _ in range(8)]:
            row(text, unary, x)
    for text, binary in BINARY.items():
        for _ in range(50):
            row(text, binary, *(rng.choice([rng.choice(signed), round(rng.gauss(0, 3), 3)]) for _ in range(2)))
