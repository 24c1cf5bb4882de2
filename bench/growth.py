"""How reckon's costs follow the length of a run and the size of what it handles."""

from statistics import median

from .agents import RECKON
from .drive import MARKER, Measured, Step, cat_steps, drive, temp_home
from .report import number, progress, table, verdict
from .wires import Call

MAX_ADDED_MIB = 10
NOISE = 1.25
LINE = b"one of very many lines, each of which is sixty-four bytes long.\n"


def stages(name: str, run: Measured, steps: list[int]) -> list[list[str]]:
    """A row for each stage, with its growth since the first."""

    def figures(step: int) -> tuple[float, float, float]:
        return (
            run.request_bytes[step] / 1000,
            median(run.step_ms[step - steps[0] // 2 : step]),
            run.high_water_mib[step],
        )

    def cells(step: int) -> list[str]:
        pairs = zip(figures(step), figures(steps[0]), strict=True)
        return [
            number(now) if step == steps[0] else f"{number(now)} ({now / first:.1f}x)"
            for now, first in pairs
        ]

    def judged(step: int) -> str:
        size, *costs = (
            now / first for now, first in zip(figures(step), figures(steps[0]), strict=True)
        )
        # Where clearing keeps the request from growing, the costs may still vary by a quarter.
        return "" if step == steps[0] else verdict(max(costs) <= max(size, NOISE))

    return [[f"{name}, step {step:,}", *cells(step), judged(step)] for step in steps]


def growth() -> None:
    progress("long runs")
    with temp_home() as home:
        many = drive(RECKON, cat_steps(RECKON, 2000), home)
        (home / "work/page.txt").write_bytes(MARKER.encode() + LINE * 155)
        heavy = drive(RECKON, cat_steps(RECKON, 100, "page.txt"), home)
    rows = stages("Short outputs", many, [200, 1000, 2000]) + stages(
        "10 KB outputs", heavy, [10, 50, 100]
    )
    table(
        "Long runs",
        [
            "Run",
            "Request, KB",
            "One step, ms",
            "Peak memory of reckon, MiB",
            "No faster than the request",
        ],
        rows,
    )

    progress("huge outputs and files")
    with temp_home() as home:
        with (home / "work/huge.txt").open("wb") as huge:
            for _ in range(2000):
                huge.write(LINE * (10**6 // len(LINE)))
            huge.write(MARKER.encode())
        last_line = 2 * 10**9 // len(LINE) + 1
        cases = {
            "A command prints 500 MB": Step(
                RECKON.shell("head -c 500000000 huge.txt"), "500000000 bytes"
            ),
            "Read the start of a 2 GB file": Step(
                Call("Read", {"file_path": "huge.txt"}), "sixty-four"
            ),
            "Read its last line": Step(
                Call("Read", {"file_path": "huge.txt", "offset": last_line}), MARKER
            ),
        }
        rows = []
        for name, step in cases.items():
            run = drive(RECKON, [*cat_steps(RECKON, 1), step], home)
            added = run.high_water_mib[2] - run.high_water_mib[1]
            rows.append(
                [
                    name,
                    number(run.step_ms[1]),
                    number(added),
                    f"under {MAX_ADDED_MIB}",
                    verdict(added < MAX_ADDED_MIB),
                ]
            )
    table("Huge outputs and files", ["Step", "Time, ms", "Added memory, MiB", "Target", ""], rows)
