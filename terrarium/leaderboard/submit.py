"""Run one optimizer under a leaderboard's conditions, and add its submission."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from terrarium.config.load import load_config
from terrarium.config.schema import Config
from terrarium.errors import UsageError
from terrarium.leaderboard import frozen_plan
from terrarium.leaderboard.challenge import design_challenge, list_rivals
from terrarium.leaderboard.engine_sources import describe_source
from terrarium.leaderboard.export import export_entry
from terrarium.leaderboard.publish import add_entries, hash_ledger, translate_write_errors
from terrarium.leaderboard.rescoring import find_drift
from terrarium.ledger import export
from terrarium.ledger.conditions import Key
from terrarium.ledger.file import has_ledger, open_for_reading
from terrarium.registry import find_engines
from terrarium.runner.planning.challenger import describe_challenge
from terrarium.runner.planning.output_directory import check_writable
from terrarium.runner.planning.plan import Plan, make_plan
from terrarium.runner.planning.resumption import get_current_conditions
from terrarium.submissions.directory import get_ledger_path
from terrarium.submissions.entry import Entry
from terrarium.submissions.leaderboard import Leaderboard, ScaledScores
from terrarium.submissions.schema import format_submission_id

DEFAULTS = {"sandbox_engines": True, "report": "none"}
"""`verify` replays an engine in the sandbox, so it is run there too. The leaderboard's site is its report."""


@dataclass(frozen=True)
class SubmissionPlan:
    leaderboard: Leaderboard
    plan: Plan
    author: str
    id: str

    @classmethod
    def from_settings(
        cls, leaderboard: Leaderboard, user_layers: Sequence[dict[str, Any]], author: str
    ) -> "SubmissionPlan":
        """Plan the runs. Raise `UsageError` if this machine or `user_layers` differ from the conditions."""
        conditions = leaderboard.conditions
        config = load_config([frozen_plan.build_settings_layer(conditions), DEFAULTS, *user_layers])
        optimizer = _check_settings(config, conditions.seeds)
        check_writable(leaderboard.directory)
        # The default output directory is named after the plan, so planning must read no ledger.
        changes = {"optimizers": [optimizer], "until": None, "challenger": None, "out": Path(os.devnull)}
        plan = make_plan(
            config.model_copy(update=changes), frozen_plan.load_tasks(conditions, config, user_layers)
        )
        settings = conditions.settings.model_dump(mode="json")
        plan = replace(plan, models=plan.models.with_frozen_prices(settings))
        frozen_settings = {Key("settings", name): value for name, value in settings.items()}
        frozen_plan.check_equal_conditions(frozen_settings, get_current_conditions(plan))
        frozen_plan.check_versions(conditions, plan)
        for leaf in plan.optimizers[optimizer].node.iter_leaves():
            describe_source(plan.engines[leaf.engine], {}, [])  # Refuse an unusable source before any spend.

        id = format_submission_id(optimizer, author, plan.describe_optimizer(optimizer))
        output_directory = config.out or Path("sweeps", f"{id}_{conditions.digest[:8]}")
        submission_plan = cls(leaderboard, replace(plan, output_directory=output_directory), author, id)
        return submission_plan._add_challenge(config) if config.challenger else submission_plan

    @property
    def optimizer(self) -> str:
        return next(iter(self.plan.optimizers))

    @property
    def existing_entry(self) -> Entry | None:
        return self.leaderboard.entries.get(self.id)

    def is_submitted(self) -> bool:
        """Return whether nothing is left to add. Raise `UsageError` if new runs would replace stored ones."""
        entry = self.existing_entry
        if not entry:
            return False
        if self.leaderboard.is_complete(entry) or self.plan.design:
            return True
        if not has_ledger(self.plan.output_directory):
            raise UsageError(
                f"{self.id} already has some runs on the leaderboard, which may not be replaced; "
                "to complete it, set out= to the directory of its sweep"
            )
        return False

    def _add_challenge(self, config: Config) -> "SubmissionPlan":
        leaderboard, plan = self.leaderboard, self.plan
        earlier_entries = [
            entry
            for id, entry in leaderboard.entries.items()
            if entry.submission.author == self.author and id != self.id
        ]
        rivals = list_rivals(leaderboard, self.optimizer, self.author)
        design = design_challenge(
            leaderboard.conditions,
            self.optimizer,
            plan.describe_optimizer(self.optimizer),
            rivals,
            earlier_entries,
            config.block,
            config.developed_on,
        )
        plan.notes.extend(describe_challenge(design, config))
        stored_scores: ScaledScores = {}
        for id in rivals:
            stored_scores |= leaderboard.scale_scores(leaderboard.entries[id], id)
        challenge_config = plan.config.model_copy(update={"until": "decided", "challenger": self.optimizer})
        changes = {"design": design, "seeds": design.seed_range, "stored_scores": stored_scores}
        return replace(self, plan=replace(plan, config=challenge_config, **changes))  # type: ignore[arg-type]

    def check_drift(self) -> None:
        """Raise `UsageError` if a stored answer scores differently on this machine."""
        if drift := find_drift(self.plan, self.leaderboard):
            raise UsageError(
                f"this machine does not reproduce the leaderboard: {drift}. Data, a package or a compiler "
                "differs, or `terrarium verify` will show that the submission is wrong"
            )

    def add_submission(self, *, includes_ledger: bool) -> Entry:
        """Write the finished runs to the leaderboard."""
        plan, leaderboard, previous = self.plan, self.leaderboard, self.existing_entry
        fields: dict[str, object] = {"author": self.author, "ledger": hash_ledger(plan.output_directory)}
        if plan.design:
            fields["challenge"] = plan.design.to_dict()
        if previous:
            fields |= previous.submission.model_dump(include={"submitted", "challenge"})
        engines = find_engines(plan.config.plugins)
        with open_for_reading(plan.output_directory) as db:
            row = next(row for row in export.read_optimizer_rows(db, "") if row["name"] == self.optimizer)
            entry = export_entry(db, row, "", leaderboard.conditions, engines, **fields)
        if previous and not all(run in entry.runs for run in previous.runs):
            raise UsageError(
                f"{plan.output_directory} is not the sweep of {self.id}, whose runs must be kept"
            )
        with translate_write_errors(leaderboard.directory):
            add_entries(leaderboard.directory, [entry], plan.output_directory if includes_ledger else None)
            others = [other for id, other in leaderboard.entries.items() if id != self.id]
            used_ledgers = {other.submission.ledger for other in [*others, entry]}
            if previous and previous.submission.ledger not in used_ledgers:
                get_ledger_path(leaderboard.directory, previous.submission.ledger).unlink(missing_ok=True)
        return entry


def _check_settings(config: Config, seeds: int) -> str:
    """Return the one optimizer to submit."""
    names = list(dict.fromkeys([*(config.optimizers or ()), *filter(None, [config.challenger])]))
    if len(names) != 1:
        raise UsageError(f"submit takes one optimizer, as optimizers=[NAME]; got {names or 'none'}")
    if config.seeds != seeds:
        raise UsageError(f"seeds={config.seeds} is invalid: the leaderboard has {seeds}")
    if config.until and not config.challenger:
        raise UsageError(f"until=decided needs challenger={names[0]} here")
    for key in ("continuations", "accept_changes"):
        if getattr(config, key):
            raise UsageError(f"submit does not take {key}=true: it runs only the leaderboard's conditions")
    return names[0]
