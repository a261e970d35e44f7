"""Runs pytest, and interrupts it as soon as the sweep that started it ends or is interrupted.

The sweep holds this script's input open, and the system closes that input however the sweep ends,
kill -9 included. It imports nothing of ours, since pytest must be the first to import a plugin.
"""

import os
import runpy
import signal
import sys
import threading


def interrupt_once(*_: object) -> None:
    """Ctrl-C reaches both pytest and the sweep. A second interruption would cut reports short."""
    signal.signal(signal.SIGTERM, lambda *_: None)
    raise KeyboardInterrupt


def end_with_the_sweep(sweep: int) -> None:
    while os.read(sweep, 1):
        pass
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGTERM)  # There os.kill ends a process without any handler.
    else:
        os.kill(os.getpid(), signal.SIGTERM)  # This also wakes the main thread from a system call.


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN or number == signal.SIGTERM:
            signal.signal(number, interrupt_once)
    if sys.argv.pop(1) == "quiet":
        # Progress still goes to the sweep's output, whose descriptor is the value of IN_SWEEP.
        os.environ["_LOCOMO_IN_SWEEP"] = str(os.dup(1))
        os.dup2(2, 1)
    # A copy, because pytest's capture replaces the input.
    threading.Thread(target=end_with_the_sweep, args=[os.dup(0)], daemon=True).start()
    runpy.run_module("pytest", run_name="__main__", alter_sys=True)
