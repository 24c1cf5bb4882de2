"""How each agent is started, pointed at the model server, and told to run a shell command."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from .wires import Call, Json


@dataclass(frozen=True)
class Agent:
    """In argv, env and files, $URL, $HOME and the BENCH_* variables are filled in."""

    argv: list[str]
    shell_tool: str
    shell_args: Callable[[str], Json]
    env: dict[str, str] = field(default_factory=dict)
    # By their path under HOME.
    files: dict[str, str] = field(default_factory=dict)

    def shell(self, command: str) -> Call:
        return Call(self.shell_tool, self.shell_args(command))

    def with_flags(self, *flags: str) -> "Agent":
        return replace(self, argv=[*self.argv, *flags])


# Naming the sandbox makes reckon refuse to start where it cannot be enforced.
RECKON = Agent(
    argv=[
        "$BENCH_RECKON",
        "run",
        "-",
        "--json",
        "--sandbox",
        "workspace",
        "--max-iterations",
        "100000",
    ],
    env={"ANTHROPIC_BASE_URL": "$URL", "ANTHROPIC_API_KEY": "dummy"},
    shell_tool="Bash",
    shell_args=lambda c: {"command": c},
)
CLAUDE = Agent(
    argv=[
        "$BENCH_CLAUDE",
        "-p",
        "--verbose",
        "--output-format",
        "stream-json",
        "--model",
        "sonnet",
        "--dangerously-skip-permissions",
    ],
    env={
        "ANTHROPIC_BASE_URL": "$URL",
        "ANTHROPIC_API_KEY": "dummy",
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_TELEMETRY": "1",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    },
    shell_tool="Bash",
    shell_args=lambda c: {"command": c},
)
CLAUDE_WITH_SIX_TOOLS = CLAUDE.with_flags("--tools", "Read,Write,Edit,Glob,Grep,Bash")
PEERS = {
    "Claude Code": CLAUDE,
    "Claude Code --bare": CLAUDE.with_flags("--bare"),
    "Codex": Agent(
        argv=[
            "$BENCH_CODEX",
            "exec",
            "--json",
            "--skip-git-repo-check",
            "--dangerously-bypass-approvals-and-sandbox",
        ],
        env={"MOCK_KEY": "dummy"},
        files={
            ".codex/config.toml": """
model = "gpt-5.5"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = { plugins = false, apps = false, api_key_model_discovery = false }
[model_providers.mock]
name = "mock"
base_url = "$URL/v1"
env_key = "MOCK_KEY"
wire_api = "responses"
"""
        },
        shell_tool="exec_command",
        shell_args=lambda c: {"cmd": c},
    ),
    "opencode": Agent(
        argv=[
            "$BENCH_OPENCODE",
            "run",
            "--format",
            "json",
            "--auto",
            "--pure",
            "--title",
            "race",
            "--model",
            "anthropic/claude-sonnet-4-5",
        ],
        env={
            "ANTHROPIC_API_KEY": "dummy",
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
            "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
            "npm_config_offline": "true",
            "OPENCODE_CONFIG_CONTENT": json.dumps(
                {
                    "share": "disabled",
                    "provider": {"anthropic": {"options": {"baseURL": "$URL/v1"}}},
                }
            ),
        },
        shell_tool="bash",
        shell_args=lambda c: {"command": c, "description": "run"},
    ),
    "pi": Agent(
        argv=[
            "$BENCH_NODE",
            "$BENCH_PI",
            "-p",
            "--mode",
            "json",
            "--model",
            "anthropic/claude-sonnet-4-5",
        ],
        env={"ANTHROPIC_API_KEY": "dummy", "PI_OFFLINE": "1", "PI_TELEMETRY": "0"},
        files={".pi/agent/models.json": '{"providers": {"anthropic": {"baseUrl": "$URL"}}}'},
        shell_tool="bash",
        shell_args=lambda c: {"command": c},
    ),
}
