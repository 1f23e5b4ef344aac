"""A leaderboard's static site: the ranking, a page for each submission, and the full report."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from terrarium._util.formatting import format_number, format_spend
from terrarium.errors import UsageError
from terrarium.report.data.leaderboard import build_leaderboard_records
from terrarium.report.render import page
from terrarium.report.render.directory import ReportDirectory
from terrarium.report.render.sheet import Sheet
from terrarium.report.render.tables import get_main_columns
from terrarium.report.study import Study
from terrarium.submissions.entry import Entry
from terrarium.submissions.leaderboard import Leaderboard
from terrarium.submissions.schema import Verification

LEVELS = {
    "charges": "charges only",
    "scores": "scores and charges",
    "ledger": "scores, charges and ledger",
    "replay": "replayed",
}
FIGURES = {
    "leaderboard": "Each optimizer's mean and interval",
    "plateau": "The leading optimizers' best score against their spend",
}
MAX_CURVES = 8
MAX_SOURCE_BYTES = 200_000


class Site:
    """The site of `leaderboard`. `verifications` are results of `verify`, which no submission can supply."""

    def __init__(self, leaderboard: Leaderboard, verifications: Mapping[str, Verification]) -> None:
        self.leaderboard = leaderboard
        self.verifications = {
            id: verifications[id]
            for id, entry in leaderboard.entries.items()
            if id in verifications and verifications[id].digest == entry.compute_digest()
        }
        self.failed = [id for id, result in self.verifications.items() if result.problems]
        self.study = Study(build_leaderboard_records(leaderboard, self.failed))

    def write(self, out: Path, *, quick: bool = False) -> None:
        """Write `index.html`, `submissions/ID.html` and `report/` in `out`."""
        self.study.write(out / "report", quick=True)  # A figure for each task would take minutes.
        directory, entries = ReportDirectory(out), self.leaderboard.entries
        challenges = {id: self._describe_challenge(id) for id in entries if entries[id].submission.challenge}
        for id, entry in entries.items():
            html = page.render_template(
                "submission.html", **self._describe_entry(id, entry, challenges.get(id))
            )
            directory.write(f"submissions/{id}.html", html)
        ids = {label: id for id, label in self.leaderboard.labels.items()}
        ranked_ids = [ids[label] for label in self.study.leaderboard["optimizer"]]
        sheet = self.study.table("leaderboard").only([*get_main_columns(self.study), "Budget used"])
        rows = [
            {
                "id": id,
                "cells": cells,
                "author": entries[id].submission.author,
                "status": self._get_status(id),
            }
            for id, cells in zip(ranked_ids, sheet.rows, strict=True)
        ]
        index = page.render_template(
            "site.html",
            study=self.study,
            header=sheet.header,
            rows=rows,
            failed={id: self.leaderboard.labels[id] for id in self.failed},
            challenges=challenges,
            figures={} if quick else self._write_figures(directory),
            conditions=self._describe_conditions(),
        )
        directory.write("index.html", index)
        directory.close()

    def _write_figures(self, directory: ReportDirectory) -> dict[str, str]:
        """Write those of `FIGURES` that have data, and return their descriptions by name."""
        from terrarium.report.render.figures.chart import Chart  # Deferred: it imports matplotlib.

        options = {"plateau": {"optimizers": self.study.contenders[:MAX_CURVES]}}
        descriptions = {}
        for name, description in FIGURES.items():
            if isinstance(chart := self.study.figure(name, **options.get(name, {})), Chart):
                directory.write(f"figures/{name}.svg", chart.render("svg"))
                descriptions[name] = description
        return descriptions

    def _get_status(self, id: str) -> str:
        result = self.verifications.get(id)
        if not result:
            return "not verified"
        return "failed" if result.problems else LEVELS[result.level]

    def _describe_challenge(self, id: str) -> str:
        if id in self.failed:
            return f"{self.leaderboard.labels[id]} failed verification, so its challenge does not count."
        try:
            return self.leaderboard.describe_challenge(self.leaderboard.entries[id])
        except UsageError as error:
            return f"The challenge of {self.leaderboard.labels[id]} is invalid: {error}."

    def _describe_conditions(self) -> Sheet:
        tasks = self.leaderboard.conditions.tasks
        return Sheet.from_columns(
            {
                "Task": tasks,
                "Version": [str(task.versions.get("version"))[:12] for task in tasks.values()],
                "0 points": [format_number(task.low, ".6g") for task in tasks.values()],
                "100 points": [format_number(task.high, ".6g") for task in tasks.values()],
                "Noisy": ["no" if task.deterministic else "yes" for task in tasks.values()],
            }
        )

    def _describe_entry(self, id: str, entry: Entry, challenge: str | None) -> dict[str, Any]:
        label = self.leaderboard.labels[id]
        columns = {
            "Task": [run.task for run in entry.runs],
            "Seed": [str(run.seed) for run in entry.runs],
            "Start": [format_number(run.start_score, ".6g") for run in entry.runs],
            "Score": [format_number(run.score, ".6g") for run in entry.runs],
            "Dollars": [format_spend("usd", run.usd) for run in entry.runs],
            "Tokens": [format_spend("tokens", run.tokens) for run in entry.runs],
            "Evaluations": [format_spend("evals", run.evals) for run in entry.runs],
            "Ended": [run.stop_reason or run.status for run in entry.runs],
        }
        means = self.study.leaderboard.set_index("optimizer")["mean"]
        return {
            "label": label,
            "submission": entry.submission,
            "mean": None if pd.isna(mean := means.get(label)) else format_number(mean),
            "expected_run_count": self.leaderboard.conditions.run_count,
            "run_count": len(entry.runs),
            "status": self._get_status(id),
            "verification": self.verifications.get(id),
            "challenge": challenge,
            "runs": Sheet.from_columns(dict(columns)),
            "definition": json.dumps(entry.submission.definition, indent=2, ensure_ascii=False),
            "sources": {
                f"{engine}/{name}": content[:MAX_SOURCE_BYTES].decode(errors="replace")
                for engine in entry.submission.engines
                for name, content in entry.get_source_files(engine).items()
            },
        }
