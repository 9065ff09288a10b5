"""The one error that users are meant to see."""


class BadInput(Exception):
    """A file, setting or argument cannot be used. The message names it and the cause."""
