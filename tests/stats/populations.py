"""Populations of scores to resample sweeps from, so that each optimizer's true mean is known."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import softmax

from terrarium.stats.design import SequentialDesign

TASKS, MARGIN = 150, 10


@dataclass
class Population:
    scores: np.ndarray
    """Scores as optimizers x tasks x samples, best optimizer first. Short rows are padded with NaN."""

    def __post_init__(self):
        self.samples = np.isfinite(self.scores).sum(axis=-1)
        self.means = np.nanmean(self.scores, axis=-1).mean(axis=-1)

    @classmethod
    def read(cls, file, excluded=()):
        runs = pd.read_csv(file)
        runs = runs[~runs["optimizer"].isin(excluded)]
        table = runs.pivot_table("score", ["optimizer", "task"], "seed", dropna=False).to_numpy()
        scores = np.sort(table.reshape(runs["optimizer"].nunique(), runs["task"].nunique(), -1), axis=-1)
        return cls(scores[np.argsort(-cls(scores).means)])

    @classmethod
    def simulate(cls):
        """Return nine optimizers with scores concentrated at 0 and 100. The first leads by 9.5."""
        rng = np.random.default_rng(0)
        parts = ((75, (1, 1000, 1)), (35, (9, 1000, 1)), (50, (9, 1000, 5)))
        levels = sum(rng.normal(0, deviation, shape) for deviation, shape in parts)
        shifts, scores = np.linspace(-80, 40, 121), []
        for level, mean in zip(levels, (34.5, 25, 24, 23, 22.5, 22, 21.5, 21, 19), strict=True):
            means = [np.clip(level + shift, 0, 100).mean() for shift in shifts]
            scores.append(np.clip(level + np.interp(mean, means, shifts), 0, 100))
        return cls(np.array(scores))

    @property
    def bounds(self):
        return min(0, np.nanmin(self.scores)), max(100, np.nanmax(self.scores))

    def draw(self, rng, members, tasks=TASKS, sweeps=(), weights=None):
        """Return `sweeps` x members x tasks. A member named twice is two equal optimizers."""
        members = np.array(members)[:, None]
        chosen = rng.choice(self.scores.shape[1], size=(*sweeps, 1, tasks), p=weights)
        return self.scores[members, chosen, rng.integers(self.samples[members, chosen])]

    def draw_reweighted(self, rng, shape, gap, pair):
        """Draw `pair`, with the tasks tilted exponentially so that the second is truly `gap` ahead."""
        first, second = np.nanmean(self.scores[list(pair)], axis=-1)
        leads = second - first
        tilt = brentq(lambda tilt: softmax(tilt * leads) @ leads - gap, -50, 50)
        return self.draw(rng, pair, shape[1], shape[:1], softmax(tilt * leads))


# Each function below returns sweeps x 2 x observations for `shape` = (sweeps, observations). The second
# optimizer's true mean is `gap` above the first's, although the first is ahead on most tasks.


def draw_rare_outcomes(rng, shape, gap, rate, level, first=None, second=None):
    """Scores near `level`, except that at `rate` the optimizers score `first` and `second`, if set."""
    is_rare = rng.random(shape) < rate
    if second is None:
        levels = level, (1 - rate) * level + rate * first + gap
    else:
        first_mean = level if first is None else (1 - rate) * level + rate * first
        levels = level, (first_mean + gap - rate * second) / (1 - rate)
    scores = [typical + rng.uniform(-3, 3, shape) for typical in levels]
    rows = zip(scores, (first, second), strict=True)
    return np.stack([row if rare is None else np.where(is_rare, rare, row) for row, rare in rows], axis=1)


def draw_ties(rng, shape, gap, rate, gain):
    """Ties, except that the first gains `gain` at `rate`, and the second 100 often enough to make up."""
    outcomes = rng.random(shape)
    return np.stack([gain * (outcomes < rate), 100.0 * (1 - outcomes < (rate * gain + gap) / 100)], axis=1)


SKEWED_SCENARIOS = {
    **{
        f"Crashes in {rate:.0%} of runs, from {level}": (
            partial(draw_rare_outcomes, rate=rate, level=level, first=0),
            (0, 100),
        )
        for level in (50, 93)
        for rate in (0.01, 0.05, 0.2)
    },
    **{
        f"A rival scores 200 in {rate:.0%}": (
            partial(draw_rare_outcomes, rate=rate, level=40, second=200),
            (-100, 200),
        )
        for rate in (0.02, 0.05)
    },
    "90% ties, and wins of 100": (partial(draw_ties, rate=0.05, gain=100), (0, 100)),
    "77% ties, and wins of 15 against 100": (partial(draw_ties, rate=0.2, gain=15), (0, 100)),
}
"""Each scenario's function, and the bounds of its scores."""


def make_stopping_rule(optimizers, margin, tasks=TASKS, seeds=1, block=10, bounds=(0, 100), challenger=None):
    names, families = map(str, range(optimizers)), dict.fromkeys(map(str, range(tasks)))
    design = SequentialDesign.from_tasks(names, families, seeds, block, margin, bounds)
    return replace(design.rule, challenger=challenger)


def run_until_decided(rule, scores):
    """Return each sweep's selected optimizer or -1, whether it is the winner, and each one's run count."""
    decisions = rule.decide_batch(scores)
    selected = [-1 if decision.conclusion == "undecided" else decision.leader for decision in decisions]
    wins = [decision.conclusion == "winner" for decision in decisions]
    runs = np.array((0, *rule.ends))[np.array([decision.blocks for decision in decisions])]
    return np.array(selected), np.array(wins), runs


def measure_false_claims(draw, bounds, sweeps, tasks=TASKS, margin=3):
    """Return how often `until=decided` falsely claims a winner, the margin, and a challenger's win."""
    rng = np.random.default_rng(0)
    make_rule = partial(make_stopping_rule, 2, tasks=tasks, bounds=bounds)
    shape = (sweeps, make_rule(0).ends[-1])
    equal, behind = draw(rng, shape, 0), draw(rng, shape, margin + 0.01)
    return (
        run_until_decided(make_rule(0), equal)[1].mean(),
        np.mean(run_until_decided(make_rule(margin), behind)[0] == 0),
        run_until_decided(make_rule(0, challenger=0), equal)[1].mean(),
    )
