"""Signals as a flag, so that work stops at a step boundary rather than wherever it is."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_interruptible = threading.Event()


@contextmanager
def recording_signals(*signals: int) -> Iterator[list[int]]:
    """A list that gains each of these signals as it arrives."""
    received: list[int] = []
    catchable = signals if threading.current_thread() is threading.main_thread() else ()

    def note(number: int, _: object) -> None:
        received.append(number)
        if _interruptible.is_set():
            _interruptible.clear()
            raise Interrupted(number)

    before = {number: signal.signal(number, note) for number in catchable}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def interruptible() -> Iterator[None]:
    """Here a noted signal raises `Interrupted` at once: for work that is long, and loses nothing by being cut."""
    _interruptible.set()
    try:
        yield
    finally:
        _interruptible.clear()


class Interrupted(KeyboardInterrupt):
    """Work stopped for a signal, with its checkpoints written."""

    def __init__(self, number: int) -> None:
        self.number = number
