"""Throughput and memory of the embedded model: python benchmarks/embedded.py [--model 360M] [--calls 16]"""

import argparse
import asyncio
import random
import time

import psutil

from terrarium.models.config import ModelConfig, resolve_model_config
from terrarium.models.embedded.provider import open_embedded
from terrarium.models.provider import Json

PROMPT_NUMBERS, OUTPUT_TOKENS = 70, 100


def build_request(seed: int) -> Json:
    """Return a prompt of about 300 tokens that no cache holds, with an answer longer than the limit."""
    numbers = " ".join(map(str, random.Random(seed).sample(range(100, 1000), PROMPT_NUMBERS)))
    return {"messages": [{"role": "user", "content": f"{numbers}\nWrite a long essay on these numbers."}]}


async def measure_throughput(name: str, calls: int) -> None:
    config = resolve_model_config(ModelConfig(provider="local", name=name, concurrency=4))
    async with open_embedded(config) as model:
        servers = [psutil.Process(worker.server.process.pid) for worker in model.workers]

        def read_clocks() -> tuple[float, float]:
            return time.monotonic(), sum(sum(server.cpu_times()[:2]) for server in servers)

        start = read_clocks()
        replies = await asyncio.gather(
            *(model.complete(build_request(n), OUTPUT_TOKENS, n) for n in range(calls))
        )
        seconds, cpu = ((end - initial) / calls for initial, end in zip(start, read_clocks(), strict=True))
        memory = sum(server.memory_full_info().pss for server in servers)
    usages = [reply.usage for reply in replies if reply.usage]
    read = sum(usage.input - usage.cache_read for usage in usages) / calls
    written = sum(usage.output for usage in usages) / calls
    print(f"{config.label}, {len(servers)} at once, {memory / 1e9:.2f} GB")
    print(f"A call reads {read:.0f} tokens and writes {written:.0f} in {cpu:.1f} s of CPU time")
    print(f"{60 / seconds:.1f} calls a minute")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="360M")
    parser.add_argument("--calls", type=int, default=16)
    options = parser.parse_args()
    asyncio.run(measure_throughput(options.model, options.calls))
