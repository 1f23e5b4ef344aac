"""Commands and edits that the leaderboard's tests share."""

import json
import subprocess


def run_command(lab, *arguments, status=0):
    done = lab.run(*arguments)
    assert done.status == status, done.out + done.err
    return done.out + done.err


def run_git(directory, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *arguments], cwd=directory, check=True, capture_output=True)


def submit_engine(lab, *arguments, author="Newcomer", status=0):
    return run_command(
        lab, "submit", "board", "optimizers=[mine]", f"author={author}", *arguments, status=status
    )


def find_submission(board, prefix):
    [path] = (board / "submissions").glob(f"{prefix}-*")
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def edit_json(path, edit):
    document = json.loads(path.read_text())
    edit(document)
    path.write_text(json.dumps(document))
