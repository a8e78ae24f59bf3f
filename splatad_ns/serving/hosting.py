"""What both servers share: the address, the thread that renders, and how a request's failure is told."""

import errno
import logging
import socket
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from splatad_ns.errors import InputError, within_memory

LOG = logging.getLogger("splatad_ns.serving")
MAX_CALLS = 64
"""That may be running or waiting at once."""
GRACE = 5.0
"""Seconds that the calls in progress get when the server stops."""
LONGEST_MESSAGE = 600
"""Characters. A message quotes the request, and gRPC sends it in a header."""

T = TypeVar("T")


class NotFoundError(InputError):
    """A request names a scene, a sensor or a call that does not exist."""


class UnsupportedError(InputError):
    """A request asks for something of the protocol that this server lacks."""


class UnfitSceneError(InputError):
    """A request needs a kind of sensor that the scene lacks."""


class OverLimitError(InputError):
    """A request is too large, or asks for too much work."""


class BusyError(InputError):
    """The server cannot take a request now."""


class WebPageError(InputError):
    """A request comes from a page in a browser."""


class Address(NamedTuple):
    host: str = "127.0.0.1"
    port: int = 0
    """0 stands for any that is free."""

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def listen(self) -> socket.socket:
        """Opens the port. Raises `InputError` if that cannot be done."""
        if not 0 <= self.port < 2**16 or not self.host:
            raise InputError("--host must not be empty, and --port must be from 0 to 65535.")
        try:
            return socket.create_server(self, family=socket.AF_INET6 if ":" in self.host else socket.AF_INET)
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise InputError(
                    f"Port {self.port} on {self.host} is taken. Stop the program that has it, or give another --port."
                ) from error
            raise InputError(f"Cannot listen on {self} ({error.strerror}). Give another --host or --port.") from error


class RenderThread(ThreadPoolExecutor):
    """Renders take turns on one thread. Each already uses every core, and memory stays that of one."""

    def __init__(self) -> None:
        super().__init__(1, "render")

    def queue(self, work: Callable[[], T], is_wanted: Callable[[], bool]) -> Future[T]:
        """Has the work done when its turn comes, unless its client has given up by then."""

        def if_wanted() -> T:
            if not is_wanted():
                raise BusyError("The call was cancelled or ran out of time before its turn.")
            with within_memory("Ask for a smaller image, or close other programs."):
                return work()

        return self.submit(if_wanted)


def check_no_page(headers: Mapping[str, object]) -> None:
    """Browsers send these headers, which a page cannot leave out. Other programs send neither."""
    if "origin" in headers or headers.get("sec-fetch-site", "none") != "none":
        raise WebPageError("This server takes no requests from web pages. Call it from a program.")


def reported(call: str, error: Exception) -> str:
    """Logs why a call failed, and returns the message for its client. Some clients never look at one."""
    expected = isinstance(error, InputError)
    message = str(error) if expected else f"The server failed with {error!r}. Its log has the traceback."
    if len(message) > LONGEST_MESSAGE:
        message = f"{message[: LONGEST_MESSAGE // 2]} … {message[-LONGEST_MESSAGE // 2 :]}"
    LOG.error("%.100s: %s", call, message, exc_info=None if expected else error)
    return message


@contextmanager
def about(part: str) -> Iterator[None]:
    """Inside, a `ValueError` becomes an `InputError` that names this part of the request."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{part}: {error}") from error
    except ValueError as error:
        raise InputError(f"{part}: {error}.") from error
