"""One or more sweeps as tables, figures and a verdict."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from terrarium._util.formatting import SMALL_MODEL_NOTICE
from terrarium.errors import UsageError
from terrarium.report.analysis.analysis import Analysis
from terrarium.report.data.sources import Paths, read_sources
from terrarium.report.render import files
from terrarium.report.render.sheet import Sheet, escape_markdown
from terrarium.report.render.tables import SHEET_FORMATTERS

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from rich.console import Console

    from terrarium.report.render.figures.chart import Chart


def load(
    *sources: str | PathLike[str],
    optimizers: Sequence[str] | None = None,
    tasks: Sequence[str] | None = None,
    accept_changes: bool = False,
    budget: Mapping[str, Any] | None = None,
    references: Paths | None = None,
) -> Study:
    """Read the results of one or more sweeps, and return them as one `Study`.

    Args:
        *sources: Output directories of sweeps (or their `ledger.sqlite` files), or CSV files with the columns
            `task,optimizer,seed,score`. The two kinds cannot be mixed. A run that several sweeps finished is
            taken from the first.
        optimizers: The optimizers to include. By default, all that were not superseded by a rerun.
        tasks: The tasks to include. By default, all.
        accept_changes: Whether to merge sweeps whose task or engine versions differ, with a note.
        budget: For CSV files of curves, the spend at which to rank them, such as `{"usd": 2}`.
        references: CSV files of published scores, to show beside the optimizers.

    Raises:
        UsageError: A source or name does not exist, a CSV is invalid, or the sweeps are not comparable.
            `load_side_by_side` reads sweeps with different models or budgets.
    """
    paths = [Path(source).expanduser() for source in sources]
    return Study(read_sources(paths, optimizers, tasks, accept_changes, budget, references))


class Study(Analysis):
    """A snapshot of the results, to inspect, plot and write to files. `terrarium.load` returns one.

    Its pandas tables come from `Analysis`. docs/reports.md lists their columns.
    """

    def __repr__(self) -> str:
        return f"<Study: {self.setup_summary}>"

    def _repr_markdown_(self) -> str:
        caveat = [f"**{SMALL_MODEL_NOTICE}**"] if self.embedded else []
        verdict = [
            f"**{escape_markdown(self.verdict.headline)}**",
            *map(escape_markdown, self.verdict.sentences),
        ]
        notes = "\n".join(f"- {escape_markdown(note)}" for note in self.notes)
        return "\n\n".join([escape_markdown(self.setup_summary), *caveat, *verdict, notes])

    def table(self, name: str, labels: Mapping[str, str] | None = None) -> Sheet:
        """Return the formatted table `name`. `labels` maps optimizer and task names to display text."""
        if name not in SHEET_FORMATTERS:
            raise UsageError(f"table name {name!r} is unknown; choose from {', '.join(SHEET_FORMATTERS)}")
        return SHEET_FORMATTERS[name](self).rename(self.validate_labels(labels))

    def figure(self, name: str, **options: Any) -> Figure | None:
        """Return the matplotlib figure `name`, or None if the study has no data for it.

        Every figure takes `optimizers`, `labels`, `title`, `figsize`, `ax` and `legend`: see docs/reports.md.
        """
        from terrarium.report.render import figures

        return figures.draw_figure(self, name, **options)

    def figures(self) -> Iterator[tuple[str, Chart]]:
        """Yield every figure of the report with its file's name."""
        from terrarium.report.render import figures

        return figures.draw_all(self)

    def write(self, out: str | PathLike[str], *, quick: bool = False) -> None:
        """Write the report to the directory `out`. `quick` skips the figures and answers, which are slow."""
        files.write_report(self, Path(out), quick=quick)

    def show(self, console: Console | None = None) -> None:
        """Print the summary that the `report` command prints."""
        from rich import get_console

        from terrarium.report.render.terminal import print_summary

        print_summary(self, console or get_console())
