"""`run`: any config."""

import os
from collections.abc import Mapping
from typing import Any

from . import _result
from ._binary import PathLike, encode, run_folder, send, started


def run(
    config: Mapping[str, Any] | PathLike, *, seed: int | None = None, out: PathLike | None = None
) -> _result.Result:
    """Runs a config, given as a dict or as the path of a JSON file. `out` is a new folder in which to keep the run."""
    source = "-" if isinstance(config, Mapping) else os.path.abspath(config)
    flags = [] if seed is None else [f"--seed={seed}"]
    with run_folder(out) as folder:
        with started("run", "--quiet", "--config", source, "--out", folder, *flags) as process:
            if isinstance(config, Mapping):
                send(process, encode(dict(config)))
        return _result.read(folder)
