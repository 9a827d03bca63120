"""The paper's 1,000 configurations from the trap, for each loss, beside a classic GA."""

import argparse
import csv
import json
import subprocess
from collections.abc import Callable
from pathlib import Path
from statistics import mean

from common import BINARY, CONFIGS, heading, on_all_cores, row, run, scratch

OPTIMA = {"bumpy": 0.6736675211468547, "stalagmite": 0.9999998490477188}
PARAMETERS = [path for path in json.loads((CONFIGS / "study.json").read_text()) if "." in path]
Run = dict[str, str]


def sweep(function: str, loss: str, options: argparse.Namespace) -> list[Run]:
    out = options.out / f"{function}-{loss}"
    files = ["--config", CONFIGS / f"experiment1-{function}.json", "--grid", CONFIGS / "study.json", "--out", out]
    changes = ["--set", f"model.loss={loss}", "--set", f"seed={options.seed}", "--sample", str(options.sample)]
    subprocess.run([BINARY, "sweep", *map(str, files), *changes], check=True, stdout=subprocess.DEVNULL)
    with open(out / "sweep.csv") as table:
        return [{**entry, "folder": str(out / entry["run"])} for entry in csv.DictReader(table)]


def classic(entry: Run) -> Run:
    """The same configuration without the network, with a chromosome for each expression."""
    config = json.loads(Path(entry["folder"], "config.json").read_text())
    config["ga"]["population"] *= config["model"]["heads"]
    config["model"] = {"mode": "off"}
    with scratch() as out:
        result = run(config, out)
    assert result["evaluations"] == int(entry["evaluations"])
    return {**entry, "best": str(result["optima"][0]["value"])}


def has_twins(folder: Path) -> bool:
    """Whether one chromosome of the last generation expresses both of BUMPY's optima, within 3%."""
    sides: dict[str, set[bool]] = {}
    with open(folder / "expressions.csv") as table:
        for line in table.readlines()[1:]:
            chromosome, _, value, first, second = line.split(",", 5)[:5]
            if float(value) >= 0.97 * OPTIMA["bumpy"]:
                sides.setdefault(chromosome, set()).add(float(first) > float(second))
    return any(len(found) == 2 for found in sides.values())


def percent(runs: list[Run], holds: Callable[[Run], bool]) -> str:
    return f"{100 * mean(map(holds, runs)):.1f}" if runs else ""


def rates(function: str, runs: list[Run]) -> str:
    def within(limit: float) -> str:
        return percent(runs, lambda entry: OPTIMA[function] - float(entry["best"]) <= limit)

    return f"{within(1e-2)} / {within(1e-4)}"


def values(runs: list[Run], path: str) -> list[str]:
    return sorted({entry[path] for entry in runs} - {""}, key=json.loads)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/study"), help="needs about 12 GB")
    parser.add_argument("--sample", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    studies = {}
    for function in OPTIMA:
        for loss in ["pooled", "targets"]:
            studies[function, loss] = sweep(function, loss, options)
        studies[function, "classic GA"] = list(on_all_cores(classic, studies[function, "targets"]))

    print("Percent of configurations within 1e-2 / within 1e-4:\n")
    heading("configurations", *(" ".join(study) for study in studies))
    row("all", *(rates(function, runs) for (function, _), runs in studies.items()))
    for path in PARAMETERS:
        every = values(studies["bumpy", "pooled"], path)
        size = 1 if len(every) <= 6 else (len(every) + 2) // 3
        for group in (every[start : start + size] for start in range(0, len(every), size)):
            label = f"`{path}` " + " to ".join(dict.fromkeys([group[0], group[-1]]))
            chosen = {study: [entry for entry in runs if entry[path] in group] for study, runs in studies.items()}
            row(label, *(rates(function, runs) for (function, _), runs in chosen.items()))

    print("\nPercent with twins, by diffusion rate:\n")
    diffusions = values(studies["bumpy", "pooled"], "model.diffusion_rate")
    heading("loss", "heads", *diffusions)
    for loss in ["pooled", "targets"]:
        for heads in ["8", "16"]:
            runs = [entry for entry in studies["bumpy", loss] if entry["model.heads"] == heads]
            groups = [[entry for entry in runs if entry["model.diffusion_rate"] == rate] for rate in diffusions]
            cells = [percent(group, lambda entry: has_twins(Path(entry["folder"]))) for group in groups]
            row(f"`{loss}`", heads, *cells)


if __name__ == "__main__":
    main()
