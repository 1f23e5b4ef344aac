"""`terrarium new engine NAME` and `terrarium new task NAME`"""

from terrarium.cli import split_settings
from terrarium.errors import UsageError

USAGE = """\
usage: terrarium new engine NAME
       terrarium new task NAME [kind=python|prompt|repository]

Writes a working starting point under engines/ or tasks/ of the current directory,
and prints its path. It never overwrites a file."""


def main(arguments: list[str]) -> int:
    positional, settings = split_settings(arguments)
    match positional + settings:
        case ["engine", name]:
            from terrarium.checks.new_engine import create_engine

            print(create_engine(name))
        case ["task", name, *kind] if len(kind) < 2 and all(setting.startswith("kind=") for setting in kind):
            from terrarium.checks.new_task import create_task

            print(create_task(name, *(setting.removeprefix("kind=") for setting in kind)))
        case _:
            received = f", not {' '.join(arguments)!r}" if arguments else ""
            raise UsageError(f"new takes `engine NAME` or `task NAME [kind=KIND]`{received}")
    return 0
