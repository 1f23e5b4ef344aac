"""Console output for a Jupyter notebook, whose cells cannot be redrawn with terminal escape codes."""

import html
import sys
from typing import Any

from rich.console import Console, RenderableType


def is_in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return bool(ipython and hasattr(ipython.get_ipython(), "kernel"))


def open_console(*, quiet: bool) -> Console:
    """Return a console. In a notebook it prints plain text, as Rich would make each line an output block."""
    terminal = False if is_in_notebook() else None
    return Console(highlight=False, quiet=quiet, force_jupyter=False, force_terminal=terminal)


class ProgressOutput:
    """A cell output that is updated in place through a display handle, without widgets."""

    def __init__(self) -> None:
        self._handle: Any = None
        self._displayed_text = ""

    def show(self, fraction_done: float, *parts: RenderableType) -> None:
        console = Console(force_jupyter=False, color_system=None, width=110)
        with console.capture() as captured:
            console.print(*parts, sep="\n")
        text = captured.get()
        if text == self._displayed_text:
            return
        self._displayed_text = text
        bar = f'<progress value="{fraction_done:.3f}" style="width: 30em"></progress>'
        content = {"text/plain": text, "text/html": f"{bar}<pre>{html.escape(text)}</pre>"}
        if self._handle:
            self._handle.update(content, raw=True)
        else:
            self._handle = sys.modules["IPython.display"].display(content, raw=True, display_id=True)

    def clear(self) -> None:
        if self._handle:
            self._handle.update({"text/plain": ""}, raw=True)
