"""The gRPC server."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from splatad_ns.errors import InputError
from splatad_ns.serving import hosting
from splatad_ns.serving.hosting import GRACE, MAX_CALLS, Address, RenderThread, check_no_page, reported
from splatad_ns.serving.sensorsim.scene import ServedScene
from splatad_ns.serving.sensorsim.service import REQUESTS, Service
from splatad_ns.simulation import Scenario, Simulator

SERVICES = ("/nre.grpc.protos.sensorsim.SensorsimService", "/nurec.grpc.protos.sensorsim.SensorsimService")
MAX_BYTES = 2**20
"""Of a request: six cameras with a thousand objects each. Protobuf parses it in Python."""
CODES: dict[type[Exception], grpc.StatusCode] = {
    InputError: grpc.StatusCode.INVALID_ARGUMENT,
    hosting.NotFoundError: grpc.StatusCode.NOT_FOUND,
    hosting.UnsupportedError: grpc.StatusCode.INVALID_ARGUMENT,
    hosting.UnfitSceneError: grpc.StatusCode.FAILED_PRECONDITION,
    hosting.OverLimitError: grpc.StatusCode.RESOURCE_EXHAUSTED,
    hosting.BusyError: grpc.StatusCode.UNAVAILABLE,
    hosting.WebPageError: grpc.StatusCode.PERMISSION_DENIED,
    Exception: grpc.StatusCode.INTERNAL,
}


@contextmanager
def serving(simulators: Sequence[Simulator], scenario: Scenario, address: Address) -> Iterator[Address]:
    """Serves the scenes under their drives' names while inside. It gives the address, with the port that it took."""
    names = [simulator.name for simulator in simulators]
    if len(set(names)) < len(names):
        raise InputError(f"Two runs are of the drive '{max(names, key=names.count)}'. Give each a server of its own.")
    scenes = {simulator.name: ServedScene(simulator, scenario) for simulator in simulators}
    # By default gRPC shares a port with any other server of its kind, and each gets some of the calls.
    options = [("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", MAX_BYTES)]
    with RenderThread() as renders, ThreadPoolExecutor(MAX_CALLS, "call") as calls:
        server = grpc.server(calls, [_Calls(scenes, renders)], options=options, maximum_concurrent_rpcs=MAX_CALLS)
        try:
            port = server.add_insecure_port(str(address))
        except RuntimeError as error:
            address.listen().close()  # which names the cause
            raise InputError(f"gRPC cannot listen on {address}. Give another --host or --port.") from error
        server.start()
        try:
            yield address._replace(port=port)
        finally:
            server.stop(GRACE).wait()


class _Calls(grpc.GenericRpcHandler):
    def __init__(self, scenes: dict[str, ServedScene], renders: RenderThread) -> None:
        self.scenes, self.renders = scenes, renders

    def service(self, details: grpc.HandlerCallDetails) -> grpc.RpcMethodHandler:
        """A unary call is a stream of one on the wire. Taken as a stream, one that gRPC drops can be logged."""
        return grpc.stream_unary_rpc_method_handler(partial(self._answer, details.method))

    def _answer(self, path: str, received: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        service, _, call = path.rpartition("/")
        if service not in SERVICES or call not in REQUESTS:
            error = hosting.UnsupportedError(f"There is no call {path}. The known ones are: {', '.join(REQUESTS)}.")
            context.abort(grpc.StatusCode.UNIMPLEMENTED, reported(call, error))
        try:
            check_no_page(dict(context.invocation_metadata()))
            request = _parsed(call, received)
            return getattr(Service(self.scenes, partial(self._in_turn, context)), call)(request).SerializeToString()
        except Exception as error:
            code = next(CODES[kind] for kind in type(error).__mro__ if kind in CODES)
            return context.abort(code, reported(call, error))

    def _in_turn(self, context: grpc.ServicerContext, work: Callable[[], Any]) -> Any:
        return self.renders.queue(work, context.is_active).result()


def _parsed(call: str, received: Iterator[bytes]) -> Any:
    with suppress(StopIteration, grpc.RpcError):
        try:
            return REQUESTS[call].FromString(next(received))
        except (DecodeError, UnicodeDecodeError) as error:
            raise InputError(f"The request is not a message for {call}: {error}") from error
    raise hosting.OverLimitError(f"The request was cut off, or is over the limit of {MAX_BYTES:,} bytes.")
