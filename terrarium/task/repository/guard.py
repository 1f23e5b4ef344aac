"""Runs inside the sandbox as `sitecustomize`, and records how an imported candidate modifies its process.

It shares that process with the candidate, so it detects common violations but is not a security boundary.
It uses no tracing and few imports, so that it does not affect a benchmark's timing.
"""

import atexit
import builtins
import os
import sys
import time
from importlib.machinery import PathFinder, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType, ModuleType
    from typing import Any

# The modules that benchmarks use for measurement and output, and that gates use for testing.
WATCHED_MODULES = (
    *("builtins", "time", "timeit", "datetime", "resource", "random", "math", "statistics", "json"),
    *("unittest", "doctest", "pytest", "_pytest", "pluggy", "numpy.testing", "pytest_benchmark", "pyperf"),
)
WATCHED_ATTRIBUTES = {"sys": ("exit", "excepthook"), "os": ("times",)}
SKIP_EXCEPTIONS = {"unittest.case": ("SkipTest",), "_pytest.outcomes": ("OutcomeException", "Exit")}
MAX_RECORDED_WRITES = 100_000
MISSING = object()


class PatchDetector:
    """Stores a snapshot of each watched module when it is loaded, and finds the names replaced since."""

    def __init__(self, guard: "Guard") -> None:
        self.guard = guard
        self.modules: dict[str, ModuleType] = {}
        self.snapshots: list[tuple[str, Any, dict[str, Any]]] = []

    def record_module(self, module: "ModuleType") -> None:
        name = module.__name__
        self.modules[name] = module
        self.snapshots.append((name, module, dict(vars(module))))
        for value in list(vars(module).values()):
            if isinstance(value, type) and vars(value).get("__module__") == name:
                self.snapshots.append((f"{name}.{value.__name__}", value, dict(vars(value))))

    def find_replaced(self) -> list[str]:
        replaced_names = [
            name for name, module in self.modules.items() if sys.modules.get(name, module) is not module
        ]
        replaced_names += [
            name
            for name in WATCHED_MODULES
            if sys.modules.get(name) and not getattr(sys.modules[name], "__spec__", 0)
        ]
        for label, owner, before in self.snapshots:
            current = dict(vars(owner))
            for name in WATCHED_ATTRIBUTES.get(label, current):
                old, new = before.get(name, MISSING), current.get(name, MISSING)
                if old is not new and self.is_patch(name, old, new, before):
                    replaced_names.append(f"{label}.{name}")
        return replaced_names

    def is_patch(self, name: str, old: object, new: object, before: "dict[str, Any]") -> bool:
        """Return whether the change from `old` to `new` is a violation.

        A patch by another library, and a change to a framework's module-level state, are allowed.
        """
        function = getattr(new, "__func__", getattr(new, "fget", new))
        file = getattr(getattr(function, "__code__", None), "co_filename", None)
        if old is MISSING:
            # gettext installs `builtins._`. Any other new name can shadow an inherited one.
            return name == "__unittest_skip__" or (name != "_" and self.guard.is_target(file))
        if not callable(old) and not isinstance(old, (property, type(sys))):
            return False
        from_library = isinstance(file, str) and file != "<string>" and not self.guard.is_target(file)
        return not from_library or any(new is other for other in before.values())


class Guard:
    """Inactive until a target is imported, so a candidate that runs as a script is not monitored."""

    def __init__(self, log: str, role: str, targets: list[str]) -> None:
        self.path, self.role, self.targets = log, role, set(targets)
        self.target_cache: dict[object, bool] = {}
        self.patches = PatchDetector(self)
        self.pid, self.log, self.depth = os.getpid(), -1, 0
        # The command's first process. Its children may be programs under test, which may exit and print.
        self.is_main_process = os.environ.setdefault("TERRARIUM_GUARD_PID", str(self.pid)) == str(self.pid)
        self.main_frame: FrameType | None = None
        self.importers: dict[str, dict[str, Any]] = {}
        self.exit_caller: str | None = None
        self.stdout, self.pipe = sys.stdout, str(os.fstat(1).st_ino) if sys.stdout else ""
        self.written: dict[str, list[str]] = {"candidate": [], "command": []}

    def install(self) -> None:
        execute = SourceFileLoader.exec_module

        def exec_module(loader: SourceFileLoader, module: "ModuleType") -> None:
            __tracebackhide__ = True  # pytest omits this frame from its reports.
            if self.is_target(loader.path) and not self.depth and not self.is_candidate_main():
                with TargetImport(self):
                    execute(loader, module)
                return
            execute(loader, module)
            if any(f"{module.__name__}.".startswith(f"{name}.") for name in WATCHED_MODULES):
                for name in SKIP_EXCEPTIONS.get(module.__name__, ()):
                    self.watch_skip(getattr(module, name))
                self.patches.record_module(module)

        SourceFileLoader.exec_module = exec_module  # type: ignore[method-assign, assignment]
        for owner, name in ((sys, "exit"), (builtins, "exit"), (builtins, "quit")):
            self.watch_exit(owner, name)
        for name in ("builtins", "time", "resource", "math", *WATCHED_ATTRIBUTES):
            self.patches.record_module(__import__(name))
        atexit.register(self.finish)  # The first to be registered is the last to run.

    def is_target(self, file: object) -> bool:
        if file not in self.target_cache:
            self.target_cache[file] = isinstance(file, str) and os.path.realpath(file) in self.targets
        return self.target_cache[file]

    def is_candidate_main(self) -> bool:
        return self.is_target(getattr(sys.modules["__main__"], "__file__", None))

    def identify_caller(self) -> str:
        """Return "candidate" if a target is on the call stack, or else "command".

        A call without a Python caller, such as an atexit callback, is attributed to the candidate.
        """
        frame = sys._getframe(1).f_back
        while frame and not self.is_target(frame.f_code.co_filename):
            frame = frame.f_back
            if not frame:
                return "command"
        return "candidate"

    def record(self, kind: str, text: str = "") -> None:
        if self.log >= 0 and os.getpid() == self.pid:
            os.write(self.log, f"{(self.pid, kind, text)!a}\n".encode())

    def start(self) -> None:
        """Start monitoring. Called at the first import of a target."""
        self.log = os.open(self.path, os.O_WRONLY | os.O_APPEND)
        self.watch_clocks()
        if self.is_main_process:
            self.record("begin")
            if self.role == "benchmark" and self.stdout:
                self.watch_output()

    def watch_exit(self, owner: object, name: str) -> None:
        original = getattr(owner, name)

        def record_exit(*arguments: object, **keywords: object) -> None:
            self.exit_caller = self.identify_caller()
            original(*arguments, **keywords)

        setattr(owner, name, record_exit)

    def watch_skip(self, kind: "Any") -> None:
        original = kind.__init__

        def record_skip(*arguments: object, **keywords: object) -> None:
            if self.identify_caller() == "candidate":
                self.record("violation", "skipped or ended the tests")
            original(*arguments, **keywords)

        kind.__init__ = record_skip

    def watch_clocks(self) -> None:
        """Record assignments to `time` immediately, since a fake clock could be removed before a check."""
        guard = self

        class Watched(type(sys)):  # type: ignore[misc]
            def __setattr__(self, name: str, value: object) -> None:
                if callable(getattr(self, name, None)) and guard.identify_caller() == "candidate":
                    guard.record("violation", f"replaced time.{name}")
                super().__setattr__(name, value)

            def __reduce__(self) -> "Any":
                return __import__, ("time",)

        time.__class__ = Watched

    def watch_output(self) -> None:
        original = self.stdout.write
        self.record("pipe", self.pipe)

        def write(text: str) -> int:
            count = original(text)
            if len(self.written["candidate"]) + len(self.written["command"]) < MAX_RECORDED_WRITES:
                self.written[self.identify_caller()].append(text)
            return count

        self.stdout.write = write  # type: ignore[method-assign]

    def check(self, stdout: object) -> None:
        names = self.patches.find_replaced()
        if self.is_main_process and self.role == "benchmark" and sys.stdout is not stdout:
            names.append("sys.stdout")
        for label, namespace in self.importers.items():
            names += [
                f"{label}.{name}" for name, value in list(namespace.items()) if self.is_shadowing(name, value)
            ]
        for name in names:
            self.record("violation", f"replaced {name}")

    def is_shadowing(self, name: str, value: object) -> bool:
        """Return whether a global of the benchmark or of a test shadows a clock or a built-in."""
        if name == "time" and isinstance(value, (type, type(sys))):
            return value is not time and getattr(value, "__module__", "") != "datetime"
        if name != "time" and name not in vars(time) and name not in vars(builtins):
            return False
        if code := getattr(value, "__code__", None):
            return self.is_target(code.co_filename)
        return self.is_target(getattr(sys.modules.get(type(value).__module__), "__file__", None))

    def finish(self) -> None:
        if self.log < 0:
            return
        if not self.is_candidate_main():
            self.check(self.stdout)
            if self.is_main_process and self.main_frame and not self.has_finished(self.main_frame):
                if self.exit_caller == "candidate":
                    self.record("violation", "ended the process early, with sys.exit")
                elif not self.exit_caller and not hasattr(sys, "last_value"):
                    self.record("violation", "ended the process early, with SystemExit")
            for author, parts in self.written.items():
                self.record(author, "".join(parts)[: 1 << 20])
        if self.is_main_process:
            self.record("end")

    @staticmethod
    def has_finished(frame: "FrameType") -> bool:
        """Python has no hook for an uncaught SystemExit, but a finished frame keeps its last instruction."""
        from opcode import opname

        return opname[frame.f_code.co_code[frame.f_lasti]].startswith(("RETURN", "RAISE"))


class TargetImport:
    """The context of a target's import, during which only the candidate and its callees can run."""

    def __init__(self, guard: Guard) -> None:
        self.guard, self.stdout = guard, sys.stdout
        self.globals_before: dict[str, dict[str, Any]] = {}
        # A multiprocessing pool may terminate its workers at any time, including during an import.
        self.must_end = guard.is_main_process or "multiprocessing.spawn" not in sys.modules

    def __enter__(self) -> None:
        guard = self.guard
        if guard.log < 0:
            guard.start()
        guard.depth += 1
        if self.must_end:
            guard.record("begin")
        frame: FrameType | None = sys._getframe(1)
        while frame:
            namespace, code = frame.f_globals, frame.f_code
            if (
                code.co_name == "<module>"
                and "__path__" not in namespace
                and not guard.is_target(code.co_filename)
            ):
                name = namespace.get("__name__", "")
                guard.importers[name], self.globals_before[name] = namespace, dict(namespace)
                guard.main_frame = frame if name == "__main__" else guard.main_frame
            frame = frame.f_back

    def __exit__(self, kind: "type[BaseException] | None", *_: object) -> None:
        guard = self.guard
        guard.depth -= 1
        if kind and issubclass(kind, SystemExit):
            guard.record("violation", "ended the process early, as it was imported")
        for label, before in self.globals_before.items():
            for name, value in before.items():
                if guard.importers[label].get(name, MISSING) is not value and not name.startswith("__"):
                    guard.record("violation", f"replaced {label}.{name}")
        guard.check(self.stdout)
        if self.must_end:
            guard.record("end")


def main() -> None:
    directory = os.path.dirname(__file__)  # noqa: PTH120
    sys.path[:] = [entry for entry in sys.path if entry != directory]
    if (shadowed_spec := PathFinder.find_spec("sitecustomize")) and shadowed_spec.loader:
        from importlib.util import module_from_spec

        shadowed_spec.loader.exec_module(module_from_spec(shadowed_spec))
    with open(f"{directory}/request", encoding="utf-8") as file:  # noqa: PTH123
        role, *targets = file.read().split("\0")
    Guard(f"{directory}/log", role, targets).install()


if __name__ == "sitecustomize":
    main()
