"""Calls from a web worker to the agent process, with both ends in this process."""

import inspect
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client
from pathlib import Path

import pytest
from django.db import transaction
from django.utils import translation
from filelock import Timeout

from config import rpc
from config.accounts.models import User
from config.core.errors import AgentUnavailableError, ConflictError, DeskError
from config.rpc import calls, channel, serialization
from config.server.roles import ProcessRole
from sessions.agent.errors import InvalidLogError
from sessions.agent.run_manager import run_manager
from sessions.agent.session_state import create_session_lock
from sessions.log.outline import Edit, Item, TextLocation
from sessions.models import Session
from sessions.restore.plan import FileConflictError, FileRestore

REPOSITORY_DIRECTORY = Path(__file__).parents[2]


@rpc.run_in_agent_process
def rename_user(user: User, name: str, *, payload: bytes = b"") -> tuple[User, str, bytes, str]:
    User.objects.filter(pk=user.pk).update(first_name=ascii(name))
    return user, name, payload, translation.get_language()


@rpc.run_in_agent_process
def raise_error(error: DeskError | None) -> None:
    raise error or KeyError("unexpected")


@rpc.run_in_agent_process
def echo_edit(edit: Edit) -> Edit:
    return edit


@rpc.try_in_agent_process(fallback=list)
def list_numbers() -> list[int]:
    return [1]


@pytest.fixture
def web_worker(monkeypatch):
    """Make the main thread a web worker, and all other threads the agent process."""

    def get_thread_role():
        is_main = threading.current_thread() is threading.main_thread()
        return ProcessRole.WEB if is_main else ProcessRole.AGENT

    monkeypatch.setattr("config.rpc.get_process_role", get_thread_role)


@pytest.fixture
def agent_process(web_worker, transactional_db):
    with channel.serve_requests(lambda r: calls.execute_request(rpc.declared_functions, r)):
        yield


def test_every_declared_function_has_serializable_annotations():
    for package in ("config", "sessions", "quotes", "citedproxy"):
        for path in (REPOSITORY_DIRECTORY / package).rglob("*.py"):
            if "_in_agent_process" in path.read_text(encoding="utf-8"):
                import_module(
                    ".".join(path.relative_to(REPOSITORY_DIRECTORY).with_suffix("").parts)
                )
    assert "sessions.delivery.sending:_send_in_agent_process" in rpc.declared_functions
    for name, function in rpc.declared_functions.items():
        annotations = calls.get_annotations(function)
        assert annotations.keys() == {*inspect.signature(function).parameters, "return"}, name
        for annotation in annotations.values():
            assert serialization.get_adapter(annotation).pydantic_complete, name


def test_call_preserves_instances_text_and_language(agent_process):
    user, name = User.objects.create(username="caller"), "名字\r\n\ud83d\0"
    with translation.override("zh-hans"):
        assert rename_user(user, name, payload=b"\xff") == (user, name, b"\xff", "zh-hans")
    assert user.first_name == ascii(name)
    assert list_numbers() == [1]
    with transaction.atomic(), pytest.raises(RuntimeError, match="in a transaction"):
        rename_user(user, "")
    with pytest.raises(ConflictError, match="deleted meanwhile"):
        rename_user(User(pk=user.pk + 1), "")


def test_call_preserves_outline_items(agent_process):
    location = TextLocation(1, 2, 3)
    item = Item("a.0", "user", 1, 1, 1, 1.5, 1, 1, location, location, location, None, 0)
    edit = Edit("id", "owner", 1.5, "edit", "", {}, {item.id: item._replace(label="名\ud83d\0")})
    result = echo_edit(edit)
    assert result == edit and result.after[item.id].original_location.row == 3


def test_call_preserves_errors(agent_process):
    restore = FileRestore("/w", "a.py", ["k"], None, conflict="changed", resolution=None)
    for error in (InvalidLogError("100% bad"), FileConflictError([restore])):
        with pytest.raises(type(error)) as raised:
            raise_error(error)
        assert (vars(raised.value), str(raised.value)) == (vars(error), str(error))
    with pytest.raises(calls.RemoteCallError, match="KeyError"):
        raise_error(None)


def test_channel_rejects_a_client_without_the_key(agent_process, settings):
    with Client(channel.get_address()):  # an idle client must not block the others
        with pytest.raises(AuthenticationError):
            Client(channel.get_address(), authkey=settings.SECRET_KEY.encode())
        assert list_numbers() == [1]


def test_calls_without_an_agent_process(web_worker, transactional_db):
    assert list_numbers() == []
    with pytest.raises(AgentUnavailableError):
        raise_error(None)


def test_web_worker_has_no_live_state(monkeypatch, tmp_path):
    monkeypatch.setattr("config.server.roles._role", ProcessRole.WEB)
    with pytest.raises(RuntimeError, match="web worker"):
        run_manager.get_runtime_pool(tmp_path)
    with pytest.raises(RuntimeError, match="web worker"):
        run_manager.get_run(Session(pk=1))


def test_session_lock_is_reentrant_and_excludes_threads_and_processes(monkeypatch):
    monkeypatch.setattr("config.server.roles._role", ProcessRole.WEB)
    lock, other_process_lock = create_session_lock(1), create_session_lock(1)
    with ThreadPoolExecutor(1) as executor:
        with lock, lock:
            for contender in (lock, other_process_lock):
                assert isinstance(executor.submit(contender.acquire, 0).exception(), Timeout)
        with other_process_lock.acquire(0):
            assert other_process_lock.is_locked
