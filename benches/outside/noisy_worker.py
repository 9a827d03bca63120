"""Test functions with several optima, served with noise or rounding: noisy_worker.py NAME NOISE DIGITS SEED"""

import math
import random
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

Point = Sequence[float]


class Function(NamedTuple):
    """Its value is the sum of the parts, each of which a simulator would print with few digits."""

    parts: Callable[[Point], list[float]]
    bounds: list[tuple[float, float]]
    optima: list[Point]

    def __call__(self, x: Point) -> float:
        return sum(self.parts(x))


def branin(x: Point) -> list[float]:
    valley = x[1] - 5.1 / (4 * math.pi**2) * x[0] ** 2 + 5 / math.pi * x[0] - 6
    return [valley**2, 10 * (1 - 1 / (8 * math.pi)) * math.cos(x[0]), 10]


FUNCTIONS = {
    "Himmelblau": Function(
        lambda x: [(x[0] ** 2 + x[1] - 11) ** 2, (x[0] + x[1] ** 2 - 7) ** 2],
        [(-6, 6)] * 2,
        [(3, 2), (-2.805118, 3.131313), (-3.779310, -3.283186), (3.584428, -1.848127)],
    ),
    "Branin": Function(branin, [(-5, 10), (0, 15)], [(-math.pi, 12.275), (math.pi, 2.275), (3 * math.pi, 2.475)]),
    "Holder table": Function(
        lambda x: [-abs(math.sin(x[0]) * math.cos(x[1]) * math.exp(abs(1 - math.hypot(*x) / math.pi)))],
        [(-10, 10)] * 2,
        [(a * 8.055023, b * 9.664590) for a in (-1, 1) for b in (-1, 1)],
    ),
    "double wells, 5": Function(
        lambda x: [
            4 * (x[0] ** 2 - 1) ** 2,
            (x[1] ** 2 - 3) ** 2,
            *(2 * (b - a / 2) ** 2 for a, b in zip(x[1:], x[2:], strict=False)),
        ],
        [(-3, 3)] * 5,
        [(a, *(b * 3**0.5 / 2**k for k in range(4))) for a in (-1, 1) for b in (-1, 1)],
    ),
}


def spoiled(function: Function, noise: float, digits: int, seed: int) -> Callable[[Point], float]:
    rng = random.Random(seed)
    return lambda x: sum(float(f"{part:.{digits}g}") for part in function.parts(x)) + rng.gauss(0, noise)


if __name__ == "__main__":
    name, noise, digits, seed = sys.argv[1:]
    served = spoiled(FUNCTIONS[name], float(noise), int(digits), int(seed))
    for line in sys.stdin:
        print(served([float(word) for word in line.split()]), flush=True)
