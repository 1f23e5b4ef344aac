import random
import re

import pytest

from terrarium.config.ablation import format_row_name
from terrarium.config.load import load_config
from terrarium.config.overrides import read_overrides
from terrarium.errors import UsageError

SCORE = "server.evaluate(str(self.config.engine_config['step']['size']))"
SIZES = "ablate.mine.step.size"


def write_engine(lab, body=SCORE):
    path = lab.write_engine("mine", body)
    path.write_text(path.read_text().replace("= config\n", "= config; dict(config.engine_config)\n"))


def read_run_scores(lab):
    return {name: run["score"] for name, run in lab.read_runs().items()}


def test_every_value_is_a_row_that_can_be_extended_and_rerun(lab):
    write_engine(lab)
    lab.run_sweep(f"{SIZES}=[0.5,20]", "seeds=2")
    assert read_run_scores(lab) == {"mine-step.size-0.5": 0.5, "mine-step.size-20": 20}
    paired = "SELECT COUNT(*) AS n, COUNT(DISTINCT seed) AS seeds FROM stages WHERE engine NOT NULL"
    assert lab.query_rows(f"{paired} GROUP BY run_seed") == [{"n": 2, "seeds": 1}] * 2

    def resume_sweep(*arguments):
        result = lab.run("sweep", "--config", lab.out, *arguments)
        assert result.status == 0, result.err
        return result.out

    assert "4 of them finished; 2 left" in resume_sweep(f"{SIZES}=[20,30]")
    assert "1 optimizer x" in resume_sweep("optimizers=[zero_shot]")
    assert "8 of them finished; 0 left" in resume_sweep("rerun=[mine-step.size-0.5]")
    write_engine(lab, SCORE.replace("['size']", "['size'] * 2"))
    assert "6 of them finished; 2 left" in resume_sweep("rerun=[mine-step.size-0.5]", "accept_changes=true")
    assert [read_run_scores(lab)[f"mine-step.size-{size}"] for size in (0.5, 20, 30)] == [1, 20, 30]
    assert "4 of them finished; 4 left" in resume_sweep("rerun=[mine]", "report=quick")
    assert [read_run_scores(lab)[f"mine-step.size-{size}"] for size in (0.5, 20, 30)] == [1, 40, 60]
    assert "mine-step.size-30" in (lab.out / "leaderboard.csv").read_text()


def test_rows_join_named_optimizers_and_vary_one_option_at_a_time():
    arguments = ["optimizers=[gepa]", "ablate.refine.a=[true,null]", "ablate.refine.b=[-1,'${x}',[1,2]]"]
    config = load_config(read_overrides(arguments))
    assert config.optimizers[:4] == ["gepa", "refine-a-true", "refine-a-null", "refine-b-minus1"]
    assert [config.compositions[name]["options"] for name in config.optimizers[-2:]] == [
        {"b": "${x}"},
        {"b": [1, 2]},
    ]
    assert load_config([config.model_dump()]).optimizers == config.optimizers


def test_any_values_get_safe_and_distinct_names():
    rng = random.Random(0)
    texts = {"".join(rng.choices("aA1@/\\.-_ ,é\n", k=rng.choice([0, 1, 2, 3, 80]))) for _ in range(3000)}
    values = [*texts, 1e-5, 1e20, -0.5, 2.0, {"p": 2}, [2], None]
    names = {format_row_name("mine", "prompt", value).casefold() for value in values}
    assert len(names) == len(values)
    assert all(re.fullmatch(r"[a-z][a-z0-9_.-]{0,62}[a-z0-9]", name) for name in names)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("ablate.refine.minibatch=3", "with a list"),
        ("ablate.refine.minibatch=[]", "one or more"),
        ("ablate.refine=[1,2]", "ablate.ENGINE.OPTION"),
        ("ablate=yes", "ablate.ENGINE.OPTION"),
        ("ablate.refine.minibatch=[1,1]", "twice"),
    ],
)
def test_a_malformed_ablation_is_refused(setting, cause):
    with pytest.raises(UsageError, match=cause):
        load_config(read_overrides([setting]))


def test_an_unknown_engine_is_named(lab):
    assert "ablate.refin: no such engine" in lab.run_sweep("ablate.refin.minibatch=[1]", status=2).err
