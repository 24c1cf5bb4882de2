"""Puts reckon into a task's container, runs it there, and reports what it did."""

import json
import shlex
import shutil
import tempfile
from pathlib import Path
from typing import Any, override

from harbor.agents.agent_auth_resolution import ModelConnectionSpec
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent
from harbor.agents.options import InstalledAgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from harbor.models.trajectories import Trajectory
from pydantic import Field, field_validator

PROGRAM = "/installed-agent/reckon"
KEEP_RUNNING = "/installed-agent/keep-running"
TASK = "/installed-agent/task.md"
MCP_CONFIG = "/installed-agent/mcp.json"
# Outside the logs, which Harbor downloads, since it also holds copies of the task's files.
HOME = "/tmp/reckon-home"
LOGS = "/logs/agent"

# By Harbor's names. Any other is reached as `openai-compatible`, at the address that Harbor knows.
PROVIDERS = {
    "anthropic": "anthropic",
    "openai": "openai",
    "gemini": "google",
    "openrouter": "openrouter",
    "ollama": "ollama",
    "bedrock": "bedrock",
    "azure": "azure",
    "vertex_ai": "vertex",
}
KEY_VARIABLES = {
    "anthropic": "ANTHROPIC_API_KEY",
    "openai": "OPENAI_API_KEY",
    "gemini": "GEMINI_API_KEY",
    "openrouter": "OPENROUTER_API_KEY",
    "azure": "AZURE_OPENAI_API_KEY",
    # What Harbor takes for its key is the project.
    "vertex_ai": "GOOGLE_CLOUD_PROJECT",
    "default": "RECKON_API_KEY",
}

# A flag of the same name from the user replaces one of these.
DEFAULT_FLAGS = [
    # The container is the sandbox.
    "--sandbox=off",
    "--verify=auto",
    # Harbor enforces each task's own time limit.
    "--timeout=24h",
    "--max-iterations=10000",
    (
        "--append-system-prompt=Every process that you start ends with the run. If the task needs "
        f"one to stay up afterwards, start it with: {KEEP_RUNNING} PROGRAM [ARGUMENT...]"
    ),
]


class ReckonOptions(InstalledAgentOptions):
    binary: str = Field(
        default="reckon",
        validate_default=True,
        description="The static Linux binary to upload. By default, the one on PATH.",
    )
    flags: str = Field(default="", description="More flags of `reckon run`, as in a shell.")

    @field_validator("binary")
    @classmethod
    def locate(cls, binary: str) -> str:
        if found := shutil.which(str(Path(binary).expanduser().absolute())) or shutil.which(binary):
            return found
        raise ValueError(f"{binary} is no program; install reckon, or pass --ak binary=FILE")


class Reckon(BaseInstalledAgent):
    capabilities = AgentCapabilities(
        atif=True, base_url=True, reasoning_effort=True, mcp_servers=True, mcp_http_headers=True
    )
    MODEL_CONNECTION = ModelConnectionSpec(
        api_key_destination_names=KEY_VARIABLES,
        base_url_destination_names={"azure": "AZURE_OPENAI_ENDPOINT", "default": "RECKON_BASE_URL"},
    )
    options_model = ReckonOptions
    options: ReckonOptions

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if "/" not in (self.model_name or ""):
            raise ValueError("name the model as PROVIDER/MODEL, such as -m openai/gpt-5.5")
        for server in self.mcp_servers:
            if server.transport == "sse":
                raise ValueError(f"the MCP server {server.name} uses SSE, which reckon lacks")

    @staticmethod
    @override
    def name() -> str:
        return "reckon"

    @override
    def get_version_command(self) -> str:
        return f"{PROGRAM} --version"

    @override
    def parse_version(self, stdout: str) -> str:
        return stdout.split()[-1]

    @override
    async def install(self, environment: BaseEnvironment) -> None:
        await self.ensure_system_dependencies(environment, ("bash", "git", "ca_certificates"))
        await environment.upload_file(Path(self.options.binary).resolve(), PROGRAM)
        await environment.upload_file(Path(__file__).with_name("keep-running"), KEEP_RUNNING)
        await self.exec_as_root(
            environment, f"chmod 755 {PROGRAM} {KEEP_RUNNING} && {PROGRAM} --version"
        )

    @override
    async def run(
        self, instruction: str, environment: BaseEnvironment, context: AgentContext
    ) -> None:
        await self.upload(environment, TASK, self.render_instruction(instruction))
        if self.mcp_servers:
            await self.upload(environment, MCP_CONFIG, self.mcp_config())
        env = {**self.model_connection.env, **self.mcp_header_env.env}
        # reckon withholds from commands what looks secret, but the image's variables are the task's.
        names = (await self.exec_as_agent(environment, "bash -c 'compgen -e'")).stdout.split()
        flags = self.flags([name for name in names if name not in env | self.extra_env])
        # A limit that is reached (3) and checks that fail (4) are results, which the task's tests
        # then score. Harbor takes any code but 0 for a crash.
        run = (
            f"mkdir -p {HOME}; {PROGRAM} run - {shlex.join(flags)} <{TASK} "
            f">{LOGS}/reckon.txt 2>&1 & echo $! >{HOME}/pid; wait $!; code=$?; rm {HOME}/pid; "
            f"case $code in 0|3|4|124) ;; *) tail -n 20 {LOGS}/reckon.txt; exit $code ;; esac"
        )
        # At Harbor's time limit reckon is still going, and must not work on beside the tests.
        finish = (
            f"if [ -e {HOME}/pid ] && kill $(cat {HOME}/pid); then "
            f"for _ in $(seq 30); do [ -e {HOME}/pid ] && sleep 1; done; fi; "
            f"{KEEP_RUNNING} --stop-launcher; "
            f"{PROGRAM} runs export --last --format atif >{LOGS}/trajectory.json "
            f"|| rm {LOGS}/trajectory.json"
        )
        home = {"RECKON_HOME": HOME}
        await self.exec_as_agent(environment, f"{KEEP_RUNNING} --start-launcher")
        try:
            await self.exec_as_agent(environment, run, env=env | home)
        finally:
            await environment.exec(finish, env=home, timeout_sec=120)

    @override
    def populate_context_post_run(self, context: AgentContext) -> None:
        file = self.logs_dir / "trajectory.json"
        if not file.exists():
            return
        trajectory = Trajectory.model_validate_json(file.read_bytes())
        context.metadata = trajectory.extra
        if totals := trajectory.final_metrics:
            context.n_input_tokens = totals.total_prompt_tokens
            context.n_cache_tokens = totals.total_cached_tokens
            context.n_output_tokens = totals.total_completion_tokens
            context.cost_usd = totals.total_cost_usd

    def flags(self, task_variables: list[str]) -> list[str]:
        given = shlex.split(self.options.flags)
        names = {flag.partition("=")[0] for flag in given}
        defaults = [*DEFAULT_FLAGS, *self.model_flags()]
        flags = [flag for flag in defaults if flag.partition("=")[0] not in names]
        # Tasks write outside their folder.
        flags.append("--add-dir=/")
        flags += [f"--pass-env={name}" for name in task_variables]
        # A real repository has tests that fail for reasons of their own.
        if "--no-evidence" not in names:
            flags.append("--allow-known-failures")
        if self.mcp_servers:
            flags.append(f"--mcp-config={MCP_CONFIG}")
        return [*flags, *given]

    def model_flags(self) -> list[str]:
        provider, _, model = (self.model_name or "").partition("/")
        flags = [f"--provider={PROVIDERS.get(provider, 'openai-compatible')}", f"--model={model}"]
        if provider not in PROVIDERS and (url := self.model_connection.inference_base_url):
            flags.append(f"--base-url={url}")
        if self.options.reasoning_effort:
            flags.append(f"--effort={self.options.reasoning_effort}")
        return flags

    def mcp_config(self) -> str:
        servers: dict[str, object] = {}
        for server in self.mcp_servers:
            variables = self.mcp_header_env.refs.get(server.name, {})
            headers = {header: f"${{{variable}}}" for header, variable in variables.items()}
            if server.transport == "stdio":
                servers[server.name] = {"command": server.command, "args": server.args}
            else:
                servers[server.name] = {"url": server.url, "headers": headers}
        return json.dumps({"mcpServers": servers})

    async def upload(self, environment: BaseEnvironment, path: str, text: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "text")
            file.write_text(text, encoding="utf-8")
            await environment.upload_file(file, path)
        await self.exec_as_root(environment, f"chmod 644 {path}")
