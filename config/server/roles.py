"""The role of this process. Only team mode on PostgreSQL has more than one server process."""

from enum import StrEnum


class ProcessRole(StrEnum):
    STANDALONE = "standalone"  # a single-process server, a command or the supervisor
    WEB = "web"  # serves HTTP, and holds no runtime
    AGENT = "agent"  # holds the runtimes and approvals, watches the logs and indexes them


_role = ProcessRole.STANDALONE


def get_process_role() -> ProcessRole:
    return _role


def set_process_role(role: ProcessRole) -> None:
    global _role
    _role = role
