"""What reckon's start does and does not depend on."""

import json
import os
import shutil
import ssl
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from statistics import median

from .agents import RECKON, Agent
from .drive import cat_steps, drive, temp_home
from .report import number, progress, table

REPEATS = 7
PAST_RUNS = 10_000


def row(name: str, agent: Agent, home: Path, tls: ssl.SSLContext | None = None) -> list[str]:
    progress(f"the start: {name}")
    runs = [drive(agent, cat_steps(agent, 1), home, tls=tls) for _ in range(REPEATS)]
    figures = zip(
        *((run.first_request_ms, run.step_ms[0], run.exit_ms) for run in runs), strict=True
    )
    return [name, *(number(median(times)) for times in figures)]


def with_servers(home: Path, delays_s: list[float]) -> Agent:
    script = str(Path(__file__).with_name("slow_mcp_server.py"))
    servers = {
        f"s{index}": {
            "command": sys.executable,
            "args": ["-I", "-S", script, str(delay)],
            "required": True,
        }
        for index, delay in enumerate(delays_s)
    }
    (home / "servers.json").write_text(json.dumps({"mcpServers": servers}))
    return RECKON.with_flags("--mcp-config", "$HOME/servers.json")


def over_https(home: Path) -> tuple[Agent, ssl.SSLContext]:
    """With the system's roots, and the server's certificate as one more."""
    key, certificate = home / "key.pem", home / "certificate.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench"
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    command = [*request.split(), *extensions.split(), "-keyout", str(key), "-out", str(certificate)]
    subprocess.run(command, capture_output=True, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    return replace(
        RECKON,
        env=RECKON.env | {"SSL_CERT_FILE": str(certificate), "SSL_CERT_DIR": "/etc/ssl/certs"},
    ), tls


def start(large_home: Path, files: int) -> None:
    with temp_home() as home:
        rows = [
            row("An empty folder", RECKON, home),
            row(f"A repository of {files:,} files", RECKON, large_home),
        ]
        secure, tls = over_https(home)
        rows.append(row("Over HTTPS", secure, home, tls))
        rows.append(row("One MCP server that takes 1 s", with_servers(home, [1]), home))
        rows.append(
            row(
                "Ten that take 0.1 to 1 s",
                with_servers(home, [tenths / 10 for tenths in range(1, 11)]),
                home,
            )
        )
        earlier = next((home / ".local/state/reckon/runs").iterdir())
        for index in range(PAST_RUNS):
            shutil.copytree(earlier, earlier.with_name(f"{earlier.name}{index}"))
        os.sync()
        rows.append(row(f"{PAST_RUNS:,} past runs", RECKON, home))
    table(
        "Starting and ending",
        ["Setting", "To first request, ms", "First command, ms", "Last reply to exit, ms"],
        rows,
    )
