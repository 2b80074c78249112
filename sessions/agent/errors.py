"""User-facing exceptions for the errors of the DSH runtime."""

import sys

from config.core.errors import ConflictError, DeskError, gettext_noop
from sessions.agent.bridge_schemas import ErrorCode, ImageRejection
from sessions.log.events import Route

MAX_REASON_LENGTH = 300


class ForkRequiredError(ConflictError):
    """The operation is impossible on this session, but possible on a fork of it."""


class SessionLockedError(ForkRequiredError):
    def __init__(self, *, is_busy: bool = False) -> None:
        if is_busy:
            message = gettext_noop("DSH is working in this session. Wait for it, or use a fork.")
        elif sys.platform == "win32":
            message = gettext_noop(
                "This session is in use by DSH, which locks every session that it has shown. "
                "Quit DSH from the tray, set up hand-over with “dsh-desk link”, or use a fork."
            )
        else:
            message = gettext_noop(
                "This session is in use by DSH, which locks every session that it has shown. "
                "Quit DSH, set up hand-over with “dsh-desk link”, or use a fork."
            )
        super().__init__(message)


class InvalidLogError(ForkRequiredError):
    """The runtime's validator rejects the stored log. The result holds until the file changes."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            gettext_noop("Desk's DSH runtime cannot load this log: %(reason)s"), reason=reason
        )


class MixedEncodingsError(DeskError):
    """The runtime rejects every session of the home, so a fork would fail too."""

    status = 409

    def __init__(self, path: str) -> None:
        super().__init__(
            gettext_noop(
                "DSH refuses a home with both compressed and uncompressed logs. "
                "Move those of one kind out of it. One of them is %(path)s."
            ),
            path=path,
        )


class ModelUnavailableError(ConflictError):
    """The provider is configured, but does not offer the session's model or reasoning effort."""

    def __init__(self, route: Route, *, is_effort_unsupported: bool = False) -> None:
        if is_effort_unsupported:
            message = gettext_noop(
                "The model %(model)s does not support the reasoning effort “%(effort)s”. "
                "Choose another effort or model."
            )
        else:
            message = gettext_noop(
                "The provider %(provider)s does not list the model %(model)s. Choose another model."
            )
        super().__init__(
            message, provider=route.provider, model=route.model, effort=route.reasoning_effort
        )


class ImageRejectedError(ConflictError):
    """The runtime does not accept the attached image `name`."""

    def __init__(self, name: str, rejection: ImageRejection) -> None:
        match rejection.code:
            case "IMAGE_DIMENSION_TOO_LARGE" | "IMAGE_TOO_MANY_PIXELS":
                message = gettext_noop(
                    "The image %(name)s is over DSH's limit of %(side)s pixels for a side, or "
                    "%(megapixels)s megapixels in total. Remove it, and attach a smaller copy."
                )
            case "IMAGE_TOO_LARGE" | "IMAGES_TOO_LARGE":
                message = gettext_noop(
                    "The image %(name)s is over DSH's limit for the file size. "
                    "Remove it, and attach a smaller copy."
                )
            case _:
                message = gettext_noop(
                    "The image %(name)s is truncated, or is not a valid PNG, JPEG, GIF or WebP "
                    "file. Remove it, and attach another copy."
                )
        super().__init__(
            message,
            name=name,
            side=rejection.max_image_dimension,
            megapixels=f"{rejection.max_image_pixels / 1e6:g}",
        )


class StalePlanError(ConflictError):
    def __init__(self) -> None:
        super().__init__(
            gettext_noop("The session has changed since the preview. Review it again.")
        )


class SessionBusyError(ConflictError):
    def __init__(self) -> None:
        super().__init__(gettext_noop("The agent is still working here. Wait for it, or stop it."))


class RuntimeStoppedError(DeskError):
    status = 502


def build_runtime_error(code: ErrorCode, detail: str) -> DeskError:
    """Return the exception for the bridge's error `code`."""
    reason = detail[:MAX_REASON_LENGTH]
    match code:
        case ErrorCode.INVALID_LOG:
            return InvalidLogError(reason)
        case ErrorCode.MIXED_ENCODINGS:
            return MixedEncodingsError(detail)
        case ErrorCode.SESSION_LOCKED:
            return SessionLockedError()
        case ErrorCode.STALE_PLAN:
            return StalePlanError()
        case ErrorCode.NOT_WRITABLE:
            return DeskError(
                gettext_noop("DSH's directory cannot be written: %(reason)s"), reason=reason
            )
        case ErrorCode.UNKNOWN:
            return ConflictError(gettext_noop("The DSH runtime refused: %(reason)s"), reason=reason)
