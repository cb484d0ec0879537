"""Why one model stands still while the others go on."""

from typing import Literal, NamedTuple

Cause = Literal[
    # These pass by themselves, once Kafka or the registry is mended.
    "missing_topic",
    "not_authorized",
    "no_leader",
    "unreadable",
    "schema_registry",
    "open_transaction",
    # This passes when the replica has the state's settings again.
    "reconfigured",
    # These last until the next start or reload.
    "gap",
    "replaced",
    "bug",
]


class Pause(NamedTuple):
    cause: Cause
    text: str


class Halt(Exception):
    """The model cannot go on in this run."""

    def __init__(self, cause: Cause, text: str) -> None:
        self.pause = Pause(cause, text)
