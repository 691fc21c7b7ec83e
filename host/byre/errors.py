"""The one error that users see."""


class ByreError(Exception):
    """A fault that the user can mend. The message is one line: the fact, its place and the fix."""
