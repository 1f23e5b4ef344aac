"""The command and environment of each coding agent. docs/third-party.md lists the changed defaults."""

import json

from terrarium.limits import COMMAND_SECONDS
from terrarium.toolkit.agent.coding.session import URL, CodingAgent

TIMEOUT_MS = 24 * 3600 * 1000
"""Effectively infinite, since the gateway handles timeouts and retries."""


class ClaudeCode(CodingAgent):
    speaks = "messages"
    package, version = "claude-agent-sdk", "0.2.207"
    binaries = ("claude_agent_sdk/_bundled/claude",)

    def build_command(self, model: str, *, resume: bool) -> list[str]:
        options = [f"--model={model}", "--permission-mode=bypassPermissions", "--tools=Bash,Read,Write,Edit"]
        return ["claude", "--print", *options, *(["--continue"] if resume else [])]

    def build_environment(self, model: str) -> dict[str, str]:
        return {
            "ANTHROPIC_BASE_URL": URL,
            "ANTHROPIC_AUTH_TOKEN": "none",
            "API_TIMEOUT_MS": str(TIMEOUT_MS),
            "BASH_MAX_TIMEOUT_MS": str(COMMAND_SECONDS * 1000),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS": "1",
            "CLAUDE_CODE_ATTRIBUTION_HEADER": "0",  # It changes with each prompt, which defeats the cache.
            "CLAUDE_CODE_MAX_RETRIES": "0",
        }


class Codex(CodingAgent):
    speaks = "responses"
    package, version = "openai-codex-cli-bin", "0.173.0"
    binaries = tuple(
        f"codex_cli_bin/{name}" for name in ("bin/codex", "bin/codex-code-mode-host", "codex-path/rg")
    )

    def build_command(self, model: str, *, resume: bool) -> list[str]:
        provider = {"name": "gateway", "base_url": f"{URL}/v1", "stream_idle_timeout_ms": TIMEOUT_MS}
        provider |= {"request_max_retries": 0, "stream_max_retries": 0}
        settings = {f"model_providers.gateway.{name}": value for name, value in provider.items()} | {
            "model": model,
            "model_provider": "gateway",
            "model_context_window": self.workspace.task.context_tokens,
            "web_search": "disabled",
            "allow_login_shell": False,  # It would drop our tools from the PATH.
            "analytics.enabled": False,
            "features.multi_agent": False,
            "features.plugins": False,
        }
        return [
            *("codex", "exec", *(["resume", "--last"] if resume else [])),
            *("--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"),
            *(f"--config={name}={json.dumps(value)}" for name, value in settings.items()),
            "-",
        ]
