"""`minimize`: a Python function answers the points that `deepigen serve` prints."""

import json
import math
import subprocess
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _result
from ._binary import InputError, Json, PathLike, encode, run_folder, send, started
from ._problem import Constraints, Vector, limits, variables

# Replies are sent together, unless that would keep one from the journal for longer than this many seconds.
LONGEST_HOLD = 0.002


def minimize(
    fun: Callable[..., Any],
    bounds: Any = None,
    args: tuple[Any, ...] = (),
    *,
    constraints: Any = (),
    x0: Any = None,
    integrality: Any = None,
    objectives: int = 1,
    evaluations: int | None = None,
    seconds: float | None = None,
    target: float | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
    **settings: Any,
) -> _result.Result:
    """Finds every minimum of `fun(x, *args)`, where `x` is an array.

    `bounds`, `constraints`, `x0` and `integrality` are as for `scipy.optimize.differential_evolution`, and a bound
    may be None. With several `objectives`, `fun` returns so many values, and the result is their front.
    `evaluations`, `seconds` and `target` end the search. `out` is a folder in which to keep the run: the same call
    goes on with it later. Any other keyword is a key of a config, such as `optima="all"` or `noise=0.1`.
    """
    lows, highs = limits(bounds, x0)
    listed = variables(lows, highs, integrality)
    with np.errstate(invalid="ignore"):
        centre = np.where(np.isfinite(highs - lows), (lows + highs) / 2, np.clip(1.0, lows, highs))
    given = Constraints(constraints, centre if x0 is None else np.array(x0, dtype=float, ndmin=1))
    names = ["value"] if objectives == 1 else [f"f{index}" for index in range(objectives)]
    stop = {"evaluations": evaluations, "seconds": seconds, "target": target}
    config: Json = {
        "objective": {"manual": {}},
        "variables": listed,
        "constraints": given.formulas,
        "stop": {rule: limit for rule, limit in stop.items() if limit is not None} | settings.pop("stop", {}),
        **({} if seed is None else {"seed": seed}),
        **({} if objectives == 1 else {"objectives": {name: {"minimize": name} for name in names}}),
        **({} if x0 is None else {"start": {"points": [{f"x{i}": x for i, x in enumerate(np.ravel(x0))}]}}),
        **settings,
    }

    def reply(x: Vector) -> str:
        outputs = given.outputs(x) if given.functions else None
        value = fun(x, *args)
        if isinstance(value, float) and outputs is None and objectives == 1:
            return float.__repr__(value)
        if np.size(value) != objectives:
            raise InputError(f"fun returned {np.size(value)} values; for their front, pass objectives={np.size(value)}")
        named = dict(zip(names, map(float, np.ravel(value)), strict=True)) | (outputs or {})
        return json.dumps(named) if all(map(math.isfinite, named.values())) else "nan"

    with run_folder(out) as folder:
        with started("serve", folder, "--config", "-") as process:
            send(process, encode(config) + b"\n")
            calls = _answer(process, reply)
        result = _result.read(folder)
        # A run that reaches its target or its time limit may leave the last few replies unread.
        return result if calls <= result.nfev else _result.read(folder, calls - result.nfev)


def _answer(process: subprocess.Popen[bytes], reply: Callable[[Vector], str]) -> int:
    """Replies to each line until the run ends, and returns how many there were."""
    assert process.stdout
    calls, unfinished = 0, b""
    while chunk := process.stdout.read(1 << 16):
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        replies, due = "", time.monotonic() + LONGEST_HOLD
        for left, line in zip(range(len(lines) - 1, -1, -1), lines, strict=True):
            try:
                replies += reply(np.array([*map(float, line.split())])) + "\n"
            except BaseException:
                send(process, replies.encode())
                raise
            calls += 1
            if not left or time.monotonic() > due:
                if not send(process, replies.encode()):
                    return calls
                replies = ""
    return calls
