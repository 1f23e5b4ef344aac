"""The RPC messages, and the client's request loop. Each message is a JSON array on one line.

| Sender | Message                                 | Meaning                                          |
|--------|-----------------------------------------|--------------------------------------------------|
| client | `[method, *parameters]`                 | Run the server's method with that name.          |
| server | `["value", value]`                      | The result of the request.                       |
| server | `["error", type, message, description]` | The request raised an exception.                 |
| server | `["callback", index, arguments]`        | The candidate calls a function that it was sent. |
| client | `["returned", value]`                   | The result of the callback.                      |
| client | `["raised", message]`                   | The callback raised an exception.                |

`ObjectServer` also replies with `["module", handle, functions]`, `["handle", handle]`, `["method", handle]`
and `["missing"]`. Either of its sides may wrap a message as `["generators", changes, message]`.
Every message from a server is untrusted.
"""

from collections.abc import Callable, Sequence
from typing import Any

Message = Sequence[Any]

CHANNEL_DIRECTORY = "/channel"
"""The mount that an external evaluator's sandbox shares with the candidate's."""
REQUEST_PIPE, REPLY_PIPE = f"{CHANNEL_DIRECTORY}/requests", f"{CHANNEL_DIRECTORY}/replies"
REPORT = "report"
"""The prefix of the line in which the evaluator's entry point sends its report to the host."""


def send_request(
    request: Message,
    send_and_receive: Callable[[Message], Any],
    run_callback: Callable[[int, Any], Message | None],
) -> Any:
    """Send `request`, serve the candidate's callbacks, and return the final reply.

    `run_callback(index, arguments)` returns a "returned" or "raised" message. It returns None for an invalid
    callback message, which then becomes the final reply.
    """
    message = request
    while True:
        reply = send_and_receive(message)
        match reply:
            case "callback", int(index), arguments:
                callback_result = run_callback(index, arguments)
            case _:
                return reply
        if callback_result is None:
            return reply
        message = callback_result
