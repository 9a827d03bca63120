"""What the outside benchmarks share: running the binary, and printing tables."""

import contextlib
import csv
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

Json = dict[str, Any]
T = TypeVar("T")
R = TypeVar("R")

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
CONFIGS = ROOT / "configs"
BINARY = os.environ.get("DEEPIGEN", "deepigen")


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def run(config: Json, out: Path, *flags: str, binary: str = BINARY) -> Json:
    """Runs a config into the folder `out`, and returns the result."""
    command = [binary, "run", "--config", "-", "--json", "--quiet", "--out", str(out), *flags]
    done = subprocess.run(command, input=json.dumps(config), stdout=subprocess.PIPE, text=True, check=True)
    result: Json = json.loads(done.stdout)
    return result


class Spent(Exception):
    """Stops a peer whose calls are used up."""


def journal_values(out: Path) -> list[float]:
    with open(out / "evaluations.csv") as journal:
        return [float(call["value"] or "inf") for call in csv.DictReader(journal)]


def flagged_best(result: Json) -> list[Json]:
    return [optimum for optimum in result["optima"] if optimum["best"]]


def box(lows: Iterable[float], highs: Iterable[float]) -> list[Json]:
    bounds = enumerate(zip(lows, highs, strict=True), start=1)
    return [{"name": f"b{i}", "min": float(low), "max": float(high)} for i, (low, high) in bounds]


def worker_objective(script: Path, *arguments: object) -> Json:
    words = [sys.executable, script, *arguments]
    return {"program": {"command": [str(word) for word in words], "persistent": True}}


def ioh_objective(suite: str, problem: int, instance: int, dimension: int) -> Json:
    return worker_objective(HERE / "ioh_worker.py", suite, problem, instance, dimension)


def on_all_cores(job: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    with ProcessPoolExecutor() as pool:
        yield from pool.map(job, items)


def heading(*columns: str) -> None:
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)
