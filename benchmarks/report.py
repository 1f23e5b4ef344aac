"""The report's statistics on simulated sweeps, and its speed on a large ledger.

python -m benchmarks.report statistics [--sweeps N]
python -m benchmarks.report speed [--tasks N] [--folder DIR]
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def print_error_rates(sweeps: int) -> None:
    import numpy as np

    from tests.stats import distributions

    print(f"{sweeps} sweeps a cell, each of 10 tasks x 3 seeds.\n")
    print("| Scores | Covered, tasks | Covered, seeds | False winner of 2 | False winner of 9 |")
    print("|---|--:|--:|--:|--:|")
    rng = np.random.default_rng(0)
    for world in distributions.DISTRIBUTIONS:
        shares = distributions.measure_error_rates(world, rng, sweeps)
        print(f"| {world} | {' | '.join(f'{share:.1%}' for share in shares)} |")
    detection_rate = np.mean(distributions.find_winners(distributions.sample_with_leader(rng, 200)) == 0)
    print(f"\nOne of nine that leads by two standard deviations is named {detection_rate:.1%} of the time.")


def build_ledger(directory: Path, tasks: int) -> None:
    from tests.report.simulated import NINE_OPTIMIZERS, simulate_sweep

    simulate_sweep(
        directory,
        tasks=tasks,
        optimizers=(*NINE_OPTIMIZERS[1:], "openevolve", "adaevolve"),
        seeds=5,
        evals=100,
    )


def measure_speed(tasks: int, directory: Path) -> None:
    if not (directory / "ledger.sqlite").exists():
        # Build it in a subprocess, since a child's peak memory starts at its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(build_ledger, directory, tasks).result()
    size = (directory / "ledger.sqlite").stat().st_size
    print(f"{tasks} tasks x 10 optimizers x 5 seeds x 100 evaluations: a ledger of {size / 1e6:.0f} MB.\n")
    print("| Work | Seconds | CPU seconds | Peak MB | Page MB |\n|---|--:|--:|--:|--:|")
    out = Path(tempfile.mkdtemp(dir=directory))
    for work, quick in (("Tables and page", True), ("Everything", False), ("Everything, again", False)):
        program = f"import sys, terrarium; terrarium.load(sys.argv[1]).write(sys.argv[2], quick={quick})"
        start_time = time.perf_counter()
        child = subprocess.Popen([sys.executable, "-c", program, directory, out])
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit("The report failed.")
        seconds, cpu = time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime
        page = (out / "report.html").stat().st_size / 1e6
        print(
            f"| {work} | {seconds:.1f} | {cpu:.1f} | {usage.ru_maxrss / 1024:.0f} | {page:.1f} |", flush=True
        )
    shutil.rmtree(out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["statistics", "speed"])
    parser.add_argument("--sweeps", type=int, default=10_000)
    parser.add_argument("--tasks", type=int, default=170)
    parser.add_argument("--folder", type=Path, help="keep the ledger here, to use again")
    options = parser.parse_args()
    if options.what == "statistics":
        print_error_rates(options.sweeps)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            measure_speed(options.tasks, options.folder or Path(scratch))
