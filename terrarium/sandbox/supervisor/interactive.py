"""Relay lines between the host and a program, whose wall clock runs only while the host waits for it."""

import os
import select

from . import channel
from .monitor import JobMonitor


class InteractiveRelay:
    def __init__(self, monitor: JobMonitor) -> None:
        self.monitor = monitor
        self.stdin, self._sink = os.pipe()
        os.set_blocking(self._sink, False)
        self._unsent = bytearray()
        self._relayed_bytes = self._searched_bytes = 0
        self._reply_requested = self._closing = self._closed = False
        monitor.clock_running = False
        monitor.register(0, self._receive_input)

    def _receive_input(self) -> None:
        message = channel.receive_message()
        self._unsent += channel.read_exactly(message["size"])
        self._reply_requested = message["op"] == "listen"
        self._closing = not self._reply_requested
        self.monitor.clock_running = True
        if message["op"] == "abort":
            self.monitor.stop(self.monitor.main)
        if not self._closed:
            self._write_input()

    def _write_input(self) -> None:
        try:
            del self._unsent[: os.write(self._sink, self._unsent)]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self._unsent.clear()
        if self._unsent:
            self.monitor.register(self._sink, self._write_input, select.POLLOUT)
            return
        self.monitor.unregister(self._sink)
        if self._closing:
            self._close()

    def _close(self) -> None:
        if not self._closed:
            os.close(self._sink)
        self._closed = True

    def relay(self) -> None:
        if not self._reply_requested:
            return
        output = self.monitor.main.stdout
        end = output.rfind(b"\n", self._searched_bytes) + 1
        self._searched_bytes = len(output)
        if end:
            channel.send_message(
                {"lines": end - self._relayed_bytes}, bytes(output[self._relayed_bytes : end])
            )
            self._relayed_bytes = end
            self._reply_requested = self.monitor.clock_running = False

    def finish(self) -> None:
        """Wait until the host expects a reply, so that the job's result answers exactly one message."""
        self._close()
        while not self.monitor.clock_running:
            channel.read_exactly(channel.receive_message()["size"])
            self.monitor.clock_running = True
