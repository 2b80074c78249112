"""Pools of worker processes. A worker imports this module before `django.setup()`."""

import gc
import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor

import django
from django.utils.module_loading import import_string

from config.lazy_imports import enable_lazy_imports
from config.server.garbage_collection import raise_gc_thresholds


def start_worker_pool(worker_count: int, warmup_function_path: str = "") -> ProcessPoolExecutor:
    """Start `worker_count` processes now. Each calls `warmup_function_path`, a dotted path."""
    os.environ["PYTHONSAFEPATH"] = "1"  # keeps the current directory out of sys.path
    executor = ProcessPoolExecutor(
        worker_count,
        multiprocessing.get_context("spawn"),
        _initialize_worker,
        (warmup_function_path,),
    )
    for _ in range(worker_count):  # a submission spawns a process if none is idle
        executor.submit(int)
    return executor


def _initialize_worker(warmup_function_path: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl+C
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    raise_gc_thresholds()
    enable_lazy_imports()
    django.setup()
    if warmup_function_path:
        import_string(warmup_function_path)()
    gc.freeze()


def _exit_with_parent() -> None:
    """Exit this process when its parent exits, even if the parent is killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
