"""`run`: any config."""

import os
from collections.abc import Mapping
from typing import Any

from . import _result
from ._binary import PathLike, encode, run_folder, send, started


def run(config: Mapping[str, Any] | PathLike, *, out: PathLike | None = None, **settings: Any) -> _result.Result:
    """Runs a config, given as a dict or as the path of a JSON file. `out` is a new folder in which to keep the run.

    Any other keyword replaces that key of the config, such as `seed=2` or `stop={"seconds": 5}`.
    """
    source = "-" if isinstance(config, Mapping) else os.path.abspath(config)
    flags = [f"--set={key}={encode(value).decode()}" for key, value in settings.items()]
    with run_folder(out) as folder:
        with started("run", "--quiet", "--config", source, "--out", folder, *flags) as process:
            if isinstance(config, Mapping):
                send(process, encode(dict(config)))
        return _result.read(folder)
