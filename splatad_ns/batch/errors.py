"""What goes wrong with a batch."""

from splatad_ns.errors import InputError


class BatchError(InputError):
    """A batch, or one of its jobs, cannot be run. The message names the file or the key, the cause and the cure."""
