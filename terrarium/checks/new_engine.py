"""Create a new engine's file from a template."""

import re
from importlib.resources import files
from pathlib import Path
from string import Template

from terrarium.errors import UsageError
from terrarium.registry import check_name, find_engines


def create_engine(name: str) -> Path:
    """Write a working engine to `engines/NAME.py` in the current directory, and return its path."""
    check_name(name)
    path = Path("engines", f"{name}.py")
    if path.exists():
        raise UsageError(f"{path} already exists")
    engines = find_engines()
    if name in engines.ready or name in engines.unavailable:
        raise UsageError(f"there is already an engine named {name!r}")
    title = "".join(word.capitalize() for word in re.split("[_-]", name))
    template = Template(files(__package__).joinpath("engine.py.in").read_text(encoding="utf-8"))
    try:
        path.parent.mkdir(exist_ok=True)
        path.write_text(template.substitute(name=name, title=f"{title}Search"), encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    return path
