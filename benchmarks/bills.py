"""The bills of complete sweeps with `challenger=NAME`, as the endpoint counts them.

python -m benchmarks.bills [--scores FILE.csv] [--without NAME ...] [--sweeps N]

The six best optimizers of the file, or simulated ones, each make one call on each of 150 resampled tasks.
Five of them run once as a fixed grid. In each sweep the best optimizer, with new scores and a new order of
tasks, challenges them in two copies of that directory: on the standard tier, and on the flex tier, where it
is killed half way and resumed. Then the second-best challenges the other five in an empty directory.
"""

import argparse
import os
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np

from terrarium import load
from tests.stats.populations import Population
from tests.support.lab import Lab, wait_until
from tests.support.scripted_scores import TieredEndpoint, configure_scores


def measure_bill(lab: Lab, name: str, *arguments: str, kill_after: int = 0) -> tuple[float, int, str]:
    """Return the endpoint's bill, the number of calls that it billed, and the verdict's headline."""
    lab.out, before, calls = lab.directory / name, lab.endpoint.usd, len(lab.endpoint.billed)
    if kill_after:
        process = lab.start(*lab.build_sweep_arguments(*arguments))
        wait_until(lambda: len(lab.endpoint.billed) >= calls + kill_after, 600)
        process.kill()
        process.communicate()
    lab.run_sweep(*arguments)
    return lab.endpoint.usd - before, len(lab.endpoint.billed) - calls, load(lab.out).verdict.headline


def main(lab: Lab, population: Population, sweeps: int) -> None:
    print(
        "| Sweep | Verdict | The best, on stored runs | With flex, killed and resumed | The second, alone |"
    )
    print("|---|---|--:|--:|--:|")
    rng, fractions = np.random.default_rng(0), []
    # The rows after the sixth are further draws of the best optimizer, on the same tasks.
    rows = population.draw(rng, [*range(6), *[0] * sweeps])
    baselines = {f"o{index}": rows[index] for index in range(1, 6)}
    # Every run costs the same, so the grid of six costs 6/5 of the stored one.
    full_bill = measure_bill(lab, "stored", *configure_scores(lab, baselines))[0] * 6 / 5
    for sweep in range(sweeps):
        name = f"best{sweep}"
        challenge = (
            *configure_scores(lab, baselines | {name: rows[6 + sweep]}),
            "until=decided",
            f"challenger={name}",
        )
        for tier in ("standard", "flex"):
            shutil.copytree(lab.directory / "stored", lab.directory / f"{tier}{sweep}")
        standard, call_count, headline = measure_bill(lab, f"standard{sweep}", *challenge)
        flex, _, flex_headline = measure_bill(
            lab, f"flex{sweep}", *challenge, "model.tier=flex", kill_after=call_count // 2
        )
        assert flex_headline == headline, flex_headline
        scores = {f"o{index}": row for index, row in enumerate(population.draw(rng, range(6)))}
        second = measure_bill(
            lab, f"second{sweep}", *configure_scores(lab, scores), "until=decided", "challenger=o1"
        )[0]
        fractions.append(np.array([standard, flex, second]) / full_bill)
        print("| {} | {} | {:.3f} | {:.3f} | {:.3f} |".format(sweep, headline, *fractions[-1]), flush=True)
    print("| Mean | | {:.3f} | {:.3f} | {:.3f} |".format(*np.mean(fractions, axis=0)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scores", type=Path)
    parser.add_argument("--without", nargs="*", default=[])
    parser.add_argument("--sweeps", type=int, default=10)
    options = parser.parse_args()
    selected_population = (
        Population.read(options.scores, options.without) if options.scores else Population.simulate()
    )
    with tempfile.TemporaryDirectory() as directory, chdir(directory), TieredEndpoint() as endpoint:
        os.environ.update(endpoint.environment)
        main(Lab(Path(directory), endpoint), selected_population, options.sweeps)
