"""Programs as objectives: kills, the use of workers, our own time per call, and replay."""

import argparse
import csv
import json
import math
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import deepigen
import numpy as np
from common import BINARY, Json, box, heading, row, run, scratch
from scipy.optimize import differential_evolution

# Rastrigin's function, shifted, of the fields of a line.
AWK = '{ s = 0; for (i = 1; i <= NF; i++) s += ($i - 1)^2 - 10 * cos(6.2831853 * ($i - 1)); printf "%.17g\\n", s }'
WORKER = """
import math, random, sys, time
low, high = map(float, sys.argv[1:])
slept = 0.0
for line in sys.stdin:
    if high:
        started = time.perf_counter()
        time.sleep(random.uniform(low, high))
        with open("slept", "a") as log:
            print(time.perf_counter() - started, file=log)
    print(sum((x - 1) ** 2 - 10 * math.cos(math.tau * (x - 1)) for x in map(float, line.split())), flush=True)
"""
POINT = ["{b1}", "{b2}", "{b3}", "{b4}", "{b5}"]


def config(folder: Path, evaluations: int, command: list[str], **options: object) -> Json:
    program = {"command": command, "directory": str(folder), **options}
    return {
        "objective": {"program": program},
        "variables": box([-5] * 5, [5] * 5),
        "stop": {"evaluations": evaluations},
    }


def worker(low: float, high: float) -> list[str]:
    return [sys.executable, "-S", "-c", WORKER, str(low), str(high)]


def calls(folder: Path) -> set[tuple[str, ...]]:
    """The whole lines of a journal."""
    path = folder / "evaluations.csv"
    return {tuple(call) for call in csv.reader(path.read_text().split("\n")[1:-1])} if path.exists() else set()


def kills(folder: Path) -> None:
    runs, each, workers = 20, 10, 4
    pay = f"echo >> {folder}/paid; sleep 0.01"
    exact = config(folder, 500, ["sh", "-c", f"{pay}; echo $* | awk '{AWK}'", "sh", *POINT], workers=workers)
    point = " ".join("{" + placeholder + "}" for placeholder in POINT)
    add_noise = """awk '{ srand({{seed}}); print "cost:", $1 + rand() }'"""
    (folder / "deck.in").write_text(f"{pay}; echo {point} | awk '{AWK}' | {add_noise}")
    deck = {"templates": {"deck": str(folder / "deck.in")}, "read": {"value": "cost: (.*)"}}
    noisy = config(folder, 500, ["sh", "deck"], workers=workers, **deck)
    same = killed = lost = repeated = 0
    for seed in range(runs):
        job = noisy if seed % 2 else exact
        whole = run({**job, "seed": seed}, folder / f"whole-{seed}")
        (folder / "paid").write_text("")
        (folder / "job.json").write_text(json.dumps({**job, "seed": seed}))
        out, seen = folder / f"killed-{seed}", set[tuple[str, ...]]()
        for _ in range(each):
            started = (out / "config.json").exists()
            words = (
                ["resume", str(out)] if started else ["run", "--config", str(folder / "job.json"), "--out", str(out)]
            )
            child = subprocess.Popen([BINARY, *words], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            time.sleep(random.uniform(0, 0.15))
            child.send_signal(random.choice([signal.SIGINT, signal.SIGTERM, signal.SIGKILL]))
            killed += child.wait() != 0
            seen |= calls(out)
        resumed = json.loads(subprocess.check_output([BINARY, "resume", out, "--json", "--quiet"]))
        same += {**resumed, "seconds": 0} == {**whole, "seconds": 0}
        lost += len(seen - calls(out))
        repeated += len((folder / "paid").read_text()) - 500
    outcome = f"{same} of {runs} runs the same; {lost} replies lost; {repeated / killed:.1f} calls repeated per kill"
    row(f"{killed} kills at random moments, {workers} workers, half with a deck and noise", outcome)


def usage(folder: Path) -> None:
    for low, high, batch in [(0.05, 0.05, None), (0.01, 0.2, None), (0.05, 0.05, 32), (0.01, 0.2, 32)]:
        (folder / "slept").write_text("")
        job = {**config(folder, 2000, worker(low, high), persistent=True, workers=8), "batch": batch}
        seconds = run(job, folder / f"usage-{low}-{batch}")["seconds"]
        share = sum(map(float, (folder / "slept").read_text().split())) / (8 * seconds)
        row(f"8 workers in use, sleeping {low} to {high} s, batch {batch or 'default'}", f"{share:.0%}")


def overhead(folder: Path) -> None:
    count, line = 3000, b"0.12345678901234566 " * 5 + b"\n"
    started = time.perf_counter()
    subprocess.run(["xargs", "-n5", "/bin/true"], input=line * count, check=True)
    bare = time.perf_counter() - started
    # Prints its first argument and so costs what `true` does, to within a write.
    job = config(folder, count, ["/usr/bin/printf", "%s%.0s%.0s%.0s%.0s\\n", *POINT])
    ours = run(job, folder / "started")["seconds"]
    row("our time per call, over `xargs` starting a program", f"{1e3 * (ours - bare) / count:.2f} ms")

    count = 100_000
    with subprocess.Popen(worker(0, 0), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdin and child.stdout
        started = time.perf_counter()
        for _ in range(count):
            child.stdin.write(line)
            child.stdin.flush()
            child.stdout.readline()
        bare = time.perf_counter() - started
    ours = run(config(folder, count, worker(0, 0), persistent=True), folder / "talked")["seconds"]
    row("our time per call, over a loop talking to a worker", f"{1e6 * (ours - bare) / count:.0f} µs")
    started = time.perf_counter()
    subprocess.check_output([BINARY, "resume", folder / "talked", "--quiet", "--set", f"stop.evaluations={count + 1}"])
    row(f"resuming a journal of {count} calls", f"{time.perf_counter() - started:.2f} s")


def from_python(folder: Path) -> None:
    def ripples(x: np.typing.NDArray[np.float64]) -> float:
        return sum(z * z - 10 * math.cos(math.tau * z) for z in x.tolist())

    for count, calls in [(2, 2_000), (5, 2_000), (5, 20_000), (20, 20_000), (5, 200_000)]:
        bounds, ratios = [(-4, 6)] * count, []
        for seed in range(8001, 8006):
            started = time.perf_counter()
            made = deepigen.minimize(ripples, bounds, evaluations=calls, seed=seed).nfev
            ours = (time.perf_counter() - started) / made
            started = time.perf_counter()
            made = differential_evolution(ripples, bounds, maxiter=calls // (15 * count), tol=0, rng=seed).nfev
            ratios.append((ours / ((time.perf_counter() - started) / made), ours))
        ratio, ours = sorted(ratios)[len(ratios) // 2]
        row(f"`minimize`, {count} variables, {calls} calls", f"{1e6 * ours:.0f} µs a call, {ratio:.2f} of scipy's DE")


def main() -> None:
    parts = {part.__name__: part for part in [kills, usage, overhead, from_python]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    heading("what", "measured")
    for name in parser.parse_args().only:
        with scratch() as folder:
            parts[name](folder)


if __name__ == "__main__":
    main()
