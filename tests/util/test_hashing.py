import hashlib

import pytest

from terrarium._util.hashing import MIN_CACHED_BYTES, hash_file


@pytest.mark.parametrize("size", [1, MIN_CACHED_BYTES])
def test_a_file_hash_is_correct_when_cached_and_after_a_change(tmp_path, monkeypatch, size):
    monkeypatch.setenv("TERRARIUM_CACHE", str(tmp_path / "cache"))
    file = tmp_path / "case.in"
    assert hash_file(file) is None
    for content in (b"a" * size, b"b" * (size + 1)):
        file.write_bytes(content)
        assert hash_file(file) == hash_file(file) == hashlib.sha256(content).hexdigest()
