"""The settings under `limits`, which end stages that make no progress."""

from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt


class StageLimits(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    idle_calls: PositiveInt | None = None
    """Maximum consecutive model calls without a new evaluation. None means 100, or 8 if embedded."""
    repeats: PositiveInt = 1000
    """Maximum consecutive repeated evaluations and shell commands without a new evaluation."""
    unaided_candidates: PositiveInt = 1000
    """Maximum consecutive new candidates without a model call, when only dollars or tokens are capped."""
    same_failures: PositiveInt = 3
    """Maximum candidates that fail with the same error as the first, on a task without any score."""
    truncated_replies: PositiveInt = 8
    """The number of truncated replies that stops a sweep in which no engine has had a complete one."""
    silence_seconds: PositiveFloat = 600
    """The time without a request after which an engine is considered hung."""
    grace_seconds: PositiveFloat = 30
    """The time for which an engine may keep running after a refusal without a new evaluation."""
    worker_seconds: PositiveFloat = 30
    """The time without a message from a cluster worker after which its work is reassigned."""
    outage_seconds: PositiveFloat = 600
    """The time for which a failing call is retried before the sweep pauses."""
