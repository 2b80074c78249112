"""Tells before a turn whether its workspace is past a limit of checkpoints."""

import os
import time
from functools import lru_cache
from pathlib import Path

from sessions.checkpoints import changes, scanning
from sessions.checkpoints.errors import CheckpointError, convert_os_error
from sessions.log.outline import Outline

CACHE_SECONDS = 10


def predict_checkpoint_error(outline: Outline) -> CheckpointError | None:
    """Return why the next turn will have no checkpoint, or None. The workspace must be local."""
    if not scanning.is_enabled():
        return None
    workspace = os.path.realpath(changes.get_workspace(outline, outline.turn_count + 1))
    return _find_error(Path(workspace), int(time.monotonic() // CACHE_SECONDS))


@lru_cache(maxsize=16)
def _find_error(workspace: Path, period: int) -> CheckpointError | None:
    """`period` is only part of the cache key."""
    try:
        scanning.check_workspace(workspace)
    except CheckpointError as error:
        return error.with_traceback(None)  # whose frames hold the listing of the workspace
    except OSError as error:
        return convert_os_error(error)
    return None
