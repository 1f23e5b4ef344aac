"""Trigger libraries' lazy initialization. A launcher imports this module, so that no stage repeats it."""

import encodings.idna  # noqa: F401 (the first connection imports it)

from pydantic import TypeAdapter

from terrarium.contract import EngineConfig
from terrarium.toolkit.agent.tools import describe_tool
from terrarium.toolkit.agent.workspace import Workspace

# Pydantic imports many submodules and searches for plug-ins when it builds its first validator.
TypeAdapter(EngineConfig)
for tool in Workspace.__new__(Workspace).tools:  # Their schemas are cached by signature.
    describe_tool(tool)
