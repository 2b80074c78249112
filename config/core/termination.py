"""Installs one handler for all termination signals."""

import signal
from collections.abc import Callable

# Closing a terminal sends SIGHUP, or on Windows SIGBREAK.
SIGNAL_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")


def handle_termination(callback: Callable[[], object]) -> None:
    """Call `callback` in the main thread at the first termination signal.

    A signal that is ignored, as under `nohup`, stays ignored. A closing terminal can send several,
    so only another Ctrl+C interrupts the shutdown.
    """
    signal_numbers = [number for number in signal.Signals if number.name in SIGNAL_NAMES]
    signal_numbers = [
        number for number in signal_numbers if signal.getsignal(number) != signal.SIG_IGN
    ]

    def handle_signal(_number: int, _frame: object) -> None:
        for number in signal_numbers:
            is_interrupt = number == signal.SIGINT
            signal.signal(number, signal.default_int_handler if is_interrupt else signal.SIG_IGN)
        callback()

    for number in signal_numbers:
        signal.signal(number, handle_signal)
