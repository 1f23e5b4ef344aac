from tests.support.endpoint import ScriptedReply


def make_tool_reply(*calls):
    return ScriptedReply(None, tool_calls=list(calls))


def make_write_call(content, path="candidate.txt"):
    return "write", {"path": path, "content": str(content)}


def set_replies(lab, *replies):
    """Make the endpoint give `replies` in order, and then replies with no candidate."""
    remaining_replies = iter(replies)
    lab.endpoint.script = lambda request: next(remaining_replies, "That is all.")


def get_last_message(lab, call):
    """Return the last message before model call number `call`, from 0."""
    return lab.endpoint.requests[call]["messages"][-1]["content"]


def make_read_call(path):
    return "read", {"path": path}


def get_tool_outputs(lab, call):
    """Return the outputs of the tool calls just before model call number `call`."""
    messages = lab.endpoint.requests[call]["messages"]
    start = max(index for index, message in enumerate(messages) if message["role"] == "assistant")
    return [message["content"] for message in messages[start + 1 :]]
