#!/usr/bin/env python3
"""Prints the licences of the crates in a released binary, which ask to be passed on with it.

Each argument is one more licence file, of something in the binary that is no crate.
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parent.parent
TARGETS = [
    f"{cpu}-{system}"
    for cpu in ("x86_64", "aarch64")
    for system in ("unknown-linux-musl", "apple-darwin")
]
LICENCE_NAME = re.compile(r"(licen[cs]e|copying|copyright|notice)", re.IGNORECASE)


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], cwd=ROOT, text=True)


def licence_files(crate: Path) -> list[Path]:
    """Those in subfolders too, where a crate keeps the C library that it builds."""
    files = [path for path in crate.rglob("*") if LICENCE_NAME.match(path.name) and path.is_file()]
    return sorted(file for file in files if file.suffix not in {".rs", ".c", ".h", ".py"})


def main() -> None:
    targets = [f"--target={target}" for target in TARGETS]
    tree = cargo("tree", "--edges=normal,no-proc-macro", "--prefix=none", *targets)
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    platforms = [f"--filter-platform={target}" for target in TARGETS]
    packages = json.loads(cargo("metadata", "--format-version=1", *platforms))["packages"]

    print(
        "reckon contains the following software. The texts of the licences come after the list.\n"
    )
    print("Rust's standard library: MIT OR Apache-2.0 https://github.com/rust-lang/rust")
    owners_by_text: dict[str, list[str]] = defaultdict(list)
    for package in packages:
        if package["source"] and (package["name"], f"v{package['version']}") in linked:
            name = f"{package['name']} {package['version']}"
            print(f"{name}: {package['license']}", package["repository"] or "")
            for file in licence_files(Path(package["manifest_path"]).parent):
                owners_by_text[file.read_text("utf-8", "replace").strip()].append(name)
    for file in map(Path, sys.argv[1:]):
        print(file.parent.name)
        owners_by_text[file.read_text("utf-8").strip()].append(file.parent.name)
    for text, owners in owners_by_text.items():
        print("", "=" * 80, ", ".join(dict.fromkeys(owners)), "=" * 80, text, sep="\n")


if __name__ == "__main__":
    main()
