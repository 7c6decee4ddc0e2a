"""The error that the fitting layer raises."""


class InputError(ValueError):
    """The arrays or options cannot be fitted. The message names the cause and the remedy."""
