"""Both ends of a call from a web worker to the agent process."""

import inspect
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any, get_type_hints

from django.conf import settings
from django.core.exceptions import ObjectDoesNotExist
from django.db import OperationalError, connection
from django.db.models import Model
from django.urls import set_script_prefix
from django.utils import timezone, translation

from config.core.errors import DeskError
from config.rpc.channel import Message, send_request
from config.rpc.serialization import dump_value, load_value

logger = logging.getLogger(__name__)
get_annotations = cache(get_type_hints)


class RemoteCallError(Exception):
    """A function raised an unexpected exception in the agent process, which logged its traceback."""


def call_function[R](
    name: str,
    function: Callable[..., R],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    *,
    is_use_case: bool,
) -> R:
    """Execute `function`, which is declared as `name`, in the agent process."""
    if not connection.in_atomic_block:
        connection.close()  # the call may be long, and the pool is small
    elif is_use_case:
        raise RuntimeError(
            f"{name} was called in a transaction, which the agent process cannot see"
        )
    annotations = get_annotations(function)
    arguments = inspect.signature(function).bind(*args, **kwargs).arguments
    response = send_request(
        {
            "function": name,
            "arguments": {key: dump_value(annotations[key], v) for key, v in arguments.items()},
            "language": translation.get_language(),
            "time_zone": timezone.get_current_timezone_name(),
        }
    )
    for value in arguments.values() if is_use_case else ():
        if isinstance(value, Model):
            with suppress(ObjectDoesNotExist):
                value.refresh_from_db()
    match response:
        case {"result": data}:
            result: R = load_value(annotations["return"], data)
            return result
        case {"error": data}:
            raise load_value(DeskError, data)
        case {"os_error": reason}:
            raise OSError(reason)
    raise RemoteCallError(f"{name} raised {response['exception']} in the agent process")


def execute_request(functions: Mapping[str, Callable[..., Any]], request: Message) -> Message:
    """Execute the one of `functions` that `request` names, and return the response."""
    name = request["function"]
    set_script_prefix(settings.URL_PREFIX)
    try:
        import_module(name.partition(":")[0])  # declares its functions
        function = functions[name]
        annotations = get_annotations(function)
        with translation.override(request["language"]), timezone.override(request["time_zone"]):
            try:
                arguments = request["arguments"].items()
                result = function(**{key: load_value(annotations[key], v) for key, v in arguments})
            except DeskError as error:
                return {"error": dump_value(DeskError, error)}
            return {"result": dump_value(annotations["return"], result)}
    except (OSError, OperationalError) as error:  # usually a full or read-only disk
        logger.exception("%s failed", name)
        return {"os_error": str(getattr(error, "strerror", None) or error)}
    except Exception as error:
        logger.exception("%s failed", name)
        return {"exception": type(error).__name__}
