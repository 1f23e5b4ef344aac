"""The verdict of a fixed-grid sweep: the statistical conclusion and its explanation."""

import math
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from terrarium._util import formatting
from terrarium.report.analysis.comparisons import EXPLORATORY
from terrarium.report.data.grid import Grid
from terrarium.stats import power
from terrarium.stats.design import get_task_unit
from terrarium.stats.sign_flip import ALPHA, MIN_TASKS


@dataclass(frozen=True)
class Verdict:
    """The winner, if any, with a headline and the sentences that explain the result."""

    headline: str
    sentences: tuple[str, ...] = ()
    winner: str | None = None
    """The optimizer that is best on tasks like these, if one is."""
    winner_on_these_tasks: str | None = None
    within_margin: str | None = None
    """The optimizer that `until=decided` has shown to be within `margin` of the best, or the best."""
    exploratory: bool = False
    """Whether the design may have been chosen after scores were seen, which voids the 5% error rate."""

    def __str__(self) -> str:
        return "\n".join([self.headline, *self.sentences])


def mark_exploratory(verdict: Verdict, reason: str, *, claims: bool) -> Verdict:
    """Mark `verdict` as exploratory if `reason` is not empty. The text changes only if `claims` is true."""
    if not (reason and claims):
        return replace(verdict, exploratory=bool(reason))
    warning = (
        f"Exploratory: {reason}, so the chance of a false claim may be well above 5%. "
        "A new sweep with until=decided adds tasks or seeds and keeps to 5%."
    )
    names_optimizer = verdict.winner or verdict.within_margin or " is best on " in verdict.headline
    headline = f"{verdict.headline.removesuffix('.')} (exploratory)." if names_optimizer else verdict.headline
    return replace(verdict, headline=headline, sentences=(warning, *verdict.sentences), exploratory=True)


def build_verdict(grid: Grid, pairs: pd.DataFrame, unfinished: int, exploratory_reason: str = "") -> Verdict:
    """Return the verdict. The leader wins only if its two-sided test against every rival is significant.

    The second tail accounts for selecting the leader from the data. This is an intersection-union test, so
    it needs no further correction for multiple comparisons.
    """
    if not grid.tasks:
        return Verdict("Nothing to rank yet.", ("No task and seed has a finished run of every optimizer.",))
    if len(grid.optimizers) == 1:
        return Verdict(f"Only {grid.optimizers[0]} has results, so there is nothing to compare.")
    leader = pairs["a"].iloc[0]
    rivals = pairs[(pairs["a"] == leader) & pairs["p_value"].notna()]
    if unfinished:
        # Repeated testing of partial results would raise the false-positive rate far above ALPHA.
        unfinished_text = formatting.format_count(unfinished, "run is", "runs are")
        provisional_text = (
            f"So far: {describe_lead(rivals.iloc[0])}. A winner is named only when every run has finished."
        )
        return Verdict(f"No winner yet. Provisional: {unfinished_text} unfinished.", (provisional_text,))
    inconclusive = {
        name: rivals[~(_is_ahead(rivals) & (rivals[name] <= ALPHA))] for name in ("p_value", "p_seeds")
    }
    sentences = [
        f"On tasks like these: {_describe_task_test(rivals, inconclusive['p_value'], grid)}",
        f"On exactly these tasks: {_describe_seed_test(rivals, inconclusive['p_seeds'])}",
    ]
    if planned := _describe_planned_comparisons(pairs):
        sentences.append(f"Planned comparisons that hold on tasks like these: {planned}.")
    winner, fixed_task_winner = (leader if table.empty else None for table in inconclusive.values())
    if winner:
        headline = f"{leader} wins."
    elif fixed_task_winner and len(grid.families) < MIN_TASKS:
        # Only one of the two tests may determine the headline, or its false-positive rate would double.
        headline = (
            f"No overall winner, but {leader} is best on {format_task_count(sum(map(len, grid.families)))}."
        )
    else:
        headline = "No overall winner." if fixed_task_winner else "No winner."
    verdict = Verdict(headline, tuple(sentences), winner, fixed_task_winner)
    return mark_exploratory(verdict, exploratory_reason, claims=bool(winner or fixed_task_winner or planned))


def _describe_task_test(rivals: pd.DataFrame, inconclusive: pd.DataFrame, grid: Grid) -> str:
    if inconclusive.empty:
        return _describe_significant_lead(rivals, "p_value")
    pair, tasks, unit = inconclusive.iloc[0], len(grid.families), get_task_unit(grid.has_related_tasks)
    text = f"{describe_lead(pair)}."
    if not _is_tied(pair):
        task_text, p_text = format_task_count(tasks, unit), _format_p(pair["p_value"])
        text = f"{describe_lead(pair)}, which {task_text} cannot tell from chance ({p_text})."
    if tasks < MIN_TASKS:
        return f"{text} Naming a winner takes at least {MIN_TASKS} {unit[1]}."
    if pair["p_smallest"] > ALPHA:
        return f"{text} They tie so often that p could not have been below {pair['p_smallest']:.2g}."
    if math.isnan(pair["detectable_lead"]):
        return text
    if pair["p_sign_flip"] <= ALPHA:
        low, high = grid.bounds
        text += (
            f" The lead is consistent (sign-flip {_format_p(pair['p_sign_flip'])}), but rare scores anywhere "
            f"from {low:g} to {high:g} could cancel it."
        )
    # Pool the variance over all pairs, because the leader must beat every rival.
    deviation, optimizer_count = math.sqrt((rivals["deviation"] ** 2).mean()), len(grid.optimizers)
    min_lead = power.compute_detectable_lead(deviation, tasks, optimizer_count, grid.width)
    if min_lead <= 100:
        text += (
            f" This design detects a lead of {_format_points(min_lead)} over every rival four times in five."
        )
    required_count = power.compute_required_tasks(deviation, optimizer_count, width=grid.width)
    return text + _describe_required_tasks(required_count, tasks, unit[1])


def _describe_seed_test(rivals: pd.DataFrame, inconclusive: pd.DataFrame) -> str:
    if rivals["p_seeds"].isna().all():
        return "telling a lead from luck takes at least two seeds on every task."
    if inconclusive.empty:
        return _describe_significant_lead(rivals, "p_seeds")
    pair = inconclusive.iloc[0]
    if _is_tied(pair):
        return f"{describe_lead(pair)}."
    return f"{describe_lead(pair)}, which so few seeds cannot tell from luck ({_format_p(pair['p_seeds'])})."


def _describe_planned_comparisons(pairs: pd.DataFrame) -> str:
    significant = pairs[(pairs["family"] != EXPLORATORY) & (pairs["p_holm"] <= ALPHA) & _is_ahead(pairs)]
    return "; ".join(
        f"{formatting.format_list(group['a'], 6)} {'beats' if len(group) == 1 else 'beat'} {loser}"
        for loser, group in significant.groupby("b", sort=False)
    )


def _is_ahead(pairs: pd.DataFrame) -> "pd.Series[bool]":
    """Return whether `a` leads `b`. An optimizer with a better mean rank can still lose head to head."""
    return pairs["difference"].fillna(pairs["probability_of_improvement"] - 0.5) > 0


def _describe_significant_lead(rivals: pd.DataFrame, column: str) -> str:
    if len(rivals) == 1:
        return (
            f"{describe_lead(rivals.iloc[0])}, more than chance explains ({_format_p(rivals[column].max())})."
        )
    max_p = formatting.format_p_value(max(rivals[column].max(), 0.001))
    closest = describe_lead(rivals.iloc[0])
    return f"{closest}, and beats every rival by more than chance explains (each p at most {max_p})."


def _is_tied(pair: Any) -> bool:
    gap = pair["probability_of_improvement"] - 0.5 if math.isnan(pair["difference"]) else pair["difference"]
    return bool(abs(gap) < 1e-10)


def describe_lead(pair: Any) -> str:
    a, b, difference = pair["a"], pair["b"], pair["difference"]
    if _is_tied(pair):
        return f"{a} and {b} are level"
    if math.isnan(difference):
        return f"{a} beats {b} in {pair['probability_of_improvement']:.0%} of runs"
    return f"{a} {'leads' if difference > 0 else 'trails'} {b} by {_format_points(abs(difference))}"


def _format_points(value: float) -> str:
    return format(value, ".1f" if value >= 0.1 else ".1g")


def _describe_required_tasks(required_count: int, task_count: int, noun: str) -> str:
    if required_count <= task_count:
        return ""
    rounded_count = float(f"{required_count:.2g}")
    estimate = "more than 1,000" if required_count > 1000 else f"about {rounded_count:,.0f}"
    lead = power.REFERENCE_LEAD
    return f" A lead of {lead} would take {estimate} {noun}, or fewer runs with until=decided."


def format_task_count(tasks: int, unit: tuple[str, str] = ("task", "tasks")) -> str:
    return f"this one {unit[0]}" if tasks == 1 else f"these {tasks} {unit[1]}"


def _format_p(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {formatting.format_p_value(p)}"
