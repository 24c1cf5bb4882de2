"""Runs the parts that were asked for, and prints their tables as Markdown."""

import argparse
import os
import platform
from pathlib import Path

from .chart import chart
from .context import context
from .drive import temp_home
from .growth import growth
from .isolation import isolate
from .race import race
from .repository import repository
from .search import search
from .server import server
from .start import start
from .tree import fill_repository

PARTS = ["race", "search", "start", "repository", "growth", "context", "server"]


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next(
        (line.partition(": ")[2] for line in lines if line.startswith("model name")),
        platform.machine(),
    )
    gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    kernel = platform.release().partition("-")[0]
    return f"{len(os.sched_getaffinity(0))} cores of {cpu}, {gib:.0f} GiB, Linux {kernel}"


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="scripts/bench", description="Measures reckon beside its peers."
    )
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; by default all"
    )
    parser.add_argument(
        "--rounds", type=int, default=3, help="races for each agent, of which the median counts"
    )
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the race as an SVG")
    parser.add_argument("--needs", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    parts = args.parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part named {unknown.pop()}; choose among {', '.join(PARTS)}")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if args.chart and not (
        "race" in parts and args.chart.parent.is_dir() and not args.chart.is_dir()
    ):
        parser.error("--chart needs the part `race`, and a file in a folder that exists")
    if args.needs:
        print("needs", *parts)
        return

    isolate()
    print(f"On {machine()}. {os.environ['BENCH_VERSIONS']}.\n", flush=True)
    if "race" in parts:
        results = race(args.rounds)
        if args.chart:
            args.chart.write_text(chart(results))
    if {"search", "start", "repository"} & set(parts):
        with temp_home() as home:
            files = fill_repository(home / "work")
            if "search" in parts:
                search(home, files)
            if "start" in parts:
                start(home, files)
            if "repository" in parts:
                repository(home, files)
    if "growth" in parts:
        growth()
    if "context" in parts:
        context()
    if "server" in parts:
        server()


main()
