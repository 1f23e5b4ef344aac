import hashlib
import json
import os
from contextlib import nullcontext
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import UnixStreamServer
from threading import Thread
from unittest.mock import Mock

import pytest
from docker.errors import APIError, ImageNotFound

from terrarium import sandbox
from terrarium.errors import UsageError
from terrarium.sandbox import image
from terrarium.sandbox.job import Job, Program
from tests.sandbox.backends import require_backend


@pytest.fixture
def no_docker(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")


def test_the_daemon_of_the_current_docker_context_is_used(monkeypatch, tmp_path):
    """Docker Desktop and a rootless installation each set the current Docker context."""
    meta = tmp_path / "contexts/meta" / hashlib.sha256(b"rootless").hexdigest() / "meta.json"
    meta.parent.mkdir(parents=True)
    endpoints = {"docker": {"Host": f"unix://{tmp_path}/d", "SkipTLSVerify": False}}
    meta.write_text(json.dumps({"Name": "rootless", "Metadata": {}, "Endpoints": endpoints}))
    (tmp_path / "config.json").write_text('{"currentContext": "rootless"}')
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    for name in ("DOCKER_HOST", "DOCKER_CONTEXT"):
        monkeypatch.delenv(name, raising=False)

    class Daemon(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b'HTTP/1.0 200 OK\r\n\r\n{"ApiVersion": "1.44", "Id": "from-the-context"}')

    with UnixStreamServer(f"{tmp_path}/d", Daemon) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        assert image.find_image() == "from-the-context"
        server.shutdown()


def test_the_description_names_the_toolchain(backend):
    described = backend.describe()
    assert described["compiler"].startswith("g++")
    assert described["python"].startswith("Python 3.")
    assert bool(described["image"]) == (described["backend"] == "docker")


def test_auto_prefers_the_built_image():
    assert require_backend("docker").image == sandbox.prepare_backend("auto").image


def test_auto_without_docker_takes_bubblewrap(request):
    require_backend("bubblewrap")
    request.getfixturevalue("no_docker")
    assert sandbox.prepare_backend("auto").backend == "bubblewrap"


@pytest.mark.parametrize(
    ("choice", "advice"),
    [
        ("auto", "install bubblewrap"),
        ("docker", "start Docker"),
        ("bubblewrap", "install"),
        ("none", "choose"),
    ],
)
def test_there_is_no_running_without_a_sandbox(choice, advice, no_docker, monkeypatch):
    monkeypatch.setenv("PATH", "/absent")
    with pytest.raises(UsageError, match=advice) as raised:
        sandbox.prepare_backend(choice)
    assert "\n" not in str(raised.value)


def test_a_directory_among_the_system_files_can_be_hidden():
    require_backend("bubblewrap")
    directory = Path("/usr/include/c++")
    setup = sandbox.prepare_backend("bubblewrap", hide=[directory])
    instance = setup.start()
    [outcome] = instance.run(Job(Program(["ls", str(directory)], sandbox.Limits())), setup.cores[0])
    instance.close()
    assert any(directory.iterdir())
    assert (outcome.status, outcome.stdout) == ("ok", b"")


@pytest.mark.parametrize(
    ("pull", "refused", "base"),
    [
        (True, False, image.OFFICIAL_BASE),
        (True, True, image.FALLBACK_BASE),
        (False, False, image.FALLBACK_BASE),
    ],
)
def test_the_fallback_base_is_used_only_without_a_registry(pull, refused, base, monkeypatch, tmp_path):
    client, bootstrap = Mock(), Mock()
    client.images.get.side_effect = ImageNotFound("")
    client.images.pull.side_effect = APIError("") if refused else None
    client.images.build.return_value = Mock(id="built"), []
    monkeypatch.setenv("TERRARIUM_CACHE", str(tmp_path))
    monkeypatch.setattr(image, "connect_docker", lambda: nullcontext(client))
    monkeypatch.setattr(image, "_build_fallback_base", bootstrap)
    assert image.ensure_image(pull=pull) == "built"
    assert client.images.build.call_args.kwargs["buildargs"] == {"BASE": base}
    assert (client.images.pull.called, bootstrap.called) == (pull, base == image.FALLBACK_BASE)


def test_a_missing_sandbox_is_not_an_evaluator_error(no_docker, monkeypatch):
    monkeypatch.setenv("PATH", "/absent")
    monkeypatch.setattr(sandbox.pool, "_setup", None)
    with pytest.raises(sandbox.SandboxError, match="no working sandbox"):
        sandbox.run(["true"])


@pytest.mark.parametrize("failures", [2, 3])
def test_a_download_that_the_mirror_drops_is_tried_twice_more(tmp_path, monkeypatch, failures):
    (program := tmp_path / "debootstrap").write_text(
        f'#!/bin/sh\nmkdir "$6"\n[ "${{6##*root}}" -gt {failures} ] || {{ echo E: no libgcc; exit 1; }}\n'
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    if failures < image.MAX_BOOTSTRAP_ATTEMPTS:
        assert image._run_debootstrap(tmp_path, "Debian", "mirror").is_dir()
    else:
        with pytest.raises(sandbox.SandboxError, match="debootstrap failed: E: no libgcc"):
            image._run_debootstrap(tmp_path, "Debian", "mirror")
