"""The errors that a command reports in one line."""


class InputError(ValueError):
    """What the user gave cannot be used. The message names the file or the argument, the cause and the cure."""


class SimulationError(InputError):
    """A simulator, a scenario or a splat file cannot do what it was asked."""
