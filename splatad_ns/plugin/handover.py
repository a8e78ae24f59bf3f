"""Hands a segment's log from a batch to the training that it starts, which then need not read the whole drive again.

The log is pickled, so it goes only through a private temporary file, and never through a run's folder.
"""

import os
import pickle
from pathlib import Path

from splatad_ns.drive.log import DriveLog

VARIABLE = "SPLATAD_HANDED_LOG"


def handed_log() -> DriveLog | None:
    """The log that the batch has read for this training, if one has."""
    return pickle.loads(Path(os.environ[VARIABLE]).read_bytes()) if VARIABLE in os.environ else None
