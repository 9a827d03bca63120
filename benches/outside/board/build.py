"""Builds the release binary of a commit, once."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from common import ROOT

TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
CACHE = TARGET / "scoreboard"
# Cargo tells copies of a package apart by name and version, not by folder. Under its own name, the
# commit would replace the working tree's binary, and Cargo would take that for up to date.
PACKAGE = "deepigen-other"


def git(*arguments: str) -> bytes:
    return subprocess.run(["git", "-C", ROOT, *arguments], stdout=subprocess.PIPE, check=True).stdout


def rename_package(manifest: Path) -> None:
    text = manifest.read_text().replace('name = "deepigen"', f'name = "{PACKAGE}"', 1)
    # The binary still imports the library by its old name.
    manifest.write_text(f'{text}\n[lib]\nname = "deepigen"\n')


def binary_of(revision: str) -> Path:
    commit = git("rev-parse", "--verify", f"{revision}^{{commit}}").decode().strip()
    binary, source = CACHE / commit, CACHE / "source"
    if not binary.exists():
        print(f"Building {commit}.", file=sys.stderr)
        shutil.rmtree(source, ignore_errors=True)
        source.mkdir(parents=True)
        # With the commit's own times, its files could look older than the last build. -m dates them now.
        subprocess.run(["tar", "-x", "-m", "-f", "-"], input=git("archive", commit), cwd=source, check=True)
        rename_package(source / "Cargo.toml")
        build = ["cargo", "build", "--quiet", "--release", "--bin", PACKAGE, "--target-dir", str(TARGET)]
        subprocess.run(build, cwd=source, check=True)
        (TARGET / "release" / PACKAGE).rename(binary)
        shutil.rmtree(source)
    return binary
