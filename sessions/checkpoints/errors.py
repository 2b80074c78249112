"""The reasons that a turn has no checkpoint, or that a file's content is unavailable."""

from config.core.errors import ConflictError, DeskError, gettext_noop


class CheckpointError(DeskError):
    """The workspace cannot be captured. The turn runs regardless."""


class ScanCancelledError(Exception):
    pass


class MissingBlobError(ConflictError):
    def __init__(self) -> None:
        super().__init__(gettext_noop("The checkpoint no longer has this file's content."))


def convert_os_error(error: OSError) -> CheckpointError:
    return CheckpointError(
        gettext_noop("Saving it failed: %(reason)s."), reason=error.strerror or str(error)
    )
