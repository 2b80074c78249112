"""Garbage collector settings for Desk's processes."""

import gc


def raise_gc_thresholds() -> None:
    """Collect less often, since imports and outlines allocate many small acyclic objects."""
    gc.set_threshold(50_000, 20, 100)
