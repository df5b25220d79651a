"""Ctrl-C, or a scheduler's SIGTERM. The code that it lands in may swallow it, or raise it as some other error."""

import os
import signal
import sys
import threading

_received: list[int] = []


def interrupted() -> bool:
    return bool(_received)


def watch_for_interruption() -> None:
    def interrupt(number: int, _: object) -> None:
        _received.append(number)
        raise KeyboardInterrupt

    def repeat_if_lost(unraisable: sys.UnraisableHookArgs) -> None:
        # Python drops what is raised inside a finaliser.
        if _received and unraisable.exc_type is KeyboardInterrupt:
            threading.Timer(0.01, os.kill, (os.getpid(), _received[0])).start()
        else:
            sys.__unraisablehook__(unraisable)

    sys.unraisablehook = repeat_if_lost
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)
