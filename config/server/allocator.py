"""Makes glibc's allocator return freed memory. Those of Windows and macOS do so by default."""

import os
from contextlib import suppress
lazy import ctypes

from config.limits import KB

M_MMAP_THRESHOLD, M_ARENA_MAX = -3, -8  # parameters of mallopt(3)
MMAP_THRESHOLD_BYTES = 512 * KB
MAX_ARENA_COUNT = 2


def configure_allocator() -> None:
    """Call this before the process starts its threads.

    By default glibc raises its mmap threshold to the largest block freed so far, and has an arena
    for each thread. Each thread would then keep the memory of the largest message it has handled.
    """
    with suppress(AttributeError, ValueError, OSError):  # not glibc
        if os.confstr("CS_GNU_LIBC_VERSION"):
            libc = ctypes.CDLL(None)
            libc.mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES)
            libc.mallopt(M_ARENA_MAX, MAX_ARENA_COUNT)
