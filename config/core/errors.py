"""User-facing errors. This module does not import Django, so pure modules can raise them."""

from collections.abc import Callable


def gettext_noop(message: str) -> str:
    """Mark `message` for extraction. The view or command that displays it translates it."""
    return message


class DeskError(Exception):
    """An expected error with a one-line message: `template`, interpolated with `values`.

    `ErrorResponseMiddleware` converts it to a response with `status`, and `DeskCommand` to an exit
    message.
    """

    status = 400

    def __init__(self, template: str, **values: object) -> None:
        super().__init__(template % values if values else template)
        self.template = template
        self.values = values

    def translate_message(self, translate: Callable[[str], str]) -> str:
        text = translate(self.template)
        return text % self.values if self.values else text


class ConflictError(DeskError):
    """The request is valid, but conflicts with the current state of its target."""

    status = 409


class TooLargeError(DeskError):
    status = 413


class AgentUnavailableError(DeskError):
    """A web worker cannot reach the agent process."""

    status = 503

    def __init__(self) -> None:
        super().__init__(
            gettext_noop(
                "The server's agent process is not running, so sessions can only be read. "
                "Try again in a moment."
            )
        )
