import pytest

from terrarium.task.catalog import find_tasks
from tests.support.directories import write_directory


@pytest.fixture
def write_files(tmp_path):
    """Write files under `tmp_path / directory`, and return that path."""
    return lambda files, directory="mine": write_directory(tmp_path / directory, files)


@pytest.fixture
def load_task(write_files):
    """Write a task directory and load it."""

    def write_and_load(manifest, files=None, directory="mine"):
        (spec,) = find_tasks([str(write_files({"task.yaml": manifest, **(files or {})}, directory))])
        return spec

    return write_and_load
