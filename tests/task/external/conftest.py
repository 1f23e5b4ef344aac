import pytest

from terrarium.config.load import load_config
from terrarium.task.catalog import find_tasks
from tests.sandbox.backends import mounting_backend  # noqa: F401


@pytest.fixture
def load_external_task(write_files):
    """Write an external task directory and load it. `suite` contains the suite's settings."""

    def write_and_load(files, directory="mine", **suite):
        config = load_config([{"suite": suite, "dry_run": True}])
        (spec,) = find_tasks([str(write_files(files, directory))], None, config)
        return spec

    return write_and_load
