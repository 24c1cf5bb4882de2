"""Large git repositories."""

import os
import shutil
import subprocess
from pathlib import Path

from .report import progress

LEAST_FILES = 50_000
FILES_IN_A_FOLDER = 100


def fill_repository(folder: Path) -> int:
    """With real code: copies of the sources of reckon's dependencies. Returns their number."""
    progress("a large repository is being made")
    crates = [Path(line).parent for line in os.environ["BENCH_MANIFESTS"].splitlines()]
    # A crate's own ignore files would hide some of what was copied.
    no_ignore_files = shutil.ignore_patterns(".gitignore", ".ignore", ".git")
    count = copy = 0
    while count < LEAST_FILES:
        for crate in crates:
            shutil.copytree(crate, folder / f"copy-{copy}" / crate.name, ignore=no_ignore_files)
        count, copy = sum(len(names) for _, _, names in os.walk(folder)), copy + 1
    commit_all(folder)
    return count


def fill_with_small_files(folder: Path) -> None:
    progress("a repository of small files is being made")
    for number in range(LEAST_FILES):
        file = folder / f"part-{number // FILES_IN_A_FOLDER}" / f"{number}.txt"
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"{number}\n" * 100)
    commit_all(folder)


def commit_all(folder: Path) -> None:
    git = [
        "git",
        "-C",
        str(folder),
        "-c",
        "user.name=bench",
        "-c",
        "user.email=bench@example.invalid",
        "-c",
        "gc.auto=0",
    ]
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    for command in (
        ["init"],
        ["add", "--all"],
        ["commit", "--message", "All"],
        ["repack", "-ad", "--window=0"],
    ):
        subprocess.run([*git, *command], env=env, capture_output=True, check=True)
    os.sync()
