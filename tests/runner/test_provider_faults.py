"""Provider faults change neither an optimizer's charge nor its score."""

import json
import os
import random
import re
import signal
import time
import zlib

import pytest

import terrarium
from tests.support.claude import ClaudeEndpoint
from tests.support.endpoint import KEY, ScriptedReply, make_block, make_number_reply
from tests.support.lab import wait_until

SIX = "optimizers=[gepa,autoresearch,meta_harness,omni-gepa,omni-autoresearch,omni-meta_harness]"
RESULTS = "SELECT optimizer, status, stop_reason, score, usd, tokens, calls, proposals FROM runs ORDER BY 1"
FILTERED = "Invalid prompt: your prompt was flagged as potentially violating our usage policy."


def parse_max_cost(text):
    return float(re.search(r"at most \$([\d,.]*\d)", text)[1].replace(",", ""))


def generate_costly_reply(request, **fields):
    return ScriptedReply(
        make_block(request["seed"] / 2**31 * 100), output_tokens=60 + request["seed"] % 100, **fields
    )


@pytest.fixture
def claude(lab, monkeypatch):
    def generate_reply(request):
        number = zlib.crc32(json.dumps(request["messages"]).encode())
        return ScriptedReply(make_block(number / 2**32 * 100), output_tokens=50 + number % 50)

    with ClaudeEndpoint(generate_reply) as running:
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        running.arguments = [*running.arguments, f"model.base_url={running.url}"]
        lab.endpoint = running
        yield running


def test_a_refusal_under_a_content_policy_is_an_empty_reply_for_every_engine(lab):
    lab.endpoint.script = lambda request: (
        ScriptedReply(FILTERED, status=400) if request["seed"] % 3 == 0 else generate_costly_reply(request)
    )
    lab.run_sweep(SIX, "budget.evals=8", "sandbox=bubblewrap")
    assert all(run["status"] == "done" and run["evals"] == 8 for run in lab.read_runs().values())
    assert lab.query_value("SELECT COUNT(*) FROM calls WHERE empty AND charge=0") >= 3
    assert lab.billed == pytest.approx(lab.endpoint.usd)


@pytest.mark.parametrize("optimizers", ["[refine]", "[refine,best_of_n,gepa,zero_shot]"])
def test_unknown_400s_stop_the_sweep_and_the_next_launch_resumes(lab, optimizers):
    lab.endpoint.script = lambda request: ScriptedReply("Something new is wrong.", status=400)
    arguments = [f"optimizers={optimizers}", "budget.evals=2"]
    assert "Something new is wrong" in lab.run_sweep(*arguments, status=1).err
    assert {run["status"] for run in lab.read_runs().values()} == {"interrupted"}
    lab.endpoint.script = generate_costly_reply
    lab.run_sweep(*arguments)
    assert all(run["score"] > 0 for run in lab.read_runs().values())


def test_a_run_that_release_010_failed_for_a_providers_refusal_is_reopened(lab):
    arguments = ["optimizers=[crasher]", "budget.evals=1"]
    crash = "raise RequestRejected('the provider answered 400: flagged')"
    lab.write_engine("crasher", f"if not os.path.exists('mended'): {crash}\nserver.evaluate('7')")
    lab.run_sweep(*arguments, status=1)
    lab.query_rows("UPDATE stages SET run_seed = NULL")
    (lab.directory / "mended").touch()
    lab.run_sweep(*arguments)
    assert lab.read_runs()["crasher"]["score"] == 7


def test_an_engine_whose_process_is_killed_once_resumes_from_the_ledger(lab):
    body = """
    server.evaluate(server.complete("one").text.strip("`\\n"))
    if not os.path.exists("killed"):
        open("killed", "w"), os.kill(os.getpid(), 9)
    server.evaluate("100")
    """
    lab.write_engine("victim", body)
    lab.run_sweep("optimizers=[victim]")
    assert (lab.read_runs()["victim"]["score"], len(lab.endpoint.billed)) == (100, 1)


@pytest.mark.timeout(400)
@pytest.mark.parametrize("seed", range(int(os.environ.get("TERRARIUM_TEST_FAULTS", 1))))
def test_random_faults_kills_and_suspensions_change_no_run_and_never_pass_the_printed_maximum(lab, seed):
    lab.write_task(
        evaluator="import time\ndef evaluate(c):\n    time.sleep(0.01)\n    return float(c)", timeout=1
    )
    arguments = [SIX, "budget.usd=0.05", "sandbox=bubblewrap"]
    lab.endpoint.script = generate_costly_reply
    lab.run_sweep(*arguments)
    clean, calls, rng = lab.query_rows(RESULTS), len(lab.endpoint.billed), random.Random(seed)

    def inject_faults(request):
        if (draw := rng.random()) < 0.1:
            return ScriptedReply(status=rng.choice([400, 429, 500, 503, 529]), headers={"Retry-After": "0"})
        return generate_costly_reply(request, drop=draw < 0.15, delay=0.01)

    lab.endpoint.script, lab.endpoint.microusd, lab.out = inject_faults, 0, lab.directory / "faulty"
    for launch in range(20):
        billed, usd = len(lab.endpoint.billed), lab.endpoint.usd
        process = lab.start(*lab.build_sweep_arguments(*arguments))
        if launch < 3:
            moment = billed + rng.randint(1, calls // 5)
            wait_until(lambda moment=moment: len(lab.endpoint.billed) >= moment)
        if launch == 2:
            process.send_signal(signal.SIGSTOP)
            time.sleep(1.6)
            process.send_signal(signal.SIGCONT)
        elif launch < 2:
            process.kill()
        out, errors = process.communicate()
        assert lab.endpoint.usd - usd <= parse_max_cost(out)
        if process.returncode == 0:
            break
        assert launch < 2 or "the same command resumes" in errors, errors
    assert lab.query_rows(RESULTS) == clean and min(run["proposals"] for run in clean) > 5
    assert lab.billed >= lab.endpoint.usd
    assert "lost" in " ".join(terrarium.load(lab.out).notes)


def test_a_spent_allowance_stops_the_sweep_and_the_next_launch_gets_a_new_one(lab):
    lab.write_engine("sampler")
    lab.endpoint.script = lambda request: ScriptedReply(
        make_number_reply(request), output_tokens=200, drop=len(lab.endpoint.requests) % 2
    )
    arguments = ["optimizers=[sampler]", "budget.usd=0.03", "model.context_tokens=1000"]
    result = lab.run_sweep(*arguments, status=1)
    assert "allowance" in result.err and lab.endpoint.usd <= parse_max_cost(result.out) == 0.0356
    lab.endpoint.script = lambda request: ScriptedReply(make_number_reply(request), output_tokens=200)
    lab.run_sweep(*arguments, "report=quick")
    study = terrarium.load(lab.out)
    [run] = study.runs.itertuples()
    assert 0.029 < run.usd <= 0.03 and run.billed_usd == pytest.approx(run.usd + run.lost_usd)
    assert (
        "3 calls lost" in (notes := " ".join(study.notes)) and "sampler on number, seed 0 ($0.0064)" in notes
    )
    assert "billed_usd" in (lab.out / "runs.csv").read_text()


def test_a_provider_that_over_reports_is_named_with_the_run_and_the_dollars(lab):
    lab.endpoint.script = lambda request: ScriptedReply(
        "1", usage={"prompt_tokens": 5, "completion_tokens": 232_000}
    )
    lab.run_sweep("optimizers=[zero_shot]", "budget.usd=2")
    assert "zero_shot on number, seed 0 ($2.32)" in " ".join(terrarium.load(lab.out).notes)


def test_shared_and_unshared_stages_do_the_same_at_any_cap(lab):
    lab.endpoint.script = lambda request: ScriptedReply(
        make_block(request["seed"] / 2**31), output_tokens=100 + request["seed"] % 900
    )
    for cap in ("usd=0.024", "tokens=19000"):
        results, bills = [], []
        for share in ("true", "false"):
            lab.out = lab.directory / f"{cap}{share}"
            lab.run_sweep(SIX, f"budget.{cap}", f"share_stages={share}", "model.max_output_tokens=2000")
            results.append(lab.query_rows(RESULTS))
            bills.append(lab.billed)
        assert results[0] == results[1] and bills[0] < 0.9 * bills[1]


def test_a_slice_too_small_for_one_reply_is_reported_at_the_first_reply(lab):
    lab.endpoint.script = lambda request: ScriptedReply(None, output_tokens=15_000)
    result = lab.run_sweep("optimizers=[omni-refine]", "budget.usd=0.5", "model.max_output_tokens=32000")
    assert "A stage with $0.125 could not pay for one whole reply" in result.out


def test_an_expired_cache_an_overload_and_other_runs_change_only_the_bill(lab, claude):
    lab.write_task(objective="Give a high number. " * 250)
    arguments = ["optimizers=[autoresearch,refine,meta_harness]", "budget.usd=0.2", "sandbox=bubblewrap"]
    lab.run_sweep(*arguments)
    clean, bill, healthy = lab.query_rows(RESULTS), claude.usd, claude.script
    assert lab.billed == pytest.approx(bill) and sum(run["proposals"] for run in clean) > 20

    lab.out, claude.microusd = lab.directory / "warm", 0
    lab.run_sweep(*arguments, "optimizers=[autoresearch,refine]")
    assert lab.query_rows(RESULTS) == [run for run in clean if run["optimizer"] != "meta_harness"]
    assert lab.billed == pytest.approx(claude.usd) and claude.usd < sum(
        run["usd"] for run in lab.query_rows(RESULTS)
    )

    def inject_faults(request):
        if len(claude.requests) % 19 == 0:
            claude.cache.clear()
        return ScriptedReply(status=529) if len(claude.requests) % 23 == 0 else healthy(request)

    lab.out, claude.microusd, claude.script = lab.directory / "cold", 0, inject_faults
    claude.cache.clear()
    lab.run_sweep(*arguments)
    # If the cache is lost before a system prompt's size was ever reported, that size is estimated.
    assert lab.query_rows(RESULTS) == [run | {"usd": pytest.approx(run["usd"], rel=1e-3)} for run in clean]
    assert bill < claude.usd <= lab.billed + 1e-12 < 1.01 * claude.usd
