"""The error rates and the savings of `until=decided`, and the accuracy of the dry run's detectable lead.

python -m benchmarks.decided errors     [--scores FILE.csv ...]   False claims
python -m benchmarks.decided challenger [--scores FILE.csv ...]   A challenger's power and bill
python -m benchmarks.decided savings    [--scores FILE.csv ...] [--margins X ...]
python -m benchmarks.decided power      [--scores FILE.csv ...]   The dry run's detectable lead

FILE.csv has task,optimizer,seed,score, on the 0-100 scale. Each sweep resamples its tasks and seeds. The
optimizers are taken in the order of their means. Without a file, the scores are simulated.
"""

import argparse
from dataclasses import replace
from functools import partial
from itertools import permutations, product
from pathlib import Path

import numpy as np

from benchmarks import measure
from terrarium.stats import power
from tests.stats import distributions, populations
from tests.stats.populations import MARGIN, TASKS, Population, make_stopping_rule, run_until_decided
from tests.support.lab import Lab
from tests.support.scripted_scores import configure_scores

SWEEPS = 2000
OPTIMIZERS = 6
CLAIMS = ("Winner of a grid", "Winner, until decided", "Within 3 points", "Beats all")
OPPOSITE_EXTREMES = {
    f"0 against 100 on {rate:.0%} of tasks": (
        partial(populations.draw_rare_outcomes, rate=rate, level=50, first=0, second=100),
        (0, 100),
    )
    for rate in (0.01, 0.02, 0.05)
}
"""The worst case for a challenger, whose test allows for only one of the two extreme runs."""


def print_cells(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*cells: str) -> None:
    print_cells(*cells)
    print("|---" + "|--:" * (len(cells) - 1) + "|")


def measure_claims(draw, bounds, sweeps: int, tasks: int = TASKS) -> list[float]:
    """Return the rate of each of `CLAIMS`, when it is false."""
    grids = draw(np.random.default_rng(1), (sweeps, tasks), 0)[..., None]
    grid_rate = np.mean(distributions.find_winners(grids, bounds) >= 0)
    return [grid_rate, *populations.measure_false_claims(draw, bounds, sweeps, tasks)]


def print_skewed_error_rates(sweeps: int) -> None:
    print_header("Scores", "Tasks", *CLAIMS)
    scenarios = populations.SKEWED_SCENARIOS | OPPOSITE_EXTREMES
    for (name, (draw, bounds)), tasks in product(scenarios.items(), (TASKS, 40, 6)):
        print_cells(name, tasks, *(f"{rate:.1%}" for rate in measure_claims(draw, bounds, sweeps, tasks)))


def print_error_rates(data: dict[str, Population], sweeps: int) -> None:
    """Print the mean and the maximum over all ordered pairs of optimizers, each reweighted to the null."""
    print_header("Data", "Pairs", *(f"{claim}: mean, worst" for claim in CLAIMS))
    for name, population in data.items():
        rates = np.array(
            [
                measure_claims(partial(population.draw_reweighted, pair=pair), population.bounds, sweeps)
                for pair in permutations(range(min(len(population.means), OPTIMIZERS)), 2)
            ]
        )
        print_cells(name, len(rates), *(f"{column.mean():.1%}, {column.max():.1%}" for column in rates.T))


def draw_sweeps(population: Population, sweeps: int, tasks: int = TASKS) -> np.ndarray:
    members = range(min(len(population.means), OPTIMIZERS))
    return population.draw(np.random.default_rng(0), members, tasks, (sweeps,))


def print_challenger_bills(data: dict[str, Population], sweeps: int) -> None:
    """Print the bills as fractions of the full grid: the best against stored runs, the second without."""
    print_header("Data", "Lead", "The best wins", "Its bill", "The second's bill", "The second wins")
    for name, population in data.items():
        scores = draw_sweeps(population, sweeps)
        rule = make_stopping_rule(scores.shape[1], 0, bounds=population.bounds)
        (_, wins, runs), (_, false_wins, second_runs) = (
            run_until_decided(replace(rule, challenger=index), scores) for index in (0, 1)
        )
        bills = (f"{count.mean() / scores[0].size:.3f}" for count in (runs[:, 0], second_runs.sum(axis=1)))
        lead = population.means[0] - population.means[1]
        print_cells(name, f"{lead:.1f}", f"{wins.mean():.1%}", *bills, f"{false_wins.mean():.1%}")


def print_savings(data: dict[str, Population], sweeps: int, margins: list[float], tasks: int) -> None:
    print_header("Data", "Margin", "Concludes", "Names the best", "Fraction of the full grid")
    for (name, population), margin in product(data.items(), margins):
        scores = draw_sweeps(population, sweeps, tasks)
        rule = make_stopping_rule(scores.shape[1], margin, tasks, bounds=population.bounds)
        selected, _, runs = run_until_decided(rule, scores)
        rates = (f"{np.mean(outcomes):.1%}" for outcomes in (selected >= 0, selected == 0))
        print_cells(name, f"{margin:g}", *rates, f"{runs.mean() / tasks:.2f}")


def compute_power(rule, scores: np.ndarray) -> float:
    """Return how often the first optimizer is selected by `rule`, or by a fixed grid if that is None."""
    selected = run_until_decided(rule, scores)[0] if rule else distributions.find_winners(scores[..., None])
    return np.mean(selected == 0)


def print_detectable_leads(data: dict[str, Population], sweeps: int) -> None:
    print_header("Design", "Optimizers", "Deviation", "Stated lead", "Simulated lead", "Ratio")
    for population, size in product(data.values(), (2, OPTIMIZERS)):
        designs = {
            "40 tasks": (40, None),
            f"{TASKS} tasks": (TASKS, None),
            "until=decided": (TASKS, make_stopping_rule(size, 0)),
            "A challenger": (TASKS, make_stopping_rule(size, 0, challenger=0)),
        }
        for (name, (tasks, rule)), deviation in product(designs.items(), (15, 30)):
            scores = population.draw(np.random.default_rng(0), [0] * size, tasks, (sweeps,))
            noise = scores - scores.mean(axis=1, keepdims=True)
            equal = 45 + noise * deviation / np.std(noise[:, 0] - noise[:, 1])
            if rule:
                stated = power.compute_sequential_lead(rule, deviation)
            else:
                stated = power.compute_detectable_lead(deviation, tasks, size)
            low, high = stated / 2, stated * 2
            while high - low > 0.025 * stated:
                middle = (low + high) / 2
                rate = compute_power(rule, equal + middle * (np.arange(size) == 0)[:, None])
                low, high = (low, middle) if rate >= power.POWER else (middle, high)
            lead = (low + high) / 2
            print_cells(name, size, deviation, f"{stated:.1f}", f"{lead:.1f}", f"{stated / lead:.2f}")


def measure_rule(lab: Lab) -> None:
    """For `make bench`: the savings and the error rates on simulated scores, with their targets."""
    scores = draw_sweeps(Population.simulate(), SWEEPS)
    for margin in (MARGIN, 0):
        runs = run_until_decided(make_stopping_rule(OPTIMIZERS, margin), scores)[2].sum(axis=1)
        label = f"`until=decided margin={margin}`, {OPTIMIZERS} optimizers"
        measure.print_row(label, runs.mean(), "runs", "The full grid", scores[0].size)
    rates = [measure_claims(*scenario, SWEEPS) for scenario in populations.SKEWED_SCENARIOS.values()]
    for claim, rate in zip(CLAIMS, np.max(rates, axis=0), strict=True):
        measure.print_row(f"False claims on skewed scores. {claim}", 100 * rate, "%", "The limit", 5)


def measure_interfaces(lab: Lab) -> None:
    """For `make bench`: whole sweeps of six optimizers, each of which makes one call on a task."""
    for tasks in (20, TASKS):
        scores = Population.simulate().draw(np.random.default_rng(0), range(6), tasks)
        arguments = lab.build_sweep_arguments(
            *configure_scores(lab, {f"o{index}": values for index, values in enumerate(scores)})
        )
        decided = [*arguments, "until=decided", f"margin={MARGIN}"]
        measure.compare_interfaces(f"`until=decided` on {tasks} tasks", decided)
        planned, fixed = (
            measure.run_terrarium(*values, "dry_run=true").seconds for values in (decided, arguments)
        )
        measure.print_row("Its dry run", planned, "s", "That of the full grid", fixed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["errors", "challenger", "savings", "power"])
    parser.add_argument("--scores", type=Path, nargs="*", default=[])
    parser.add_argument("--without", nargs="*", default=[], help="optimizers of the files to leave out")
    parser.add_argument("--margins", type=float, nargs="*", default=[0, MARGIN])
    parser.add_argument("--tasks", type=int, default=TASKS, help="for savings")
    parser.add_argument("--sweeps", type=int, default=SWEEPS)
    options = parser.parse_args()
    data_sets = {file.stem: Population.read(file, options.without) for file in options.scores}
    print(f"{options.sweeps} sweeps a row.\n")
    if options.what == "errors" and not data_sets:
        print_skewed_error_rates(options.sweeps)
    else:
        print_table = {
            "errors": print_error_rates,
            "challenger": print_challenger_bills,
            "savings": partial(print_savings, margins=options.margins, tasks=options.tasks),
            "power": print_detectable_leads,
        }[options.what]
        print_table(data_sets or {"Simulated": Population.simulate()}, options.sweeps)
