"""What the GPU check runs besides the kernel tests. pytest collects these files only when they are named."""

import os
from pathlib import Path

WORK, RESULTS = Path(os.environ["GPU_CHECK_WORK"]), Path(os.environ["GPU_CHECK_RESULTS"])
REHEARSAL = bool(os.environ["GPU_CHECK_REHEARSAL"])
