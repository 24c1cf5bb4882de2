"""`reckon serve` with many stored tasks, with many jobs at once, and with a worker under load."""

import json
import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from http.client import HTTPConnection
from pathlib import Path
from random import Random
from statistics import median, quantiles

from .agents import RECKON
from .drive import DEADLINE_S, cat_steps, launch, temp_home
from .isolation import end_descendants, high_water_mib, tree_proportional_mib
from .model_server import ModelServer
from .report import number, progress, table, verdict
from .wires import Json, Reply, Text

TASKS = "/api/projects/bench/background-tasks"
STORED, TIMED, MAX_P99_MS = 10_000, 1000, 20
JOBS, STEPS, MAX_MB = 200, 20, 500
SLOTS = 8
MB_IN_A_MIB = 2**20 / 1e6


class SharedModelServer(ModelServer):
    """Plays the script for any number of runs at once."""

    def step_of(self, request: Json) -> int:
        return sum(message["role"] == "assistant" for message in request["messages"])


@dataclass
class Service:
    home: Path
    pid: int
    url: str
    token: str

    def __post_init__(self) -> None:
        self.connection = HTTPConnection(self.url.removeprefix("http://"), timeout=DEADLINE_S)

    def fetch(self, path: str, body: Json | None = None) -> bytes:
        headers = {"Authorization": f"Bearer {self.token}"}
        self.connection.request(
            "POST" if body else "GET", path, json.dumps(body) if body else None, headers
        )
        answer = self.connection.getresponse()
        content = answer.read()
        if answer.status >= 300:
            raise SystemExit(f"{path} gave {answer.status}: {content[:300]!r}")
        return content

    def submit(self, prompt: str = "Read small.txt, and note what it says. " * 10) -> str:
        task = {"repo": str(self.home / "work"), "prompt": prompt}
        return str(json.loads(self.fetch(TASKS, task))["id"])

    def metric(self, name: str) -> float:
        found = re.search(
            f"^{re.escape(name)} (.*)$", self.fetch("/metrics").decode(), re.MULTILINE
        )
        return float(found[1]) if found else 0

    def is_busy(self) -> bool:
        return any(self.metric(f'reckon_tasks{{status="{one}"}}') for one in ["queued", "running"])

    def expect_completed(self, count: int) -> None:
        if self.metric('reckon_tasks{status="completed"}') != count:
            raise SystemExit(f"not every job completed: {self.fetch(f'{TASKS}?limit=2')!r}")


def start(home: Path, model_url: str, *args: str, **more: str) -> subprocess.Popen[bytes]:
    argv, env = launch(replace(RECKON, argv=["$BENCH_RECKON", *args]), home, model_url)
    return subprocess.Popen(
        argv, env=env | more, cwd=home, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )


def first_line(process: subprocess.Popen[bytes]) -> str:
    assert process.stdout
    return process.stdout.readline().decode().strip()


@contextmanager
def serving(
    script: list[Reply], observe: Callable[[int, Json], None], *flags: str
) -> Iterator[tuple[Service, str]]:
    with temp_home() as home, SharedModelServer(script, observe, None) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        commit = "git -c user.name=bench -c user.email=bench@example.test commit -qm start"
        subprocess.run(
            f"git init -q && git add -A && {commit}", shell=True, cwd=home / "work", check=True
        )
        limits = [f"--max-per-user={2 * STORED}", f"--max-per-project={JOBS}"]
        server = start(home, model.url, "serve", "--json", "--allow-local-repos", *limits, *flags)
        said = json.loads(first_line(server))
        try:
            yield Service(home, server.pid, said["url"], said["admin_token"]), model.url
        finally:
            end_descendants()
            model.shutdown()


def timed_ms(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return (time.monotonic() - began) * 1e3


def requests() -> None:
    progress(f"{STORED:,} stored tasks")
    # With no worker, every task stays in the queue.
    with serving([], lambda *_: None, "--executor=workers") as (service, _):
        ids, chance = [service.submit() for _ in range(STORED)], Random(0)
        cases: dict[str, Callable[[], object]] = {
            "Create": service.submit,
            "List 50": lambda: service.fetch(TASKS),
            "List 50, filtered, from a cursor": lambda: service.fetch(
                f"{TASKS}?status=queued&creator=admin&cursor={chance.randrange(100, STORED)}"
            ),
            "Show": lambda: service.fetch(f"{TASKS}/{chance.choice(ids)}"),
        }
        rows = []
        for name, case in cases.items():
            times = [timed_ms(case) for _ in range(TIMED)]
            p99 = quantiles(times, n=100)[-1]
            rows.append(
                [
                    name,
                    number(median(times)),
                    number(p99),
                    f"under {MAX_P99_MS}",
                    verdict(p99 < MAX_P99_MS),
                ]
            )
    table(
        f"The server, with {STORED:,} tasks",
        ["Request", "Median, ms", "p99, ms", "Target", ""],
        rows,
    )


def jobs() -> None:
    progress(f"{JOBS} jobs at once")
    steps = [step.call for step in cat_steps(RECKON, STEPS - 1)]
    script: list[Reply] = [*steps, RECKON.shell("date > note.txt"), Text("done")]
    trees: list[float] = []
    # No job gets its last reply until all of them wait for theirs.
    together = threading.Barrier(JOBS, lambda: trees.append(tree_proportional_mib()), DEADLINE_S)

    def observe(step: int, _: Json) -> None:
        if step == STEPS:
            together.wait()

    with serving(script, observe, "--verify=test -s note.txt") as (service, _):
        began = time.monotonic()
        for _ in range(JOBS):
            service.submit()
        while service.is_busy():
            time.sleep(0.5)
        seconds, peak = time.monotonic() - began, high_water_mib(service.pid) * MB_IN_A_MIB
        service.expect_completed(JOBS)
    rows = [
        [
            "Peak memory of the server process, MB",
            number(peak),
            f"under {MAX_MB}",
            verdict(peak < MAX_MB),
        ],
        ["With every job's supervisor (PSS), MB", number(trees[0] * MB_IN_A_MIB), "", ""],
        ["From the first request to the last push, s", number(seconds), "", ""],
    ]
    table(f"{JOBS} jobs at once", ["Figure", "Measured", "Target", ""], rows)


def worker() -> None:
    progress("a worker under load")
    spin = "timeout 2 sh -c 'while :; do :; done'; date +%N > note.txt"
    script: list[Reply] = [*(RECKON.shell(f"{spin} # {step}") for step in range(10)), Text("done")]
    with serving(script, lambda *_: None, "--executor=workers") as (service, model_url):
        token = first_line(start(service.home, model_url, "token", "create", "--worker"))
        own_home = str(service.home / "worker")
        start(
            service.home,
            model_url,
            "worker",
            f"--slots={SLOTS}",
            RECKON_TOKEN=token,
            RECKON_HOME=own_home,
        )
        first, *_ = [service.submit() for _ in range(SLOTS)]
        reader, delays_ms, answers_ms = replace(service), [], []
        reader.connection.request(
            "GET", f"{TASKS}/{first}/events", headers={"Authorization": f"Bearer {service.token}"}
        )
        for line in reader.connection.getresponse():
            if line.startswith(b"data:"):
                delays_ms.append(time.time() * 1e3 - json.loads(line[5:])["ts"])
                answers_ms.append(service.metric("reckon_worker_health_check_seconds") * 1e3)
        while service.is_busy():
            time.sleep(0.5)
        service.expect_completed(SLOTS)
    figures = [
        ("From an event to a client of the server", max(delays_ms), 1000),
        ("Answer to a health check", max(answers_ms), 5000),
    ]
    rows = [
        [name, number(ms), f"under {limit:,}", verdict(ms < limit)] for name, ms, limit in figures
    ]
    table(f"A worker with {SLOTS} jobs that spin", ["Figure", "Slowest, ms", "Target", ""], rows)


def server() -> None:
    requests()
    jobs()
    worker()
