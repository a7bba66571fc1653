"""What a cluster file holds."""

from typing import Annotated, Any, Literal

from daskfcm.options import Options, Word, option


class ClusterConfig(Options):
    """Where the work runs."""

    type: Annotated[Literal["threads", "local", "scheduler"], Word] = option(
        ..., "The kind of cluster.", "'threads', 'local' or 'scheduler'"
    )
    options: dict[str, Any] = option(
        {}, "Passed to the class that starts or joins it.", "a mapping of names to values"
    )
