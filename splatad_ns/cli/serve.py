"""`splatad serve`."""

import logging
import signal
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from splatad_ns.cli.terminal import CommandError, choose_device, note, say, stopping_in_one_line
from splatad_ns.serving.hosting import LOG, Address

PORTS = {"sensorsim": 50051, "neuroncap": 8000}


@stopping_in_one_line("Close other programs, or serve fewer runs.")
def serve(
    runs: list[Path],
    /,
    protocol: Literal["sensorsim", "neuroncap"],
    port: int | None = None,
    host: str = "127.0.0.1",
    scenario: Path | None = None,
    parked: tuple[str, ...] = (),
    adjust_poses: bool = True,
    allow_hosts: tuple[str, ...] = (),
    device: Literal["cpu", "cuda"] | None = None,
) -> None:
    """Render for a closed-loop simulator, until Ctrl+C.

    Args:
        runs: Runs' folders, their config.yml or scene files. NeuroNCAP takes one.
        protocol: sensorsim is the gRPC service of AlpaSim and CARLA's NuRec client. neuroncap is NeuroNCAP's HTTP.
        port: By default 50051 for sensorsim and 8000 for neuroncap. 0 takes any that is free.
        host: The address to listen on. There is no authentication, so whoever can reach it can render.
        scenario: A YAML file with lighting and terrain; for sensorsim, also with actors, cameras and lidars.
        parked: For neuroncap: the track ids of parked objects that its scenarios name. They are listed as actors.
        adjust_poses: For neuroncap: give the dataset's camera poses the corrections that training found.
        allow_hosts: For neuroncap: more names by which clients call this machine, such as a container's.
        device: By default, a CUDA GPU if there is one.
    """
    if not runs or (protocol == "neuroncap" and len(runs) > 1):
        raise CommandError("Give at least one run. NeuroNCAP's requests name no scene, so its server takes only one.")
    if protocol == "sensorsim" and (parked or allow_hosts or not adjust_poses):
        raise CommandError("--parked, --no-adjust-poses and --allow-hosts are for neuroncap. Leave them out.")
    address = Address(host, PORTS[protocol] if port is None else port)
    address.listen().close()  # loading takes a while
    from splatad_ns.simulation import Scenario, Simulator  # PyTorch would slow the other verbs

    given, chosen = Scenario.load(scenario) if scenario else Scenario(), choose_device(device)
    simulators = [Simulator.load(run, chosen) for run in runs]
    with _printing_log():
        if protocol == "sensorsim":
            from splatad_ns.serving.sensorsim import server as sensorsim

            server = sensorsim.serving(simulators, given, address)
        else:
            from splatad_ns.serving.neuroncap import server as neuroncap
            from splatad_ns.serving.neuroncap.renderer import Renderer

            server = neuroncap.serving(Renderer(simulators[0], given, parked, adjust_poses), address, allow_hosts)
        with server as address, _until_stopped():
            say(f"Serving {', '.join(each.name for each in simulators)} by {protocol} at {address} until Ctrl+C.")
            while True:
                time.sleep(0.2)  # another thread may get the signal, which would not end a long sleep
    say("Stopped.")


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.ERROR:
            note(record.getMessage())
            return
        say(f"Error: {record.getMessage()}", "red")
        if record.exc_info:
            traceback.print_exception(*record.exc_info)


@contextmanager
def _printing_log() -> Iterator[None]:
    LOG.addHandler(printer := _Printer())
    try:
        yield
    finally:
        LOG.removeHandler(printer)


@contextmanager
def _until_stopped() -> Iterator[None]:
    """Ctrl-C or SIGTERM ends what is inside, and is no error."""
    before = {number: signal.signal(number, signal.default_int_handler) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
