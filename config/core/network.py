"""Classification of network addresses."""

from ipaddress import ip_address


def is_loopback_host(host: str | None) -> bool:
    """Return whether `host` is `localhost` or a loopback IP address without brackets.

    Other names are not resolved, because their addresses can change after the check.
    """
    try:
        return ip_address(host or "").is_loopback
    except ValueError:
        return host == "localhost"
