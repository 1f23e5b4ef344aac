"""The elapsed time of a stage or an evaluation, excluding queueing and suspension of the sweep."""

from terrarium._util import active_time


class Clock:
    """A stopwatch that is paused while all pending requests are queued."""

    def __init__(self, elapsed: float) -> None:
        self.pending = 0
        self.last_active = active_time.get_time()
        self._elapsed = elapsed
        self._running_since: float | None = None
        self._queued = 0
        self._started = False

    def read(self) -> float:
        if self._running_since is None:
            return self._elapsed
        return self._elapsed + (active_time.get_time() - self._running_since)

    def start(self) -> None:
        self._started = True
        self._update(0, 0)

    def stop(self) -> None:
        self._started = False
        self._update(0, 0)

    def set(self, elapsed: float) -> None:
        self._elapsed += elapsed - self.read()

    def track_request(self) -> "_ClockScope":
        return _ClockScope(self, 1, 0)

    def track_queueing(self) -> "_ClockScope":
        return _ClockScope(self, 0, 1)

    def _update(self, pending: int, queued: int) -> None:
        self.last_active = now = active_time.get_time()
        if self._running_since is not None:
            self._elapsed += now - self._running_since
        self.pending += pending
        self._queued += queued
        stalled = 0 < self.pending <= self._queued
        self._running_since = now if self._started and not stalled else None


class _ClockScope:
    """Counts a `with` block as pending or queued. It is on the hot path, where `contextmanager` is slower."""

    __slots__ = ("_clock", "_pending", "_queued")

    def __init__(self, clock: Clock, pending: int, queued: int) -> None:
        self._clock, self._pending, self._queued = clock, pending, queued

    def __enter__(self) -> None:
        self._clock._update(self._pending, self._queued)

    def __exit__(self, *error: object) -> None:
        self._clock._update(-self._pending, -self._queued)
