"""How work reports on itself."""


class Progress:
    """Reports nothing. The command line supplies one that does."""

    def say(self, message: str) -> None:
        """Something that the user should know now, rather than at the end."""

    def start(self, label: str) -> None:
        """A pass begins."""

    def advance(self, fraction: float) -> None:
        """This much of the current pass is done."""
