"""Declares the functions that a web worker executes in the agent process.

In any other process, a declared function is a plain call.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

from config.core.errors import AgentUnavailableError
from config.server.roles import ProcessRole, get_process_role
lazy from config.rpc.calls import call_function

type Function = Callable[..., Any]

# The undecorated functions, by "module:name". The agent process executes no others.
declared_functions: dict[str, Function] = {}


def reject_web_worker() -> None:
    """Raise in a web worker, so that an undeclared use of a runtime or of live state fails."""
    if get_process_role() == ProcessRole.WEB:
        raise RuntimeError(
            "A web worker has no runtime or live state. Use run_in_agent_process on the caller."
        )


def run_in_agent_process[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Declare a use case. It raises AgentUnavailableError while the agent process is down.

    pydantic serializes its arguments and result by their annotations. Model instances among the
    arguments are refreshed afterwards, since a plain call could have changed them.
    """
    name = _declare_function(function)

    @wraps(function)
    def call_use_case(*args: P.args, **kwargs: P.kwargs) -> R:
        if get_process_role() != ProcessRole.WEB:
            return function(*args, **kwargs)
        return call_function(name, function, args, kwargs, is_use_case=True)

    return call_use_case


def try_in_agent_process[**P, R](
    *, fallback: Callable[[], Any]
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Declare a function that returns `fallback()` while the agent process is down."""

    def decorate_function(function: Callable[P, R]) -> Callable[P, R]:
        name = _declare_function(function)

        @wraps(function)
        def call_with_fallback(*args: P.args, **kwargs: P.kwargs) -> R:
            if get_process_role() != ProcessRole.WEB:
                return function(*args, **kwargs)
            try:
                return call_function(name, function, args, kwargs, is_use_case=False)
            except AgentUnavailableError:
                result: R = fallback()
                return result

        return call_with_fallback

    return decorate_function


def _declare_function(function: Function) -> str:
    name = f"{function.__module__}:{function.__qualname__}"
    declared_functions[name] = function
    return name
