"""How work reports on itself."""

import time

_SECONDS_BETWEEN_LINES = 10


class Progress:
    """Reports nothing. The command line supplies one that does."""

    def say(self, message: str) -> None:
        """Something that the user should know now, rather than at the end."""

    def start(self, label: str) -> None:
        """A pass begins."""

    def advance(self, fraction: float) -> None:
        """This much of the current pass is done."""

    def accept(self) -> None:
        """The job has passed the checks that need no cluster."""

    def poll(self) -> None:
        """Called often while work goes on. It may raise, to stop the work."""


class Lines(Progress):
    """Says how far each pass is, now and then."""

    def start(self, label: str) -> None:
        self._label = label
        self._started = self._reported = time.monotonic()

    def advance(self, fraction: float) -> None:
        now = time.monotonic()
        if fraction == 1 or now - self._reported > _SECONDS_BETWEEN_LINES:
            self._reported = now
            self.say(f"{self._label}: {fraction:.0%} in {now - self._started:.1f} s")
