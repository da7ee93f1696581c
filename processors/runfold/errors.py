"""The failures that a user can act on. Each message is one line and names what to change."""


class RunfoldError(Exception):
    """Shown to the user as it is, with no traceback."""


class InvalidEvent(RunfoldError):
    """An event that is rejected. The message never quotes the payload, which may hold secrets."""


class InvalidInput(RunfoldError):
    """A wrong argument, setting or file."""


class NotFound(RunfoldError):
    """No such run, job, dataset or journal."""


class CursorGone(RunfoldError):
    """The feed no longer continues from this cursor: it was trimmed, or Redis lost its tail."""


class Unavailable(RunfoldError):
    """Redis or Kafka is away or full. Trying again is safe."""
