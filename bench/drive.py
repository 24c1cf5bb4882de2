"""Takes one agent through one script, and measures it from the outside."""

import os
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from string import Template

from .agents import Agent
from .isolation import end_descendants, high_water_mib, tree_mib
from .model_server import ModelServer
from .wires import Call, Json, Text, call_id

PROMPT = b"Read small.txt, then say done."
MARKER = "small-file-marker"
DEADLINE_S = 600
SAMPLE_S = 0.05


@dataclass(frozen=True)
class Step:
    call: Call
    # A run counts only if the model is told this about the call.
    expect: str


@dataclass
class Measured:
    first_request_ms: float = 0
    # From each reply to the next request.
    step_ms: list[float] = field(default_factory=list)
    # From the last reply to the end of the process.
    exit_ms: float = 0
    whole_ms: float = 0
    request_bytes: list[int] = field(default_factory=list)
    requests: list[Json] = field(default_factory=list)
    # Of the requests with no tools, such as for a summary.
    side_bytes: list[int] = field(default_factory=list)
    tree_peak_mib: float = 0
    # Of the main process, at each request.
    high_water_mib: list[float] = field(default_factory=list)


def cat_steps(agent: Agent, count: int, file: str = "small.txt") -> list[Step]:
    # Each command differs, so that no agent takes the run for a stuck loop.
    return [Step(agent.shell(f"cat {file} # {step}"), MARKER) for step in range(count)]


@contextmanager
def temp_home() -> Iterator[Path]:
    # Not under /tmp, where codex declines to set up its helper binaries.
    with tempfile.TemporaryDirectory(prefix="bench-", dir="/var/tmp") as name:
        home = Path(name)
        (home / "work").mkdir()
        (home / "tmp").mkdir()
        (home / "work/small.txt").write_text(f"{MARKER}\n")
        yield home


def launch(agent: Agent, home: Path, url: str) -> tuple[list[str], dict[str, str]]:
    """Writes the agent's files, and returns its arguments and its whole environment."""
    programs = {name: path for name, path in os.environ.items() if name.startswith("BENCH_")}

    def fill(text: str) -> str:
        return Template(text).substitute(programs, HOME=home, URL=url)

    for name, content in agent.files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(fill(content))
    env = {
        "HOME": "$HOME",
        "TMPDIR": "$HOME/tmp",
        "PATH": "/usr/bin:/bin",
        "SHELL": "/bin/bash",
        "LANG": "C.UTF-8",
    }
    return [fill(word) for word in agent.argv], {
        name: fill(value) for name, value in (env | agent.env).items()
    }


def result_of(request: Json, step: int) -> str:
    """What the agent told the model about the call made at `step`."""
    for item in reversed(request.get("messages") or request["input"]):
        if item.get("call_id") == call_id(step) and "output" in item:
            return str(item["output"])
        for block in item["content"] if isinstance(item.get("content"), list) else []:
            if block.get("tool_use_id") == call_id(step):
                return str(block.get("content"))
    # reckon gives calls new ids when it clears old results.
    return str(request.get("messages", [""])[-1])


def drive(
    agent: Agent,
    steps: Sequence[Step],
    home: Path,
    *,
    keep_requests: bool = False,
    counts_tokens: bool = False,
    tls: ssl.SSLContext | None = None,
) -> Measured:
    measured, started = Measured(), threading.Event()
    misses: list[str] = []

    def sample() -> None:
        measured.tree_peak_mib = max(measured.tree_peak_mib, tree_mib())

    def observe(step: int, request: Json) -> None:
        started.wait()
        sample()
        measured.high_water_mib.append(high_water_mib(process.pid))
        if keep_requests:
            measured.requests.append(request)
        if 0 < step <= len(steps) and steps[step - 1].expect not in (
            result := result_of(request, step - 1)
        ):
            misses.append(f"step {step} gave {result[:300]!r}")

    def watch() -> None:
        while process.returncode is None:
            time.sleep(SAMPLE_S)
            sample()
            if time.monotonic() > began + DEADLINE_S:
                process.kill()

    with (
        ModelServer([*(step.call for step in steps), Text("done")], observe, tls) as server,
        tempfile.TemporaryFile() as out,
    ):
        server.counts_tokens = counts_tokens
        threading.Thread(target=server.serve_forever, args=(SAMPLE_S,), daemon=True).start()
        argv, env = launch(agent, home, server.url)
        began = time.monotonic()
        process = subprocess.Popen(
            argv, env=env, cwd=home / "work", stdin=subprocess.PIPE, stdout=out, stderr=out
        )
        started.set()
        threading.Thread(target=watch, daemon=True).start()
        process.communicate(PROMPT)
        ended = time.monotonic()
        end_descendants()
        server.shutdown()
        turns = server.turns
        if process.returncode or len(turns) != len(steps) + 1 or misses:
            out.seek(0)
            sys.exit(
                f"{argv[0]} did not follow the script: exit {process.returncode}, {len(turns)} requests for "
                f"{len(steps)} steps, {misses[:1]}. Its output ends:\n{out.read()[-2000:].decode(errors='replace')}"
            )
    measured.first_request_ms = (turns[0].arrived - began) * 1e3
    measured.step_ms = [
        (later.arrived - earlier.answered) * 1e3 for earlier, later in pairwise(turns)
    ]
    measured.exit_ms = (ended - turns[-1].answered) * 1e3
    measured.whole_ms = (ended - began) * 1e3
    measured.request_bytes = [turn.size for turn in turns]
    measured.side_bytes = server.side_bytes
    return measured
