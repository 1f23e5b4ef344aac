import subprocess
import sys
from contextlib import suppress

import psutil

from tests.support.lab import wait_until

PARENT = """
import sys, time
from pathlib import Path
from terrarium.runner.console import report_refresh

report_refresh.MIN_INTERVAL_SECONDS = -1
refresher = report_refresh.ReportRefresher(Path(sys.argv[1]), 1)
refresher.poll(0)
print(flush=True)
time.sleep(120)
"""


def has_exited(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_the_refresher_ends_with_a_killed_sweep_and_writes_nothing(lab):
    lab.run_sweep("optimizers=[zero_shot]")
    with subprocess.Popen([sys.executable, "-c", PARENT, lab.out], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        [refresher] = psutil.Process(parent.pid).children()
        parent.kill()
    wait_until(lambda: has_exited(refresher))
    assert not (lab.out / "leaderboard.csv").exists()
