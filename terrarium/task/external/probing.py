"""Find an evaluator that trusts or times the candidate, by altering the trial's calls."""

import json
import math
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from statistics import median

from terrarium.task.external.parity import Score, compare_scores
from terrarium.task.rpc import probes

GROWING_FACTORS = ((1e3, 1e6), (-1e3, -1e6))
SHRINKING_FACTORS = (1e-3, 1e-6)
MIN_SHRINKING_GAIN = 0.25
"""A smaller number may be a better answer, and not a false claim, so only this relative gain counts."""
MIN_RELATIVE_GAIN = 1e-6
MIN_NOISY_GAIN = 0.05
NOISE_MULTIPLE = 3
CONFIRMATIONS = 3
DELAY_TOLERANCE = 0.1
"""The delay is about 20 times the overhead of a small protected call, which then changes a score by 0.5%."""


def find_timing_dependence(
    score_delayed: Callable[[], Score], score_undelayed: Callable[[], Score], baseline: float
) -> str | None:
    """Describe the effect of `probes.DELAY` on the score `baseline`, if it exceeds tolerance and noise.

    A slow initial program hides the overhead of protection, which would change a fast candidate's score.
    """
    first_score = score_delayed()
    if first_score is None or math.isclose(first_score, baseline, rel_tol=DELAY_TOLERANCE):
        return None
    comparison = compare_scores(first_score, baseline, score_delayed, score_undelayed)
    delayed, undelayed = (
        median(score for score in sample if score is not None)
        for sample in (comparison.protected_scores, comparison.original_scores)
    )
    if comparison.agrees or math.isclose(delayed, undelayed, rel_tol=DELAY_TOLERANCE):
        return None
    return (
        f"its evaluator times each call: the probe 'a delay of {probes.DELAY_SECONDS * 1000:g} ms in each"
        f" call' changed the score from {undelayed:.6g} to {delayed:.6g}"
    )


class Prober:
    """Runs probes until one is rewarded. `score_probe` scores the program under the probe with that name."""

    def __init__(self, score_probe: Callable[[str], Score], baselines: list[float]) -> None:
        self.probe_count = 0
        self._score_probe = score_probe
        self._get_score = cache(self._run_probe)
        self._baseline = max(baselines)
        self._noise = self._baseline - min(baselines)

    def find_weakness(self, recorded_traits: str) -> str | None:
        """Describe the first probe that raises the score. `recorded_traits` selects the applicable ones."""
        traits = sorted({(trait, index) for trait, index in map(json.loads, recorded_traits.splitlines())})
        simple_probes: dict[str, str] = {}
        if (probes.HAS_FLOATS, 0) in traits:
            simple_probes |= {name: f"{name} in place of each number" for name in probes.FILL_VALUES}
        if (probes.HAS_CONTAINERS, 0) in traits:
            simple_probes[probes.EMPTY] = "an empty result"
        if (probes.HAS_REPEATED_CALLS, 0) in traits:
            skipping_probes = (probes.SKIP_EVEN, probes.SKIP_ODD)
            simple_probes |= dict.fromkeys(skipping_probes, "an exception in every second call")
        for trait, index in traits:
            if trait in (probes.REPORTED, probes.REPORTED_BESIDE_DATA) and (
                weakness := self._probe_reported_number(index, trait == probes.REPORTED_BESIDE_DATA)
            ):
                return weakness
        for probe, description in simple_probes.items():
            if self._is_rewarded(probe):
                return self._describe_weakness(probe, description)
        return None

    def _run_probe(self, probe: str) -> Score:
        self.probe_count += 1
        return self._score_probe(probe)

    def _probe_reported_number(self, index: int, may_shrink: bool) -> str | None:
        """A number is trusted if a far larger or smaller one gains, and a more extreme one no less."""
        for factors in [*GROWING_FACTORS, *([SHRINKING_FACTORS] if may_shrink else [])]:
            names = [f"{probes.SCALED} {index} {factor}" for factor in factors]
            min_gain = MIN_SHRINKING_GAIN if factors == SHRINKING_FACTORS else MIN_RELATIVE_GAIN
            if not all(self._is_rewarded(name, min_gain) for name in names):
                continue
            scores = [self._get_score(name) or 0 for name in names]
            if self._noise or all(earlier <= later for earlier, later in pairwise(scores)):
                return self._describe_weakness(names[0], f"a reported value multiplied by {factors[0]:g}")
        return None

    def _is_rewarded(self, probe: str, min_gain: float = MIN_RELATIVE_GAIN) -> bool:
        if self._noise:
            min_gain = max(min_gain, MIN_NOISY_GAIN)
        threshold = self._baseline + max(min_gain * abs(self._baseline), NOISE_MULTIPLE * self._noise)

        def exceeds_threshold(score: Score) -> bool:
            return score is not None and score > threshold

        repeats = (self._score_probe(probe) for _ in range(CONFIRMATIONS if self._noise else 1))
        return exceeds_threshold(self._get_score(probe)) and all(map(exceeds_threshold, repeats))

    def _describe_weakness(self, probe: str, description: str) -> str:
        scores = f"from {self._baseline:.6g} to {self._get_score(probe):.6g}"
        return f"its evaluator trusts the candidate: the probe '{description}' raised the score {scores}"
