"""Python functions as the model's tools."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from terrarium.errors import RequestRejected

if TYPE_CHECKING:
    from pydantic import TypeAdapter

Tool = Callable[..., str]
"""The model sees its name, its docstring and its annotated parameters."""


class ToolError(Exception):
    """An invalid tool call. The message becomes the tool's output, and the agent continues."""


def describe_tool(tool: Tool) -> dict[str, Any]:
    parameters = _build_parameter_schema(inspect.signature(tool))
    function = {"name": tool.__name__, "description": inspect.getdoc(tool), "parameters": parameters}
    return {"type": "function", "function": function}


def call_tool(tools: list[Tool], name: str, arguments: str) -> str:
    """Run the tool `name` on the JSON `arguments`. Return its output, or an error message."""
    from pydantic import ValidationError

    tools_by_name = {tool.__name__: tool for tool in tools}
    if name not in tools_by_name:
        return f"Error: there is no tool {name!r}. The tools are {', '.join(tools_by_name)}."
    try:
        validated_arguments = _build_argument_validator(inspect.signature(tools_by_name[name])).validate_json(
            arguments or "{}"
        )
    except ValidationError as error:
        causes = (" ".join([*map(str, detail["loc"]), detail["msg"]]) for detail in error.errors())
        return f"Error in the arguments: {'; '.join(causes)}"
    try:
        return tools_by_name[name](**dict(validated_arguments))
    except (ToolError, RequestRejected) as error:
        return f"Error: {error}"


@cache
def _build_argument_validator(signature: inspect.Signature) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter, create_model

    fields: dict[str, Any] = {
        name: (parameter.annotation, ... if parameter.default is parameter.empty else parameter.default)
        for name, parameter in signature.parameters.items()
    }
    return TypeAdapter(create_model("Arguments", __config__={"extra": "forbid"}, **fields))


@cache
def _build_parameter_schema(signature: inspect.Signature) -> dict[str, Any]:
    """Return only the JSON Schema keywords that every provider takes."""
    schema = _build_argument_validator(signature).json_schema()
    properties = {
        name: {key: field[key] for key in ("type", "items") if key in field}
        for name, field in schema["properties"].items()
    }
    return {"type": "object", "properties": properties, "required": schema.get("required", [])}
