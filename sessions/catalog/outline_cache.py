"""Caches outlines: recently used ones in memory, and those of large logs also on disk."""

import pickle
import threading
import uuid
import zlib
from collections import defaultdict
from contextlib import suppress
from functools import cache
from pathlib import Path

from django.conf import settings

from config.core.files import write_atomically
from config.core.sized_cache import SizedCache
from config.limits import KB
from sessions import log as log_package
from sessions.event_bus import event_bus
from sessions.log.fold import fold_log
from sessions.log.outline import Outline, TextLocation
from sessions.log.reader import Log

EVICTION_TOPIC = "evict-outline"
MAX_CACHED_ITEMS = 40_000
MIN_CACHED_OUTLINES = 4
MIN_UNSAVED_BYTES = 256 * KB  # less than this folds in a few milliseconds

_memory_cache = SizedCache[Path, Outline](MAX_CACHED_ITEMS, MIN_CACHED_OUTLINES)
_fold_locks: dict[Path, threading.Lock] = defaultdict(threading.Lock)
_saved_offsets: dict[str, int] = {}


def read_log(path: Path, *, for_index: bool = False) -> Log:
    """Return the log at `path` with an up-to-date outline.

    If `for_index` is true, the Log also holds the newly folded texts, and its outline is not added
    to the memory cache.
    """
    texts: dict[TextLocation, str] | None = {} if for_index else None
    with _fold_locks[path]:
        cached_outline = _memory_cache.get_value(path)
        previous_outline = cached_outline or _load_from_disk(path)
        outline = fold_log(path, previous_outline, texts)
        if not for_index or cached_outline:
            _memory_cache.put_value(path, outline, len(outline.items))
        if for_index or previous_outline is None:
            _save_to_disk(path, outline)
    return Log(path, outline, texts)


def evict_outline(path: Path) -> None:
    """Delete the outline of `path` from the disk, and from the memory of every server process."""
    _get_cache_path(path).unlink(missing_ok=True)
    event_bus.broadcast_message(EVICTION_TOPIC, path=str(path))


def _evict_from_memory(path: str) -> None:
    _memory_cache.delete_value(Path(path))


event_bus.register_handler(EVICTION_TOPIC, _evict_from_memory)


@cache
def _compute_fold_version() -> int:
    """Return a checksum of the fold's source code, so that a change invalidates cached outlines."""
    sources = sorted(Path(log_package.__file__).parent.glob("*.py"))
    return zlib.crc32(b"".join(source.read_bytes() for source in sources))


def _get_cache_path(path: Path) -> Path:
    return Path(settings.CACHE_DIR, "outlines", uuid.uuid5(uuid.NAMESPACE_URL, ascii(path)).hex)


def _load_from_disk(path: Path) -> Outline | None:
    with suppress(Exception):  # a missing, truncated or incompatible file is a cache miss
        with _get_cache_path(path).open("rb") as file:
            if pickle.load(file) != _compute_fold_version():
                return None
            outline: Outline = pickle.load(file)
        _saved_offsets[outline.generation] = outline.end_offset
        return outline
    return None


def _save_to_disk(path: Path, outline: Outline) -> None:
    if outline.end_offset - _saved_offsets.get(outline.generation, 0) < MIN_UNSAVED_BYTES:
        return
    content = pickle.dumps(_compute_fold_version()) + pickle.dumps(outline)
    with suppress(OSError):  # for example a full disk: reading works without the cache
        write_atomically(_get_cache_path(path), content)
        _saved_offsets[outline.generation] = outline.end_offset
