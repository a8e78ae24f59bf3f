"""Becomes the command that its arguments give, and ends it when the pipe on standard input closes.

A worker that is killed cannot stop its children, but the system closes its end of the pipe. This must be started as
the leader of a process group.
"""

import os
import signal
import sys

if __name__ == "__main__":
    group = os.getpid()
    if os.fork() == 0:
        os.read(0, 1)
        os.killpg(group, signal.SIGKILL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.execv(sys.argv[1], sys.argv[1:])
