import pytest

from tests.golden.conftest import check_record, check_requests


def test_new_behaviour_can_be_recorded_only_under_a_new_version(tmp_path):
    file = tmp_path / "part.json"
    check_record(file, {"part": 1}, ["old"], record=True)
    check_record(file, {"part": 1}, ["old"], record=False)
    with pytest.raises(AssertionError, match="raise one of"):
        check_record(file, {"part": 1}, ["new"], record=True)
    with pytest.raises(AssertionError, match="make golden"):
        check_record(file, {"part": 2}, ["new"], record=False)
    check_record(file, {"part": 2}, ["new"], record=True)
    check_record(file, {"part": 2}, ["new"], record=False)


def test_a_failure_shows_the_line_of_the_request_that_changed(tmp_path):
    def make_requests(instruction):
        contents = ["Unrelated.", f"# Task\n{instruction}\nReply with code."]
        return [{"messages": [{"role": "user", "content": content}]} for content in contents]

    file = tmp_path / "engine.json"
    check_requests(file, {"engine": 1}, make_requests("Be brief."), record=True)
    with pytest.raises(AssertionError, match=r"-Be brief\.\s+\+Be thorough\."):
        check_requests(file, {"engine": 1}, make_requests("Be thorough."), record=False)
