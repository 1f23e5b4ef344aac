"""The environment of a repository's commands: a set of Python packages, or the user's Docker image."""

import io
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from terrarium import sandbox
from terrarium.errors import UsageError
from terrarium.sandbox import environments, pool
from terrarium.sandbox.supervisor.directories import HOME
from terrarium.sandbox.types import DEFAULT_VIEW, View

# The sandbox's supervisor must start as /usr/bin/python3, without the image's entry point.
_ADAPTER_DOCKERFILE = """FROM {image}
USER 0
RUN test -x /usr/bin/python3 || ln -s "$(command -v python3)" /usr/bin/python3
ENTRYPOINT []
"""


@dataclass(frozen=True)
class CommandEnvironment:
    links: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    image: str | None = None
    view: View = DEFAULT_VIEW

    @contextmanager
    def activate(self) -> Iterator[None]:
        previous_setup = pool.get_setup()
        if self.image:
            sandbox.set_backend(replace(previous_setup, backend="docker", image=self.image))
        try:
            yield
        finally:
            sandbox.set_backend(previous_setup)


def find_import_roots(targets: Collection[str], files: Collection[str]) -> list[str]:
    """Return the paths that an editable install would add, so that no other copy is imported."""
    top_directories = {name.partition("/")[0] for name in targets if "/" in name and name.endswith(".py")}
    packages = {top for top in top_directories if f"{top}/__init__.py" in files}
    roots = []
    if "src" in top_directories - packages:
        roots.append(f"{HOME}/repository/src")
    if packages:
        roots.append(f"{HOME}/repository")
    return roots


def get_image_id(name: str) -> str:
    from docker.errors import APIError

    from terrarium.sandbox.container import connect_docker

    try:
        with connect_docker() as client:
            try:
                return str(client.images.get(name).id)
            except APIError:
                raise UsageError(f"Docker has no image {name!r}; pull or build it first") from None
    except sandbox.SandboxError as error:
        raise UsageError(f"the image {name!r} needs Docker: {error}") from None


def from_image(name: str, id: str) -> CommandEnvironment:
    from docker.errors import BuildError

    from terrarium.sandbox.container import connect_docker

    with connect_docker() as client:
        image_variables = client.images.get(id).attrs["Config"].get("Env") or []
        dockerfile = io.BytesIO(_ADAPTER_DOCKERFILE.format(image=id).encode())
        tag = f"terrarium-task:{id.removeprefix('sha256:')[:12]}"
        try:
            adapted_image, _ = client.images.build(
                fileobj=dockerfile, tag=tag, forcerm=True, rm=True, network_mode="none"
            )
        except BuildError:
            raise UsageError(f"the image {name!r} needs sh, and python3 of version 3.10 or newer") from None
    environment = CommandEnvironment(
        variables=dict(entry.split("=", 1) for entry in image_variables), image=adapted_image.id
    )
    try:
        with environment.activate():
            sandbox.run(["true"])
    except sandbox.SandboxError as error:
        raise UsageError(f"the image {name!r} needs python3 of version 3.10 or newer: {error}") from None
    return environment


def from_packages(packages: environments.Environment) -> CommandEnvironment:
    if packages.directory:
        return CommandEnvironment(variables=packages.variables, view=packages.view)
    # Commands use the name `python`, which the system may not provide.
    links = dict.fromkeys(["env/bin/python", "env/bin/python3"], "/usr/bin/python3")
    return CommandEnvironment(links, {"PATH": f"{HOME}/env/bin:/opt/terrarium:/usr/bin:/bin"})
