from tests.support.endpoint import make_block
from tests.support.lab import wait_until


def test_it_shows_the_leader_the_bill_and_what_failed(lab):
    lab.endpoint.script = lambda request: make_block(70)
    lab.write_engine("mine", "raise ValueError('\\x1b[2J')")
    lab.run_sweep("optimizers=[mine,zero_shot]", "seeds=2", status=1)
    result = lab.run("status", lab.out)
    assert result.status == 0 and "finished." in result.out and "2 done, 2 failed, 0 left" in result.out
    assert (
        f"Bill: ${lab.billed:.2g}" in result.out and "  zero_shot    70.0\n  mine          0.0" in result.out
    )
    assert "mine crashed on number, and 1 more stage alike" in result.out and "raise ValueError" in result.out
    assert "\x1b" not in result.out
    lab.write_engine("mine", "server.evaluate('80')")
    lab.run_sweep("optimizers=[mine,zero_shot]", "seeds=2", "rerun=[mine]")
    out = lab.run("status", lab.out).out
    assert "4 done, 0 failed" in out and "crashed" not in out
    assert lab.run("status", "nowhere").status == lab.run("status").status == 2


def test_it_tells_a_running_sweep_from_a_stopped_one(lab):
    lab.write_task()
    lab.write_engine("mine", "server.complete('Go.'); time.sleep(100)")
    with lab.start(*lab.build_sweep_arguments("optimizers=[mine]")) as sweep:
        wait_until(lambda: lab.endpoint.requests)
        running = lab.run("status", lab.out).out
        sweep.kill()
    assert "running." in running and "1 left, with 1 stage begun" in running and "Nothing to rank" in running
    stopped = lab.run("status", lab.out).out
    assert "stopped." in stopped and f"terrarium sweep --config {lab.out}" in stopped
