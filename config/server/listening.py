"""The listening socket, and the validation of the addresses in the environment."""

import errno
import socket
from ipaddress import ip_address

from django.conf import settings

from config.core.errors import DeskError, gettext_noop

DEFAULT_PORT = 8765
FALLBACK_PORT_COUNT = 20
BACKLOG = 2048


def create_listener(port: int | None) -> socket.socket:
    """Listen on `port`. If it is None, local mode uses the first free port from 8765."""
    host = _parse_ip_address("DESK_BIND", settings.ENVIRONMENT.desk_bind)
    if not settings.TEAM_MODE and not ip_address(host).is_loopback:
        raise DeskError(
            gettext_noop("DESK_BIND reaches beyond this machine, which needs DESK_PUBLIC_URL.")
        )
    get_proxy_address()  # reports an invalid value before a web worker starts
    host = host if settings.TEAM_MODE else "127.0.0.1"
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    candidate_port = DEFAULT_PORT if port is None else port
    has_fallback = port is None and not settings.TEAM_MODE
    last_port = candidate_port + (FALLBACK_PORT_COUNT if has_fallback else 0)
    while True:
        try:
            listener = socket.create_server((host, candidate_port), family=family, backlog=BACKLOG)
        except (OSError, OverflowError) as error:
            is_unavailable = getattr(error, "errno", None) in (errno.EADDRINUSE, errno.EACCES)
            if candidate_port == last_port or not is_unavailable:
                raise DeskError(
                    gettext_noop("Cannot listen on port %(port)s: %(reason)s"),
                    port=candidate_port,
                    reason=error,
                ) from error
            candidate_port += 1
        else:
            # Accepted sockets inherit it. asyncio does not set it on those of this listener.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener


def get_proxy_address() -> str | None:
    """Return the IP address of the trusted proxy, or None in local mode."""
    address = _parse_ip_address("DESK_TRUSTED_PROXY", settings.ENVIRONMENT.desk_trusted_proxy)
    return address if settings.TEAM_MODE else None


def _parse_ip_address(setting_name: str, value: str) -> str:
    """Normalize `value` to an IP address, in the format that a socket reports.

    A host name can resolve to several addresses, so it raises a DeskError that names
    `setting_name`.
    """
    try:
        return str(ip_address("127.0.0.1" if value == "localhost" else value))
    except ValueError:
        raise DeskError(
            gettext_noop("%(setting)s must be one IP address."), setting=setting_name
        ) from None
