"""Brings what happens in any page to one thread. viser runs its callbacks on many at once."""

import queue
import traceback
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from typing import Any

import viser

from splatad_ns.errors import InputError

Action = Callable[[], object]


class Events:
    def __init__(self, server: viser.ViserServer) -> None:
        self._server = server
        self._waiting: queue.SimpleQueue[Action] = queue.SimpleQueue()
        self._latest: dict[Hashable, Action] = {}

    def post(self, action: Action) -> None:
        """Queues an action, from any thread."""
        self._waiting.put(action)

    def post_latest(self, dragged: Hashable, action: Action) -> None:
        """Queues an action in place of those that wait for the same thing, so a drag does not lag behind slow
        renders."""
        self._latest[dragged] = action
        self.post(lambda: action() if self._latest[dragged] is action else None)

    def on(self, control: Any, action: Action = lambda: None) -> None:
        """Runs `action` when a user works the control, but not when we set its value. A redraw follows."""
        listen = control.on_click if isinstance(control, viser.GuiButtonHandle) else control.on_update
        listen(lambda event: self.post(action) if event.client else None)

    def take(self, patience: float | None) -> list[Action]:
        """Returns the actions that are waiting, or that come first within `patience` seconds."""
        actions = []
        with suppress(queue.Empty):
            actions.append(self._waiting.get(timeout=patience))
            while True:
                actions.append(self._waiting.get_nowait())
        return actions

    def attempt(self, actions: Iterable[Action]) -> None:
        """Runs the actions, and shows each failure in the page. One must not stop the rest, or the panel would go
        dead."""
        for action in actions:
            try:
                action()
            except (InputError, OSError) as error:
                self.tell(str(error))
            except Exception as error:
                traceback.print_exc()
                self.tell(f"The viewer failed with {error!r}. The terminal has the details.")

    @property
    def idle(self) -> bool:
        return self._waiting.empty()

    def tell(self, text: str) -> None:
        """Shows a notification in every page. It is plain text, so it may hold users' names for things."""
        for client in self._server.get_clients().values():
            client.add_notification("SplatAD", text, auto_close=15_000)


def set_value(control: viser.GuiInputHandle[Any], value: Any) -> None:
    """Sets a control. Nothing is sent if it has that value, so that a user who is typing is left alone."""
    if control.value != value:
        control.value = value
