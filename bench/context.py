"""How much reckon sends to the model, and what its sub-agents and scripts cost when unused."""

from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

from .agents import RECKON, Agent
from .drive import Measured, Step, cat_steps, drive, temp_home
from .model_server import BYTES_PER_TOKEN
from .report import number, progress, table, verdict
from .wires import Call

FIRST_RELEASE = replace(RECKON, argv=["$BENCH_FIRST_RELEASE", *RECKON.argv[1:]])
MODEL = "claude-sonnet-5-6"
# That model's list prices, in dollars for a million tokens.
INPUT, CACHE_WRITE, CACHE_READ = 2.0, 2.5, 0.1

ROUNDS = 25
MOST_BYTES_SHARE = 0.6
LOG_BYTES = 100_000_000
MAX_REQUEST = 30_000

TEST_RUNNER = """
for n in $(seq 300); do echo "tests/test_part_$((n / 12)).py::test_case_$n PASSED [$((n / 3))%]"; done
echo "round $1: 300 passed in 1.$1s"
"""
QUESTION = """
const errors = inputs["big.log"].match(/^.* ERROR .*$/gm);
const pieces = [];
for (let at = 0; at < errors.length; at += 250) pieces.push(errors.slice(at, at + 250).join("\\n"));
const causes = await Promise.all(pieces.map((piece) => llm(`What went wrong?\\n${piece}`)));
text(`${errors.length} errors, ${causes.length} answers`);
"""


@dataclass
class Bill:
    sent_bytes: int
    usd: float


def unmarked(value: Any) -> Any:
    """Without the cache marks, which move from request to request."""
    if isinstance(value, dict):
        return {key: unmarked(item) for key, item in value.items() if key != "cache_control"}
    return [unmarked(item) for item in value] if isinstance(value, list) else value


def bill(run: Measured) -> Bill:
    """For the input. A request that does not begin with the last finds only the first in the cache."""
    usd = sum(run.side_bytes) * INPUT
    conversations = [unmarked(request["messages"]) for request in run.requests]
    for step, (size, messages) in enumerate(zip(run.request_bytes, conversations, strict=True)):
        cached = 0
        if step > 0:
            last = conversations[step - 1]
            cached = run.request_bytes[step - 1 if messages[: len(last)] == last else 0]
        usd += cached * CACHE_READ + (size - cached) * CACHE_WRITE
    return Bill(sum(run.request_bytes) + sum(run.side_bytes), usd / BYTES_PER_TOKEN / 1e6)


def noisy_task(agent: Agent) -> Bill:
    """Each round searches, reads a file, edits it and runs the tests."""
    with temp_home() as home:
        (home / "work/test.sh").write_text(TEST_RUNNER)
        steps = []
        for part in range(ROUNDS):
            name = f"part_{part}.py"
            functions = (f"def f_{part}_{n}(value):\n    return value + {n}\n\n" for n in range(50))
            (home / "work" / name).write_text("".join(functions))
            edit = {"file_path": name, "old_string": "value + 7\n", "new_string": "value - 7\n"}
            steps += [
                Step(Call("Grep", {"pattern": f"def f_{part}_7"}), name),
                Step(Call("Read", {"file_path": name}), "value + 49"),
                Step(Call("Edit", edit), "Edited"),
                Step(agent.shell(f"bash test.sh {part}"), f"round {part}:"),
            ]
        agent = agent.with_flags("--model", MODEL)
        return bill(drive(agent, steps, home, keep_requests=True, counts_tokens=True))


def write_log(path: Path) -> int:
    """Returns how many errors it holds."""
    errors = 0
    with path.open("w") as log:
        while log.tell() < LOG_BYTES:
            log.write(f"2026-01-01T00:00:00Z INFO request {errors} was served in 12 ms\n" * 200)
            log.write(f"2026-01-01T00:00:00Z ERROR request {errors} timed out\n")
            errors += 1
    return errors


def long_task() -> None:
    progress("a long task with noisy tests")
    now, first = noisy_task(RECKON), noisy_task(FIRST_RELEASE)
    share = now.sent_bytes / first.sent_bytes
    sizes = [number(it.sent_bytes / 1e6) for it in (now, first)]
    costs = [f"{it.usd:.2f}" for it in (now, first)]
    rows = [
        ["Sent, MB", *sizes, f"{share:.2f}", "at most 0.6", verdict(share <= MOST_BYTES_SHARE)],
        ["Cost, $", *costs, f"{now.usd / first.usd:.2f}", "under 1", verdict(now.usd < first.usd)],
    ]
    table("100 steps", ["Figure", "Now", "First release", "Ratio", "Target", ""], rows)


def large_attachment() -> None:
    progress("a question over 100 MB")
    with temp_home() as home:
        errors = write_log(home / "work/big.log")
        step = Step(Call("Code", {"code": QUESTION}), f"{errors} errors")
        run = drive(RECKON.with_flags("--attach", "big.log"), [step], home, counts_tokens=True)
    sizes = run.request_bytes + run.side_bytes
    row = [f"{len(sizes)}", f"{max(sizes):,}", number(run.whole_ms), number(run.tree_peak_mib)]
    table(
        "A question over a 100 MB attachment",
        ["Requests", "Largest, bytes", "Whole run, ms", "Peak memory, MiB", "Target", ""],
        [[*row, f"at most {MAX_REQUEST:,} bytes", verdict(max(sizes) <= MAX_REQUEST)]],
    )


def unused_tools() -> None:
    progress("Agent and Code, unused")
    agents = {
        "Offered": RECKON,
        "Not offered": RECKON.with_flags("--allowed-tools", "Read,Write,Edit,Glob,Grep,Bash"),
    }
    runs: dict[str, list[Measured]] = {name: [] for name in agents}
    with temp_home() as home:
        for _ in range(9):
            for name, agent in agents.items():
                runs[name].append(drive(agent, cat_steps(agent, 50), home))
    rows = [
        [
            name,
            f"{own[0].request_bytes[0]:,}",
            number(median(run.first_request_ms for run in own)),
            number(median(median(run.step_ms) for run in own)),
            number(median(run.tree_peak_mib for run in own)),
        ]
        for name, own in runs.items()
    ]
    head = ["Agent and Code", "First request, bytes", "Start, ms", "One step, ms", "Memory, MiB"]
    table("A run that calls neither", head, rows)


def context() -> None:
    long_task()
    large_attachment()
    unused_tools()
