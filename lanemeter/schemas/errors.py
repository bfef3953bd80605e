"""Errors whose message is written for the user."""


class LanemeterError(Exception):
    """A failure that the command line reports in one line, without a traceback."""


class BadEvent(LanemeterError):
    """Input that is not an event. The message never quotes the input."""


class ConfigError(LanemeterError):
    """A configuration or setting that cannot be used."""
