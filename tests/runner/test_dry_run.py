import pytest


@pytest.mark.parametrize(
    "arguments",
    [
        ["optimizers=[refine]", "engines.refine.minibach=2"],
        ["ablate.meta_harness.k=[1,0]"],
        ["optimizers=[mine]", "compositions.mine={engine:refine,options:{minibatch:many}}"],
        ["optimizers=[native]"],
        ["optimizers=[refine]", "tasks=[broken]"],
    ],
)
def test_it_refuses_what_a_real_start_refuses_with_the_same_message(lab, arguments):
    lab.write_task()
    lab.write_task("broken", "import no_such_package\ndef evaluate(candidate): return 0")
    lab.write_engine("native", speaks="messages")
    dry = lab.run_sweep(*arguments, "dry_run=true", status=2)
    assert not lab.out.exists() and not lab.endpoint.requests
    assert dry.err == lab.run_sweep(*arguments, status=2).err


def test_it_refuses_a_directory_that_cannot_be_created(lab):
    (lab.directory / "file").touch()
    assert (
        "cannot write in"
        in lab.run_sweep("optimizers=[refine]", "out=file/out", "dry_run=true", status=2).err
    )


def test_it_prices_a_sweep_without_a_key_and_reports_that_one_is_needed(lab):
    lab.write_task()
    result = lab.run(
        "sweep", "tasks=[number]", "optimizers=[refine]", "model=anthropic", "budget.usd=1", "dry_run=true"
    )
    assert result.status == 0 and "at most $" in result.out
    assert "A real start would be refused for now: model=anthropic needs an API key" in result.out
    out = lab.run_sweep("optimizers=[refine]", "models.grader=anthropic", "dry_run=true").out
    assert "refused for now: models.grader=anthropic needs an API key" in out


def test_it_leaves_an_earlier_sweep_as_it_was(lab):
    lab.run_sweep("optimizers=[zero_shot]")
    before = {path: path.read_bytes() for path in lab.out.rglob("*") if path.is_file()}
    assert "1 left" in lab.run_sweep("optimizers=[zero_shot,autoresearch]", "dry_run=true").out
    assert before == {path: path.read_bytes() for path in lab.out.rglob("*") if path.is_file()}
    assert len(lab.endpoint.requests) == 1


@pytest.mark.parametrize("block", [1_000_000, 20_000])
def test_a_huge_block_is_refused_before_its_design_is_built(lab, block):
    arguments = ["optimizers=[zero_shot,refine]", "until=decided", f"block={block}", "dry_run=true"]
    assert f"block={block}" in lab.run_sweep(*arguments, status=2).err
