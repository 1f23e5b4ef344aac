"""Third-party coding agents, run in the sandbox in place of our own loop."""

from typing import Literal

from terrarium.toolkit.agent.loop import Agent

AgentName = Literal["builtin", "claude_code", "codex"]


def agent_class(name: AgentName) -> type[Agent]:
    """Return the agent class for `name`. Raise `UsageError` if its package is not installed."""
    if name == "builtin":
        return Agent
    from terrarium.errors import UsageError
    from terrarium.toolkit.adapters.liaison import lacking
    from terrarium.toolkit.agent.coding.programs import ClaudeCode, Codex

    agent_type = ClaudeCode if name == "claude_code" else Codex
    if problem := lacking(agent_type.package, agent_type.version):
        raise UsageError(f"agent={name}: {problem}; install the extra {name.replace('_', '-')}")
    return agent_type
