"""Render the Jinja templates of prompts and of new tasks."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

TEMPLATES = Path(__file__).parent / "templates"


@cache
def _get_environment() -> Environment:
    return Environment(loader=FileSystemLoader(TEMPLATES), undefined=StrictUndefined)


def render_template(template: str, **values: Any) -> str:
    return _get_environment().get_template(f"{template}.jinja").render(values).strip()
