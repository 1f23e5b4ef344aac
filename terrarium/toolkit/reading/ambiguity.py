"""The error with which any step of reading a reply declines to guess."""


class AmbiguousReply(Exception):
    """The reply appears to hold a candidate, but not for certain. The message is shown to the model."""
