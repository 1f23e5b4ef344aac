import math

import pytest

from terrarium.sandbox import Limits, run
from terrarium.sandbox.supervisor.confinement import map_id


@pytest.mark.parametrize("value", [0, -1, math.nan, math.inf])
def test_a_limit_is_a_positive_number(value):
    with pytest.raises(ValueError, match="cpu_seconds"):
        Limits(cpu_seconds=value)


@pytest.mark.parametrize(
    "name", ["", "/etc/x", "../x", "a/../../x", "a//b", "a\0", "x" * 300, "a/" * 70 + "b"]
)
def test_a_file_stays_in_the_working_directory(name):
    with pytest.raises(ValueError, match="plain relative"):
        run(["true"], files={name: ""})


def test_a_name_is_a_file_or_a_directory():
    with pytest.raises(ValueError, match="both"):
        run(["true"], files={"a": "", "a/b": ""})


@pytest.mark.parametrize("argv", ["ls -l", [], [""], ["echo", "\0"]])
def test_a_command_is_a_list_of_arguments(argv):
    with pytest.raises(ValueError, match="argv"):
        run(argv)


def test_the_supervisor_user_exists_in_its_namespace_and_is_not_root():
    assert map_id(0x7000_0000, "0 0 4294967295\n") == 0x7000_0000
    assert 1 <= map_id(0x7000_0000, "0 1000 1\n1 100000 65536\n") <= 65536
    assert map_id(0x7000_0000, "0 100000 2\n") == 1
    with pytest.raises(RuntimeError, match="only root"):
        map_id(0x7000_0000, "0 1000 1\n")
