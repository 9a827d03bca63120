"""Trials of fits to generated data."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import Json, flagged_best
from scipy.optimize import least_squares

from board.trial import RIGHT, SECONDS, Figures, Setup, Trial

# The column t runs from 0 to this.
DURATION = 10
# The standard deviation of the noise in the column y.
NOISE = 0.05
# The share by which a right fit's sum of squares may exceed the reference.
ACCURACY = 1e-7


class Parameter(NamedTuple):
    true: float
    low: float
    high: float


def fit(model: str, rows: int, *, equal_fits: int = 1, **parameters: tuple[float, float, float]) -> Setup:
    """Fits `y ~ model`, which Python must read too. Each parameter has its true value and its bounds.

    A right run flags `equal_fits` optima, each as good as SciPy's fit from the true values.
    """
    named = {name: Parameter(*numbers) for name, numbers in parameters.items()}
    curve = eval(f"lambda t, {', '.join(named)}: {model}", dict(vars(np)))
    truth = [parameter.true for parameter in named.values()]
    variables = [{"name": name, "min": low, "max": high} for name, (_, low, high) in named.items()]

    def setup(rng: np.random.Generator, folder: Path) -> Trial:
        t = np.sort(rng.uniform(0, DURATION, rows))
        y = curve(t, *truth) + rng.normal(0, NOISE, rows)
        data = folder / "data.csv"
        np.savetxt(data, np.column_stack([t, y]), delimiter=",", header="t,y", comments="")
        reference = np.sum(least_squares(lambda guess: curve(t, *guess) - y, truth).fun ** 2)

        def judge(result: Json, _out: Path) -> Figures:
            values = [optimum["value"] for optimum in flagged_best(result)]
            right = len(values) == equal_fits and max(values) <= reference * (1 + ACCURACY)
            return {RIGHT: float(right), SECONDS: result["seconds"]}

        objective = {"fit": {"data": str(data), "model": f"y ~ {model}"}}
        return Trial({"objective": objective, "variables": variables}, judge)

    return setup
