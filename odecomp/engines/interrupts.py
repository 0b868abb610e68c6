"""Answering Ctrl-C for a while in a way of our own."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import current_thread, main_thread


@contextmanager
def on_interrupt(answer: Callable[[], None]) -> Iterator[None]:
    """Only in the main thread. A program that handles the signal itself is left to do so."""
    usual = signal.getsignal(signal.SIGINT)
    if current_thread() is not main_thread() or usual is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, lambda *_: answer())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
