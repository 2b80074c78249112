"""Validates a stored log with the runtime, and caches the result until the log changes."""

import json
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
lazy from importlib.metadata import version

from django.conf import settings

from config.core.errors import ConflictError, DeskError
from config.core.files import write_atomically
from sessions.agent.errors import ForkRequiredError, InvalidLogError
from sessions.agent.run_manager import run_manager
from sessions.catalog.discovery import read_file_signature
from sessions.models import Session


def get_cached_error(log_path: Path) -> InvalidLogError | None:
    """Return the error if the runtime has rejected this version of the log. Start no runtime."""
    reason = _read_result(log_path)
    return InvalidLogError(reason) if reason else None


def validate_log(session: Session, *, has_preset: bool) -> DeskError | None:
    """Return the error with which the runtime refuses to load the log of `session`, if any.

    `has_preset` selects the runtime that the next turn needs, so that only one is started.
    """
    log_path = session.log_file
    if (reason := _read_result(log_path)) is not None:
        return InvalidLogError(reason) if reason else None
    signature = _compute_signature(log_path)
    try:
        _call_validator(session, has_preset)
    except InvalidLogError as error:
        _write_result(log_path, signature, str(error.values["reason"]))
        return error
    # Other errors, such as a duplicate session id, are not cached: they depend on other files.
    except ConflictError as error:
        return ForkRequiredError(error.template, **error.values)
    except DeskError as error:
        return error
    _write_result(log_path, signature, "")
    return None


def _call_validator(session: Session, has_preset: bool) -> None:
    runtime_pool = run_manager.get_runtime_pool(session.home.directory)
    with runtime_pool.lease_runtime(use_presets=has_preset) as runtime:
        runtime.bridge.check_log(session.dsh_id)


@cache
def _get_runtime_version() -> str:
    return version("deepseek-harness-sdk")


def _compute_signature(log_path: Path) -> str:
    with suppress(OSError):
        return f"{_get_runtime_version()} {read_file_signature(log_path)}"
    return ""


def _get_cache_path(log_path: Path) -> Path:
    """Return the result file for `log_path`, which the server, commands and workers share."""
    name = uuid.uuid5(uuid.NAMESPACE_URL, ascii(log_path)).hex
    return Path(settings.CACHE_DIR, "validation", f"{name}.json")


def _read_result(log_path: Path) -> str | None:
    """Return the rejection reason, "" for a valid log, or None if no current result is cached."""
    with suppress(OSError, ValueError, TypeError):
        signature, reason = json.loads(_get_cache_path(log_path).read_bytes())
        if signature == _compute_signature(log_path):
            return str(reason)
    return None


def _write_result(log_path: Path, signature: str, reason: str) -> None:
    with suppress(OSError):  # a missing result is computed again
        write_atomically(_get_cache_path(log_path), json.dumps([signature, reason]).encode())
