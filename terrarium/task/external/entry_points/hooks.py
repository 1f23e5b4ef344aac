"""The hooks that every interpreter in a protected evaluator's sandbox installs at start-up."""

import builtins
import sys

from terrarium.task.rpc import guard


def _load_candidate() -> None:
    """The stub module's only statement. It is a builtin, so that the stub has no additional imports."""
    from terrarium.task.rpc import proxy

    proxy.load_namespace(sys._getframe(1).f_globals)


def install_hooks() -> None:
    vars(builtins)[_load_candidate.__name__] = _load_candidate
    sys.addaudithook(guard.handle_audit_event)
