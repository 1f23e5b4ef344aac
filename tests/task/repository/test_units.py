import pytest

from terrarium.task.repository.score import read_score


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("time: 1.2 s", 1.2),
        ("time: 800 ms", 0.8),
        ("time: 250µs", 0.00025),
        ("time: 2 mins", 120),
        ("time: 40 ns/op", 4e-8),
        ("latency_ms: 1.2 s", 1200),
        ("latency_ms: 800 ms", 800),
        ("latency_ms: 800", 800),
        ("memory: 2 KiB", 2048),
        ("memory_mb: 1.5 GB", 1500),
        ("speed: 1.5 GB/s", 1.5e9),
        ("speed: 900 kops/s", 9e5),
        ("speed: 3 ops/ms", 3000),
        ("requests_per_min: 120 req/min", 120),
        ("requests_per_min: 2 req/s", 120),
        ("requests_per_min: 120", 120),
        ("requests/hour: 3 req/min", 180),
        ("mb_per_s: 1.5 GB/s", 1500),
        ("ms_per_op: 40 ns/op", 4e-5),
        ("seconds_per_mb: 2 ms/kB", 2),
        ("speed: 1.2M", 1.2e6),
        ("accuracy: 95%", 95),
    ],
)
def test_a_benchmarks_unit_is_converted(line, value):
    assert read_score(line, line.partition(":")[0])[0] == pytest.approx(value)
