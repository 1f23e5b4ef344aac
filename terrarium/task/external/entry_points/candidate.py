"""The entry point of the candidate's sandbox, which serves the evaluator's requests. It is not trusted."""

import os

from terrarium.task.external.entry_points import job
from terrarium.task.rpc.object_server import ObjectServer


def main() -> None:
    server = ObjectServer()
    server.read_source()
    _, from_host, to_host = job.start_job(os.devnull, os.devnull)
    job.wait_for_start(from_host, to_host)
    server.serve()
