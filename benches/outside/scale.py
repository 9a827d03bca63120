"""Seconds and peak memory of each command, from start to exit, on small and large inputs."""

import argparse
import json
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import BINARY, CONFIGS, Json, heading, row, scratch

# A name, a config or the words of a command, and how often to time it.
Job = tuple[str, Json | list[str], int]


def formula(text: str, count: int, low: float, high: float, evaluations: float, **keys: object) -> Json:
    variables = [{"name": "x", "count": count, "min": low, "max": high}]
    return {"objective": {"formula": text}, "variables": variables, "stop": {"evaluations": evaluations}, **keys}


def small(folder: Path) -> Iterator[Job]:
    for name in ["bumpy", "roots", "welded-beam", "decay", "experiment2-twins"]:
        yield f"`run` {name}.json", ["run", "--config", str(CONFIGS / f"{name}.json"), "--out", "out"], 9
    yield "`check`", ["check", "--config", str(CONFIGS / "bumpy.json")], 9


def formulas(folder: Path) -> Iterator[Job]:
    tang = "sum(i=1..{}, (x[i]^4 - 16*x[i]^2 + 5*x[i]) / 2)"
    for count in [1, 100, 1000, 2000]:
        yield (
            f"Styblinski-Tang, {count} variables, 100,000 evaluations",
            formula(tang.format(count), count, -5, 5, 1e5),
            1,
        )
    rng = np.random.default_rng(1)
    for count in [1, 20, 200]:
        walls = {"constraints": [f"sum(i=1..50, A[{k + 1}][i] * x[i]) <= 10" for k in range(count)]}
        job = formula(tang.format(50), 50, -5, 5, 2e4, define={"A": rng.normal(size=(count, 50)).tolist()}, **walls)
        yield f"50 variables, {count} constraints, 20,000 evaluations", job, 1
    integers = formula("sum(i=1..30, (x[i] - 3*i)^2 + 40*cos(x[i]*i))", 30, 0, 100, 1e6)
    integers["variables"][0]["step"] = 1
    yield "30 integers, a million evaluations", integers, 1
    for side in [20, 63, 200]:
        grid = formula("cos(2*pi*x[1]) + cos(2*pi*x[2])", 2, 0, side, 1e8)
        grid["stop"]["settled"] = True
        yield f"{side**2} optima, until settled", grid, 1
    matrix = {"Q": rng.normal(size=(1000, 1000)).tolist(), "z(j)": "sum(i=1..1000, Q[j][i] * (x[i] - 1))"}
    yield "a 20 MB matrix, 5,000 evaluations", formula("sum(j=1..1000, z(j)^2)", 1000, -5, 5, 5e3, define=matrix), 1
    pairs = "sum(i=2..100, sum(j=1..i-1, 4*(r(i,j)^-6 - r(i,j)^-3)))"
    cluster = formula(pairs, 300, -3, 3, 1e5, define={"r(i,j)": "sum(k=0..2, (x[3*i-k] - x[3*j-k])^2)"})
    yield "100 Lennard-Jones atoms, 100,000 evaluations", cluster, 1
    large = {"population": 1024, "chromosome_bits": 32}, {"heads": 16, "value_dim": 64, "key_dim": 64, "hidden": 32}
    yield (
        "the largest network",
        {"objective": {"builtin": "bumpy"}, "method": "paper", "ga": large[0], "model": large[1]},
        1,
    )


def long_runs(folder: Path) -> Iterator[Job]:
    for evaluations in [1e7, 1e6]:
        egg = "-(x[2] + 47)*sin(sqrt(abs(x[1]/2 + x[2] + 47))) - x[1]*sin(sqrt(abs(x[1] - x[2] - 47)))"
        yield f"Eggholder, {evaluations:,.0f} evaluations", formula(egg, 2, -512, 512, evaluations), 1
    (folder / "out").rename(folder / "million")
    yield "`report` on that run", ["report", "million"], 3
    row("the size of that report", f"{(folder / 'million/report.html').stat().st_size / 1e6:.2f} MB", "", "")


def fits(folder: Path) -> Iterator[Job]:
    for rows in [100_000, 1_000_000]:
        rng = np.random.default_rng(2)
        t = rng.uniform(0, 10, rows)
        y = 7 * np.exp(-0.3 * t) * np.sin(2.2 * t + 0.8) + 1.5 + rng.normal(0, 0.2, rows)
        np.savetxt(folder / "wave.csv", np.c_[t, y], "%.6f", ",", header="t,y", comments="")
        ranges = [
            word for bounds in ["a=0..50", "b=0..5", "w=0..20", "p=0..6.28", "c=-9..9"] for word in ["--var", bounds]
        ]
        words = ["run", "--fit", "y ~ a*exp(-b*t)*sin(w*t + p) + c", "--data", "wave.csv", "--out", "out", *ranges]
        yield f"a fit of 5 parameters to {rows:,} rows", words, 1


def sweeps(folder: Path) -> Iterator[Job]:
    for runs, jobs in [(1000, 1), (1000, 2), (10_000, 2)]:
        words = [
            "sweep",
            "--config",
            str(CONFIGS / "bumpy.json"),
            "--seeds",
            f"1..{runs}",
            "--jobs",
            str(jobs),
            "--out",
            "out",
        ]
        yield f"`sweep` of {runs:,} small runs, `--jobs {jobs}`", words, 1


def measure(folder: Path, words: list[str]) -> tuple[float, float]:
    """Seconds, and peak megabytes. GNU time starts the child, which would inherit our own peak."""
    subprocess.run(["rm", "-rf", "out"], cwd=folder, check=True)
    started = time.perf_counter()
    subprocess.run(["time", "-f%M", "-omemory", BINARY, *words], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - started, int((folder / "memory").read_text()) / 1024


def main() -> None:
    parts = {part.__name__: part for part in [small, formulas, long_runs, fits, sweeps]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    heading("what", "seconds", "peak MB", "result")
    for part in parser.parse_args().only:
        with scratch() as folder:
            for name, job, repeats in parts[part](folder):
                if isinstance(job, dict):
                    (folder / "job.json").write_text(json.dumps(job))
                words = job if isinstance(job, list) else ["run", "--config", "job.json", "--out", "out"]
                seconds, megabytes = sorted(measure(folder, words) for _ in range(repeats))[repeats // 2]
                found = ""
                if (folder / "out/result.json").exists():
                    optima = json.loads((folder / "out/result.json").read_text())["optima"]
                    found = f"{sum(optimum['best'] for optimum in optima)} at {optima[0]['value']:.7g}"
                row(name, f"{seconds:.3g}", f"{megabytes:.0f}", found)


if __name__ == "__main__":
    main()
