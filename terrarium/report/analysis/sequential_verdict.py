"""The verdict of an `until=decided` sweep, which depends only on the stopping rule's decision."""

from dataclasses import replace
from typing import Any

import pandas as pd

from terrarium._util.formatting import format_count, format_list
from terrarium.report.analysis.verdict import Verdict, describe_lead, format_task_count, mark_exploratory
from terrarium.stats.design import SequentialState


def build_sequential_verdict(state: SequentialState, pairs: pd.DataFrame, exploratory_reason: str) -> Verdict:
    design, conclusion, leader = state.design, state.decision.conclusion, state.leader
    block_count, max_blocks = max(state.decision.blocks), len(design.rule.ends)
    progress = f"{design.describe(block_count)} of at most {design.count_units(max_blocks):,}"
    if state.running:
        text = f"So far: {format_list(state.contenders, 8)} are still in, after {progress}."
        return Verdict("No winner yet. Provisional: the sweep has not been decided.", (text,))

    question = "On exactly these tasks" if design.of_seeds else "On tasks like these"
    scope = f" on {format_task_count(len(design.tasks))}" if design.of_seeds else ""
    margin = f"{design.margin:g} {'point' if design.margin == 1 else 'points'}"
    closest = describe_lead(_find_closest_pair(state, pairs))
    if conclusion == "undecided":
        headline = f"{leader} is not shown to beat every rival." if design.challenger else "No winner."
        hypothesis = f"that {leader} is within {margin} of" if design.margin else "a lead over"
        reason = (
            f"{closest} after {progress}, which does not show {hypothesis} {format_list(state.unbeaten)}."
        )
        if block_count < max_blocks:
            reason += " The rest were unlikely to change that, so the sweep stopped."
    elif conclusion == "winner":
        headline = f"{leader} is best{scope}." if scope else f"{leader} wins."
        if design.challenger:
            rivals = [name for name in design.optimizers if name != leader]
            rival_names = format_list(rivals) if len(rivals) < 4 else f"all {len(rivals)} rivals"
            headline = f"{leader} beats {rival_names}{scope}."
        reason = f"{leader} has beaten every rival by more than chance explains, after {progress}. {closest}."
    else:
        headline = f"{leader} leads{scope}, and no rival can be {margin} better."
        reason = f"{closest} after {progress}. That rules out a rival {margin} ahead, but shows no winner."
    selected = None if conclusion == "undecided" else leader
    winner = leader if conclusion == "winner" else None
    verdict = Verdict(
        headline,
        (f"{question}: {reason}", *_describe_challenge(state), *_describe_early_stop(state)),
        winner=None if design.of_seeds and not design.challenger else winner,
        winner_on_these_tasks=winner if design.of_seeds else None,
        within_margin=selected if design.margin else None,
    )
    return mark_exploratory(verdict, exploratory_reason, claims=bool(selected))


def _find_closest_pair(state: SequentialState, pairs: pd.DataFrame) -> Any:
    """Return the comparison of the leader, as `a`, with its strongest unbeaten rival or else any rival."""
    swapped = pairs.assign(a=pairs["b"], b=pairs["a"], difference=-pairs["difference"])
    both = pd.concat([pairs, swapped], ignore_index=True)
    rivals = both[(both["a"] == state.leader) & both["b"].isin(state.unbeaten or state.design.optimizers)]
    return rivals.sort_values("difference", kind="stable").iloc[0]


def _describe_challenge(state: SequentialState) -> list[str]:
    design = state.design
    if not design.challenger:
        return []
    text = f"{design.challenger} was named as the challenger beforehand, so no other optimizer could win."
    if design.attempt > 1:
        text += (
            f" It is challenger number {design.attempt} in this directory, and was tested at the level "
            f"{design.rule.alpha:.2%}, which keeps all of them together to 5%."
        )
    if design.development_tasks and not design.reuses_development_tasks:
        tasks = format_count(len(design.development_tasks), "task is", "tasks are")
        text += f" {tasks} left out, as it may have been developed on them."
    return [text]


def _describe_early_stop(state: SequentialState) -> list[str]:
    design = state.design
    run_count, grid_size = len(state.runs), len(design.tasks) * design.seeds * len(design.optimizers)
    stopped = [f"{name} (after {design.describe(state.blocks[name])})" for name in state.stopped_early]
    text = f"Stopped early: {format_list(stopped, 8)}. " if stopped else ""
    text += f"The {'verdict uses' if design.challenger else 'sweep took'} {format_count(run_count, 'run')}"
    caveat = "The 5% error rate covers the headline, and not each pair's p or interval."
    if state.decision.conclusion != "undecided" and run_count < grid_size:
        caveat = f"A sweep stops when its leader looks good, so an early lead is overstated. {caveat}"
    return [f"{text} of the full grid's {grid_size:,}.", caveat]


def mark_legacy_claim(verdict: Verdict, state: SequentialState, bounds: tuple[float, float]) -> Verdict:
    """Add to the verdict of a study that 0.2.0 decided whether the current tests support its claim."""
    if not state.design.rule.legacy or state.decision.conclusion in ("running", "undecided"):
        return verdict
    if state.is_supported_today(bounds):
        text = "The rule of Terrarium 0.2.0 decided this study, and today's test supports its claim."
        return replace(verdict, sentences=(*verdict.sentences, text))
    warning = (
        "Today's test would not support this claim: the rule of Terrarium 0.2.0 decided it, and did not "
        f"allow for rare scores anywhere from {bounds[0]:g} to {bounds[1]:g}. "
        "The chance that it is false may be well above 5%."
    )
    headline = f"{verdict.headline.removesuffix('.')} (not supported by today's test)."
    sentences = [text for text in verdict.sentences if "5% error rate" not in text]
    return replace(verdict, headline=headline, sentences=(warning, *sentences))


def build_smaller_budget_verdict(sequential_state: SequentialState, pairs: pd.DataFrame) -> Verdict:
    text = "until=decided judged the largest budget, and each optimizer ran as far here as it did there."
    if sequential_state.leader:
        text += f" At this budget, {describe_lead(pairs.iloc[0])}."
    return Verdict("No verdict at this budget.", (text,), exploratory=True)
