"""Figures of an engine's gain after a handoff of another engine's candidate."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from terrarium._util.formatting import format_count
from terrarium.report.analysis.analysis import Analysis
from terrarium.report.analysis.breakthroughs import FORK_KINDS, build_breakthrough_matrix
from terrarium.report.data.records import RUN_KEY
from terrarium.report.render.figures import lines
from terrarium.report.render.figures.canvas import Canvas, FigureTooSmallError, get_size_inches
from terrarium.report.render.figures.chart import MIN_FONT_SIZE, MUTED_COLOUR, TEXT_COLOUR
from terrarium.report.render.figures.scores import compute_grid_margins, draw_grid

GROUPS = {
    "From a stuck run, with its controls": FORK_KINDS,
    "Inside omni, from the best explorer": ["omni"],
    "Inside other compositions": ["composition"],
}
CONTROLS = {"restart": "control: restart", "stay": "control: stay"}
MAX_FORKS, MAX_COMPACT_FORKS = 9, 4


def draw_breakthrough_matrix(study: Analysis, canvas: Canvas) -> list[Axes]:
    """Draw a grid with a column per receiving engine, and a group of rows per kind of handoff."""
    summary = build_breakthrough_matrix(_select_handoffs(study, canvas), study.records.resource)
    if summary.empty:
        return []
    summary = summary.assign(to=summary["kind"].map(CONTROLS).fillna(summary["to_engine"]))
    anchored = summary["mean_gain"].notna().any()
    caption = "Rows hand over, columns take over. Each cell has "
    caption += "the mean gain on the 0-100 scale, and " if anchored else ""
    caption += "how many handoffs gained anything."
    if summary["kind"].isin(FORK_KINDS).any():
        caption += " A restart starts the same engine again; to stay is the rest of the stuck run."

    columns = sorted(set(summary["to"]), key=lambda name: (name in CONTROLS.values(), name))
    column_labels = [
        name if name in CONTROLS.values() else f"to {canvas.format_label(name)}" for name in columns
    ]
    # If the height is unconstrained, two-line labels leave more width for the numbers.
    wrap_labels = canvas.compact and not (canvas.height or canvas.user_axes)
    row_labels: list[str] = []
    titles: dict[int, str] = {}
    row_indices: dict[tuple[str, str], int] = {}
    for title, kinds in GROUPS.items():
        if engines := sorted(set(summary.loc[summary["kind"].isin(kinds), "from_engine"])):
            titles[len(row_labels)] = title
            row_labels.append("")
            for engine in engines:
                row_indices |= {(kind, engine): len(row_labels) for kind in kinds}
                row_labels.append(("from\n" if wrap_labels else "from ") + canvas.format_label(engine))

    angle, size = 90 if canvas.compact else 35, canvas.font_size
    margins = compute_grid_margins(canvas, row_labels, column_labels, angle, size)
    panel = (0.85 * len(columns), (0.28 if canvas.compact else 0.44) * len(row_labels))
    (axes,) = canvas.create_panels("Who breaks whose plateau", caption, panel, margins, shrink=False)
    intensities = summary["mean_gain"] / max(summary["mean_gain"].max(), 1e-9)
    intensities = intensities if anchored else summary["broke_through"] / summary["handoffs"]
    shades = np.full((len(row_labels), len(columns)), np.nan)
    cell_width, cell_height = np.divide(get_size_inches(axes), (len(columns), len(row_labels)))
    if cell_height < canvas.em:
        raise FigureTooSmallError(
            f"figsize or ax is too small for {len(row_labels)} rows; use more height, or fewer optimizers"
        )
    for cell, shade in zip(summary.to_dict("records"), intensities, strict=True):
        y, x = row_indices[cell["kind"], cell["from_engine"]], columns.index(cell["to"])
        shades[y, x] = shade
        style = {"ha": "center", "va": "center", "color": "white" if shade > 0.58 else TEXT_COLOUR}
        gain, breakthrough_count, handoffs = cell["mean_gain"], cell["broke_through"], cell["handoffs"]
        gains = [f"{gain:+z.1f}", f"{gain:+z.0f}"] if pd.notna(gain) else []
        shares = [f"{breakthrough_count} of {handoffs}", f"{breakthrough_count}/{handoffs}"]
        if cell_height > 2.4 * canvas.em:
            text_lines = [(0.34, gains, size), (0.74, shares, max(size - 1.5, MIN_FONT_SIZE))]
        else:
            text_lines = [(0.55, gains or shares, size - 1)]
        max_width = 0.95 * cell_width
        for y_offset, variants, points in text_lines:
            fitting = [text for text in variants if canvas.measure_text_width([text], points) < max_width]
            if fitting:
                axes.text(x + 0.5, y + y_offset, fitting[0], style, size=points)
    draw_grid(axes, shades, row_labels, column_labels, angle, size, len(row_labels))
    for y, title in titles.items():
        axes.axhspan(y, y + 1, color="white", linewidth=0)
        start = (-72 * margins.left, 0)
        axes.annotate(title, (0, y + 0.62), start, textcoords="offset points", va="center", weight="bold")
    if controls := sum(name in CONTROLS.values() for name in columns):
        axes.axvline(len(columns) - controls, color="white", linewidth=size / 2)
    return [axes]


def draw_forks(study: Analysis, canvas: Canvas, runs: Sequence[tuple[str, str, int]] = ()) -> list[Axes]:
    """Draw a panel for each of `runs`. The default is the first forked runs by seed and name, not by gain."""
    handoffs = _select_handoffs(study, canvas)
    plateaued_runs = handoffs[handoffs["kind"].isin(FORK_KINDS)].drop_duplicates(RUN_KEY)
    if runs:
        selected_runs = pd.DataFrame(runs, columns=RUN_KEY).merge(plateaued_runs, on=RUN_KEY)
    else:
        max_panels = len(canvas.user_axes) or (MAX_COMPACT_FORKS if canvas.compact else MAX_FORKS)
        selected_runs = plateaued_runs.sort_values(["seed", "task", "optimizer"]).head(max_panels)
    if selected_runs.empty:
        return []
    resource = study.records.resource
    points = study.curves.merge(selected_runs[RUN_KEY], on=RUN_KEY)
    engines = sorted(set(points.loc[points["kind"].isin(["continuation", "restart"]), "to_engine"]))
    run_style: dict[str, Any] = {"color": MUTED_COLOUR, "linewidth": 0.44 * canvas.font_size, "alpha": 0.35}
    plateau_style: dict[str, Any] = {
        "marker": "o",
        "ms": canvas.font_size,
        "mfc": "white",
        "mec": TEXT_COLOUR,
        "ls": "",
    }
    legend_entries = lines.build_legend_entries(canvas, study.styles, engines)
    legend_entries += [
        ("the run itself", Line2D([], [], **run_style)),
        ("restart", Line2D([], [], color=MUTED_COLOUR, linestyle=":")),
        ("stuck", Line2D([], [], **plateau_style)),
    ]
    caption = "At the ring the run was stuck, and each engine took over its best candidate. "
    caption += "A dotted line is the restart of the same engine."
    if len(selected_runs) < len(plateaued_runs):
        caption += f" Shown: {len(selected_runs)} of {format_count(len(plateaued_runs), 'stuck run')}"
        caption += "." if runs else ", the first by seed and name."
    all_axes = lines.create_curve_panels(
        canvas, "Forks from a stuck point", caption, legend_entries, len(selected_runs), title_lines=2
    )
    by_run = points.groupby(RUN_KEY)
    for axes, run in zip(all_axes, selected_runs.to_dict("records"), strict=True):
        name = tuple(run[column] for column in RUN_KEY)
        run_points = by_run.get_group(name) if name in by_run.groups else points[:0]
        for (kind, engine), line in run_points[run_points["kind"] != "stay"].groupby(["kind", "to_engine"]):
            style: dict[str, Any] = run_style | {"zorder": 1.5}
            if kind != "run":
                style = lines.get_line_style(canvas, study.styles[str(engine)])
                style |= {"markevery": [-1], "clip_on": False}
                style |= {"linestyle": ":"} if kind == "restart" else {}
            axes.plot(line[resource], line["score"], drawstyle="steps-post", **style)
        axes.plot(run[f"plateau_{resource}"], run["plateau_score"], **plateau_style)
        _zoom_to_plateau(axes, run["plateau_score"], run_points["score"])
        max_length = lines.estimate_title_length(canvas, axes)
        optimizer = canvas.format_label(run["optimizer"], max_length)
        task = canvas.format_label(run["task"], max_length - 7)
        lines.set_panel_title(canvas, axes, f"{optimizer}\n{task}, seed {run['seed']}")
        lines.configure_spend_axis(axes, resource, study.records.get_horizon(resource))
    return all_axes


def _select_handoffs(study: Analysis, canvas: Canvas) -> pd.DataFrame:
    return study.breakthroughs[study.breakthroughs["optimizer"].isin(canvas.optimizers)]


def _zoom_to_plateau(axes: Axes, plateau: float, scores: "pd.Series[float]") -> None:
    """Limit the y-axis to the range near `plateau` if the forks' gain is under a third of the earlier one."""
    gain = scores.max() - plateau
    if 0 < gain < (plateau - scores.min()) / 3:
        axes.set_ylim(plateau - 2 * gain, scores.max() + 0.2 * gain)
