"""Claude through the Messages API, behind the Chat Completions shape."""
