import pytest

from terrarium import load
from tests.report import hostile
from tests.support.endpoint import Endpoint
from tests.support.lab import Lab


@pytest.fixture
def load_scores(tmp_path):
    """Load {optimizer: a score, or a list of one for each seed, for each task} through a CSV."""

    def load_study(table):
        lines = ["task,optimizer,seed,score"]
        for optimizer, tasks in table.items():
            for task, scores in enumerate(tasks):
                for seed, score in enumerate(scores if isinstance(scores, list) else [scores]):
                    lines.append(f"t{task},{optimizer},{seed},{'' if score is None else score}")
        (tmp_path / "given.csv").write_text("\n".join(lines))
        return load(tmp_path / "given.csv")

    return load_study


@pytest.fixture(scope="session")
def finished_lab(tmp_path_factory):
    """The `Lab` of one finished sweep, shared by read-only tests."""
    with Endpoint() as endpoint, pytest.MonkeyPatch.context() as patch:
        lab = Lab(tmp_path_factory.mktemp("swept"), endpoint)
        patch.chdir(lab.directory)
        for name, value in endpoint.environment.items():
            patch.setenv(name, value)
        hostile.run_sweep(lab)
    return lab
