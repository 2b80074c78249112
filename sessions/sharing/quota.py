"""Limits the disk space that one user's pushed sessions take."""

import os
from pathlib import Path

from django.conf import settings

from config import limits
from config.core.errors import TooLargeError, gettext_noop


class QuotaExceededError(TooLargeError):
    """The user's pushed data would exceed DESK_PUSH_QUOTA_MB."""


def check_quota(home_directory: Path, added_bytes: int) -> None:
    """Raise unless `added_bytes` more fit in `home_directory`. The caller must hold its lock."""
    quota_mb = settings.ENVIRONMENT.desk_push_quota_mb
    used_bytes = sum(
        os.lstat(f"{directory}/{name}").st_size
        for directory, _directory_names, file_names in os.walk(home_directory)
        for name in file_names
    )
    if used_bytes + added_bytes > quota_mb * limits.MB:
        raise QuotaExceededError(
            gettext_noop(
                "This push would exceed your quota of %(quota)s MB, of which %(used)s MB are used. "
                "Delete some pushed sessions on the server."
            ),
            quota=quota_mb,
            used=round(used_bytes / limits.MB, 1),
        )
