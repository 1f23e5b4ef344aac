"""The supervisor's main loop: cache the blobs that it receives, and run jobs."""

import fcntl
import os
import resource
from pathlib import Path

from . import channel, confinement, directories, meter
from .interactive import InteractiveRelay
from .monitor import JobMonitor
from .program import RunningProgram
from .protocol import MB, OUTPUT, Message
from .spawn import preload_modules

MAX_OPEN_FILES = 512
SEALS = fcntl.F_SEAL_SEAL | fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_WRITE

# Blobs have no path. A program can access only those that it receives as descriptors.
blobs: dict[str, int] = {}


def create_blob(key: str) -> int:
    blobs[key] = confinement.create_memory_file()
    return blobs[key]


def open_blob(key: str, flags: int = os.O_RDONLY) -> int:
    # Seals protect the contents, but an earlier program could have changed the mode and the timestamps.
    os.fchmod(blobs[key], 0o700)
    os.utime(blobs[key], (0, 0))
    return os.open(f"/proc/self/fd/{blobs[key]}", flags)


def start_interactor(interactor: RunningProgram, main: RunningProgram) -> tuple[int, int]:
    """Start `interactor`, and return the stdin and stdout that connect `main` to it."""
    if Path("/proc/sys/fs/suid_dumpable").read_text().strip() == "1":
        raise RuntimeError("fs.suid_dumpable=1 would let a candidate read its interactor; set it to 0")
    interactor_stdin, stdout = os.pipe()
    stdin, interactor_stdout = os.pipe()
    # Reopen the pipes, so that O_NONBLOCK is not shared with the programs.
    main.stdin_reader, interactor.stdin_reader = (
        os.open(f"/proc/self/fd/{fd}", os.O_RDONLY | os.O_NONBLOCK) for fd in (stdin, interactor_stdin)
    )
    attached = [open_blob(key) for key in interactor.spec["attach"]]
    # The kernel makes a process undumpable if its executable is unreadable, which hides its files and memory.
    os.fchmod(attached[0], 0o100)
    interactor.start(
        [interactor_stdin, interactor_stdout, interactor.capture(interactor.stderr), *attached],
        "/",
        other_process_count=1,
    )
    return stdin, stdout


def run_program(job: Message, spec: Message) -> JobMonitor:
    main = RunningProgram(spec)
    interactor = RunningProgram(job["interactor"]) if job["interactor"] else None
    monitor = JobMonitor(main, interactor, job["core"])
    relay = InteractiveRelay(monitor) if job["interactive"] else None
    if interactor:
        stdin, stdout = start_interactor(interactor, main)
    else:
        is_main = spec is job["main"]
        if relay:
            stdin = relay.stdin
        elif is_main:
            stdin = open_blob(job["stdin"])
        else:
            stdin = os.open(os.devnull, os.O_RDONLY)
        if is_main and job["checker"]:
            main.output_file = create_blob(OUTPUT)
            stdout = open_blob(OUTPUT, os.O_WRONLY)
        else:
            stdout = main.capture(main.stdout)
    fds = [stdin, stdout, main.capture(main.stderr), *map(open_blob, spec["attach"])]
    main.start(fds, directories.HOME, other_process_count=len(monitor.programs))
    if relay:
        monitor.run(relay.relay)
        relay.finish()
    else:
        monitor.run()
    return monitor


def execute_job(job: Message) -> None:
    if job["main"]["preload"]:
        preload_modules(job["main"])
    directories.write_inputs(job["files"], job["links"])
    monitors = [run_program(job, job["main"])]
    outcomes = [program.finish() for program in monitors[0].programs]
    max_collected_bytes = job["main"]["limits"]["disk_mb"] * MB + job["main"]["input_bytes"]
    files = directories.collect_files(max_collected_bytes) if job["collect"] else {}
    clean = directories.clear_directories()
    if job["checker"]:
        if outcomes[0]["status"] == "ok":
            monitors.append(run_program(job, job["checker"]))
            outcomes.append(monitors[1].main.finish())
            clean = directories.clear_directories()
        os.close(blobs.pop(OUTPUT))
    reply = {
        "outcomes": outcomes,
        "files": {name: len(data) for name, data in files.items()},
        "starved": any(monitor.starved for monitor in monitors),
        "clean": clean,
    }
    programs = [program for monitor in monitors for program in monitor.programs]
    outputs = [bytes(text) for program in programs for text in (program.stdout, program.stderr)]
    channel.send_message(reply, *outputs, *files.values())


def serve_jobs(user: int, loopback: bool, scratch: list[str]) -> None:
    directories.writable_directories.extend(scratch)
    meter.open_peak_memory_file()
    confinement.isolate_supervisor(user, loopback)
    os.umask(0o022)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    max_open_files = min(MAX_OPEN_FILES, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    resource.setrlimit(resource.RLIMIT_NOFILE, (max_open_files, max_open_files))
    channel.send_message({"ready": True})
    while True:
        job = channel.receive_message()
        if "op" in job:  # An abort of the previous job, sent before the host received its result.
            channel.read_exactly(job["size"])
            continue
        for key in job["drop"]:
            os.close(blobs.pop(key))
        for key, size in job["put"].items():
            channel.read_into(create_blob(key), size)
            fcntl.fcntl(blobs[key], fcntl.F_ADD_SEALS, SEALS)
        execute_job(job)
