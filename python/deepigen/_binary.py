"""Starts the binary, and leaves no process behind."""

import contextlib
import functools
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]
PathLike = str | os.PathLike[str]

DONE, BAD_INPUT, NO_RESULT = 0, 2, 3
# The seconds that a run gets to save itself after it is told to end.
GRACE = 10


class Error(RuntimeError):
    """The run could not finish."""


class InputError(Error, ValueError):
    """The problem or a setting is wrong."""


@functools.cache
def location() -> str:
    """The binary that came with this module, which a notebook's PATH may well lack."""
    if named := os.environ.get("DEEPIGEN"):
        return named
    # Imported here because it takes longer than a small run.
    from importlib.metadata import files

    return next(str(file.locate()) for file in files("deepigen") or [] if file.name == "deepigen")


def encode(config: object) -> bytes:
    def plain(value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value.tolist()

    return json.dumps(config, default=plain).encode()


@contextlib.contextmanager
def run_folder(out: PathLike | None) -> Iterator[Path]:
    """The folder that the caller wants kept, or else one that is removed afterwards."""
    with tempfile.TemporaryDirectory(prefix="deepigen-") as scratch:
        yield Path(scratch, "run") if out is None else Path(out).absolute()


@contextlib.contextmanager
def started(*arguments: PathLike) -> Iterator[subprocess.Popen[bytes]]:
    """Waits for the binary at the end, or ends it after an exception. Raises its error, if it has one."""
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            [location(), *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, bufsize=0
        ) as process,
    ):
        try:
            yield process
            process.communicate()
        except BaseException:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=GRACE)
            raise
        finally:
            process.kill()
            process.wait()
        if process.returncode not in (DONE, NO_RESULT):
            errors.seek(0)
            said = errors.read().decode(errors="replace").strip()
            message = said.split("error: ", 1)[-1] or f"deepigen ended with status {process.returncode}"
            raise InputError(message) if process.returncode == BAD_INPUT else Error(message)


def send(process: subprocess.Popen[bytes], data: bytes) -> bool:
    """Returns whether the binary is still listening."""
    assert process.stdin
    try:
        while data:
            data = data[process.stdin.write(data) :]
    except BrokenPipeError:
        return False
    return True
