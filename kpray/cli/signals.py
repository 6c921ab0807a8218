"""Termination signals end a command as Ctrl-C does, so that it writes its tables and removes its temporary files."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from kpray.process import TERMINATION_SIGNALS


@contextmanager
def interrupt_on_termination() -> Iterator[None]:
    """Exits with 128 plus the signal's number. A repeated signal does not interrupt the cleanup."""
    received: list[int] = []

    def raise_interrupt(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:
            raise KeyboardInterrupt

    for number in TERMINATION_SIGNALS:
        if signal.getsignal(number) == signal.SIG_DFL:  # `nohup` ignores SIGHUP
            signal.signal(number, raise_interrupt)
    try:
        yield
    finally:
        if received:
            sys.exit(128 + received[0])
