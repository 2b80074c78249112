"""The files that neither the agent nor a user may read through a workspace that contains them."""

import os
from functools import lru_cache
from pathlib import Path

from django.conf import settings


def get_secret_paths() -> list[Path]:
    return _list_secret_paths(settings.DATA_DIR, settings.DSH_HOME)


def is_secret(file: Path) -> bool:
    """Return whether the resolved `file` is one of `get_secret_paths()`, or is inside one."""
    return _format_prefix(file).startswith(_resolve_prefixes(settings.DATA_DIR, settings.DSH_HOME))


def _list_secret_paths(data_directory: Path, home: Path) -> list[Path]:
    return [Path(data_directory), *(Path(home, name) for name in settings.DSH_SECRETS)]


@lru_cache(maxsize=1)
def _resolve_prefixes(data_directory: Path, home: Path) -> tuple[str, ...]:
    paths = _list_secret_paths(data_directory, home)
    return tuple(_format_prefix(os.path.realpath(path)) for path in paths)


def _format_prefix(path: Path | str) -> str:
    """Fold the case, which `realpath` does not normalize on macOS."""
    return f"{path}{os.sep}".casefold()
