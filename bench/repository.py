"""What snapshots and undo cost in a large repository, beside agents that take no snapshot."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from .agents import PEERS, RECKON
from .drive import Step, cat_steps, drive, launch, temp_home
from .report import number, progress, table, verdict
from .tree import LEAST_FILES, fill_with_small_files

STEPS = 10
REPEATS = 7
CHANGED_FILES = 5000
UNDO_TARGET_MS = 1500
# The other peers take longer than these just to start.
QUICK_PEERS = ["Claude Code", "Claude Code --bare", "Codex"]


@dataclass(frozen=True)
class Timed:
    ms: float
    stdout: bytes


def timed(home: Path, *argv: str) -> Timed:
    _, env = launch(RECKON, home, "")
    began = time.monotonic()
    ended = subprocess.run(argv, cwd=home / "work", env=env, capture_output=True, check=True)
    return Timed((time.monotonic() - began) * 1e3, ended.stdout)


def status(home: Path) -> Timed:
    return timed(home, "git", "status", "--porcelain")


def ten_steps(home: Path, what: str) -> None:
    progress(f"{STEPS} steps in {what}")
    agents = {"reckon": RECKON} | {name: PEERS[name] for name in QUICK_PEERS}
    times: dict[str, list[float]] = {name: [] for name in [*agents, "`git status` alone"]}
    # In turns. The first round fills HOME, and is not counted.
    for _ in range(REPEATS + 1):
        times["`git status` alone"].append(status(home).ms)
        for name, agent in agents.items():
            times[name].append(drive(agent, cat_steps(agent, STEPS), home).whole_ms)
    medians = {name: median(own[1:]) for name, own in times.items()}
    is_first = medians["reckon"] < min(medians[name] for name in QUICK_PEERS)
    rows = [
        [name, number(ms), verdict(is_first) if name == "reckon" else ""]
        for name, ms in medians.items()
    ]
    table(f"{STEPS} steps in {what}", ["Agent", "Whole run, ms", "Quickest"], rows)


def undo(home: Path) -> None:
    progress(f"undo of {CHANGED_FILES:,} files")
    change = RECKON.shell(
        f"git ls-files -z | head -z -n {CHANGED_FILES} |"
        " while IFS= read -r -d '' file; do echo changed >> \"$file\"; done; echo all changed"
    )
    reckon = launch(RECKON, home, "")[0][0]
    endings, diffs, undos = [], [], []
    for _ in range(REPEATS):
        before = status(home).stdout
        endings.append(drive(RECKON, [Step(change, "all changed")], home).exit_ms)
        diffs.append(timed(home, reckon, "runs", "diff", "--last").ms)
        undone = timed(home, reckon, "runs", "undo", "--last", "--json")
        restored = len(json.loads(undone.stdout)["restored"])
        if restored != CHANGED_FILES or status(home).stdout != before:
            sys.exit(f"undo restored {restored} of {CHANGED_FILES} files, or left changes behind")
        undos.append(undone.ms)
        timed(home, reckon, "runs", "prune", "--all")
    rows = [
        ["The end of the run", number(median(endings)), ""],
        ["`runs diff`", number(median(diffs)), ""],
        ["`runs undo`", number(median(undos)), verdict(median(undos) <= UNDO_TARGET_MS)],
    ]
    head = ["Step", "Time, ms", f"Within {UNDO_TARGET_MS:,} ms"]
    table(f"After a run that changed {CHANGED_FILES:,} files", head, rows)


def repository(home: Path, files: int) -> None:
    with temp_home() as other_home:
        fill_with_small_files(other_home / "work")
        ten_steps(other_home, f"{LEAST_FILES:,} small files")
    ten_steps(home, f"{files:,} files of real code")
    undo(home)
