"""Every kind of problem, through our binary and another commit's, with the same seeds.

Shares are means, and other figures are geometric means. The noise is the standard error of the change,
and a change of more than twice that is marked. Chance alone marks about one in twenty of the figures
that move, and more with few runs.
"""

import argparse
import math
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from board import compare
from board.build import binary_of
from board.problems import PROBLEMS
from board.trial import Figures
from common import BINARY, on_all_cores, run, scratch

# How many differing or failed runs are named.
NAMED_RUNS = 5


@dataclass(frozen=True)
class Task:
    index: int
    """Into `PROBLEMS`, whose closures cannot be sent to another process."""
    seed: int
    other_binary: str

    def __str__(self) -> str:
        return f"{PROBLEMS[self.index].name}, seed {self.seed}"


@dataclass(frozen=True)
class Pair:
    theirs: Figures
    ours: Figures
    identical: bool


def run_both(task: Task) -> Pair | str:
    """Runs one seed through both binaries, or says which of them failed."""
    sides = [("theirs", task.other_binary), ("ours", BINARY)]
    results, figures = {}, {}
    with scratch() as folder:
        trial = PROBLEMS[task.index].trial(task.seed, folder)
        config = {**trial.config, "seed": task.seed}
        # Taking turns to go first keeps warm caches from favouring one side.
        for side, binary in sides if task.seed % 2 else reversed(sides):
            try:
                # One thread each, since every core has a run of its own.
                results[side] = run(config, folder / side, "--threads", "1", binary=binary)
            except subprocess.CalledProcessError as error:
                return f"{side} exited with {error.returncode}"
            figures[side] = trial.judge(results[side], folder / side)
    return Pair(figures["theirs"], figures["ours"], compare.identical(results["theirs"], results["ours"]))


def name_some(title: str, runs: list[str]) -> None:
    if runs:
        print(f"{title} ({len(runs)}): {'; '.join(runs[:NAMED_RUNS])}{'; ...' if len(runs) > NAMED_RUNS else '.'}")


def show_board(tasks: list[Task], other: str) -> bool:
    """Prints each kind as it ends. Returns whether every run gave a result."""
    differing, failed = [], []
    compare.show_heading(other)
    for kind in dict.fromkeys(PROBLEMS[task.index].kind for task in tasks):
        chosen = [task for task in tasks if PROBLEMS[task.index].kind == kind]
        problems = defaultdict(list)
        for task, pair in zip(chosen, on_all_cores(run_both, chosen), strict=True):
            if isinstance(pair, str):
                failed.append(f"{task}: {pair}")
                continue
            problems[PROBLEMS[task.index].name].append((pair.theirs, pair.ours))
            if not pair.identical:
                differing.append(str(task))
        compare.show_kind(kind, problems)
    print(f"\n{len(tasks) - len(differing) - len(failed)} of {len(tasks)} runs were identical in both.")
    name_some("Different", differing)
    name_some("FAILED, and left out of the table", failed)
    return not failed


def main() -> None:
    kinds = ", ".join(dict.fromkeys(problem.kind for problem in PROBLEMS))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", nargs="?", default="HEAD", help="or the path of a binary (default: HEAD)")
    parser.add_argument("--only", nargs="+", default=[], help=f"kinds ({kinds}), or parts of problems' names")
    parser.add_argument("--first-seed", type=int, default=5001)
    parser.add_argument("--runs", type=float, default=1, help="multiplies each problem's number of seeds")
    options = parser.parse_args()
    if not 0 < options.runs < math.inf:
        parser.error("--runs must be positive")

    chosen = set() if options.only else set(range(len(PROBLEMS)))
    for word in options.only:
        of_kind = {index for index, problem in enumerate(PROBLEMS) if word == problem.kind}
        named = {index for index, problem in enumerate(PROBLEMS) if word.lower() in problem.name.lower()}
        if not (of_kind or named):
            parser.error(f"--only: {word} is neither a kind nor part of a problem's name")
        chosen |= of_kind or named

    try:
        other = Path(options.commit).resolve() if Path(options.commit).is_file() else binary_of(options.commit)
    except subprocess.CalledProcessError:
        parser.error(f"{options.commit} is neither a file nor a commit that builds")
    tasks = [
        Task(index, options.first_seed + step, str(other))
        for index in sorted(chosen)
        for step in range(math.ceil(options.runs * PROBLEMS[index].runs))
    ]
    start = time.monotonic()
    complete = show_board(tasks, options.commit)
    print(f"It took {time.monotonic() - start:.0f} s.")
    sys.exit(0 if complete else 1)


if __name__ == "__main__":
    main()
