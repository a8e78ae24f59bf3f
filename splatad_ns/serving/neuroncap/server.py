"""The HTTP server, on Tornado."""

import asyncio
import ipaddress
import json
import socket
from collections.abc import Awaitable, Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from http import HTTPStatus
from typing import Any

from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPServerRequest
from tornado.iostream import StreamClosedError
from tornado.web import Application, RequestHandler, stream_request_body

from splatad_ns.errors import InputError
from splatad_ns.serving import hosting
from splatad_ns.serving.hosting import GRACE, MAX_CALLS, Address, RenderThread, check_no_page, reported
from splatad_ns.serving.neuroncap.renderer import Renderer

CALLS = {
    "alive": "GET",
    "start_time": "GET",
    "get_actors": "GET",
    "set_actor_scale": "POST",
    "update_actors": "POST",
    "render_image": "POST",
}
MAX_BYTES = 32 * 2**20
"""Of a request's body."""
MAX_DISCARDED = 8 * MAX_BYTES
"""A larger body is read up to here and thrown away, since most clients read no reply until they have sent it all."""
PATIENCE = 60.0
"""Seconds for which a connection may stall."""
STATUSES: dict[type[Exception], HTTPStatus] = {
    InputError: HTTPStatus.BAD_REQUEST,
    hosting.NotFoundError: HTTPStatus.NOT_FOUND,
    hosting.OverLimitError: HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    hosting.BusyError: HTTPStatus.SERVICE_UNAVAILABLE,
    hosting.WebPageError: HTTPStatus.FORBIDDEN,
    Exception: HTTPStatus.INTERNAL_SERVER_ERROR,
}


@dataclass
class _Site:
    renderer: Renderer
    renders: RenderThread
    names: Collection[str]
    """By which it may be called, besides any IP address."""
    calls: set[RequestHandler] = field(default_factory=set)
    """Those in progress."""


@contextmanager
def serving(renderer: Renderer, address: Address, names: Collection[str] = ()) -> Iterator[Address]:
    """Serves while inside, also under these host `names`. It gives the address, with the port that it took."""
    with address.listen() as listener, RenderThread() as renders, ThreadPoolExecutor(1, "http") as thread:
        host, port = listener.getsockname()[:2]
        own = [] if ipaddress.ip_address(host).is_loopback else [socket.gethostname()]
        site = _Site(renderer, renders, {name.lower() for name in ("localhost", address.host, *own, *names)})
        loop, stop = asyncio.new_event_loop(), asyncio.Event()
        running = thread.submit(loop.run_until_complete, _listen(site, listener, stop))
        try:
            yield address._replace(port=port)
        finally:
            loop.call_soon_threadsafe(stop.set)
            running.result()
            renders.shutdown(cancel_futures=True)
            loop.close()


async def _listen(site: _Site, listener: socket.socket, stop: asyncio.Event) -> None:
    application = Application([("/(.*)", _Handler, {"site": site})], log_function=lambda _: None)
    limits: dict[str, Any] = {"max_body_size": MAX_DISCARDED, "idle_connection_timeout": PATIENCE}
    server = HTTPServer(application, body_timeout=PATIENCE, **limits)
    listener.setblocking(False)
    server.add_socket(listener)
    await stop.wait()
    server.stop()
    with suppress(TimeoutError):
        async with asyncio.timeout(GRACE):
            while site.calls:
                await asyncio.sleep(0.05)
    await server.close_all_connections()


@stream_request_body
class _Handler(RequestHandler):
    def initialize(self, site: _Site) -> None:
        self.site, self.body, self.size, self.gone = site, bytearray(), 0, False
        self.refusal: InputError | None = None

    def prepare(self) -> Awaitable[None] | None:
        try:
            _check_caller(self.request, self.site.names)
            if CALLS.get(self.path_args[0]) != self.request.method:
                known = ", ".join(f"{method} /{call}" for call, method in CALLS.items())
                raise hosting.NotFoundError(f"There is no such call. The known ones are: {known}.")
            if len(self.site.calls) >= MAX_CALLS:
                raise hosting.BusyError(f"{MAX_CALLS} calls are in progress already. Wait for their replies.")
            self.site.calls.add(self)
        except InputError as error:
            self.refusal = error
        stated = self.request.headers.get("Content-Length", "")
        return self._fail(_too_large()) if stated.isdecimal() and float(stated) > MAX_DISCARDED else None

    def data_received(self, chunk: bytes) -> None:
        self.size += len(chunk)
        if self.size > MAX_BYTES:
            self.refusal = self.refusal or _too_large()
        if not self.refusal:
            self.body += chunk

    async def _answer(self, call: str) -> None:
        try:
            if self.refusal:
                raise self.refusal
            reply: Any = True if call == "alive" else await self._in_turn(getattr(self.site.renderer, call))
        except Exception as error:
            await self._fail(error)
            return
        content, kind = reply if call == "render_image" else (json.dumps(reply), "application/json")
        self.set_header("Content-Type", kind)
        await self._send(content)

    get = post = put = patch = delete = head = options = _answer  # type: ignore[assignment]

    async def _in_turn(self, method: Callable[..., Any]) -> Any:
        work = partial(method, bytes(self.body)) if self.request.method == "POST" else method
        return await asyncio.wrap_future(self.site.renders.queue(work, lambda: not self.gone))

    async def _fail(self, error: Exception) -> None:
        self.set_status(next(STATUSES[kind] for kind in type(error).__mro__ if kind in STATUSES))
        self.set_header("Content-Type", "application/json")
        await self._send(json.dumps({"detail": reported(f"{self.request.method} {self.request.path}", error)}))

    async def _send(self, content: bytes | str) -> None:
        self.set_header("X-Content-Type-Options", "nosniff")
        try:
            with suppress(StreamClosedError):
                await self.finish(content)
        finally:
            self._release()

    def on_connection_close(self) -> None:
        super().on_connection_close()
        self.gone = True
        self._release()

    def _release(self) -> None:
        """Tornado's objects refer to each other, so a large body would stay until the next garbage collection."""
        self.site.calls.discard(self)
        self.body, self.refusal = bytearray(), None


def _check_caller(request: HTTPServerRequest, names: Collection[str]) -> None:
    """An unknown host name may be that of a site whose DNS points here."""
    check_no_page(request.headers)
    if request.host_name not in names:
        try:
            ipaddress.ip_address(request.host_name.strip("[]"))
        except ValueError:
            cure = "Call the server by its address, or start it with that name in --allow-hosts."
            raise hosting.WebPageError(f"The host '{request.host_name}' is not known. {cure}") from None


def _too_large() -> InputError:
    return hosting.OverLimitError(f"The request is over the limit of {MAX_BYTES:,} bytes.")
