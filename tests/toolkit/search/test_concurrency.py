from threading import Barrier

from terrarium import together


def test_equal_jobs_get_their_outcomes_in_one_order_however_they_arrive():
    def run_jobs(samples):
        all_started = Barrier(4, timeout=60)

        def run_job(job):
            all_started.wait()
            return job + (samples.pop() if job == "a" else "")

        return together(run_job, ["a", "b", "a", "a"])

    assert run_jobs(["1", "2", "3"]) == run_jobs(["3", "1", "2"]) == ["a1", "b", "a2", "a3"]
