"""The real runtime's errors reach Python as the exception for their error code."""

import pytest

from config.core.errors import ConflictError
from sessions.agent.errors import (
    InvalidLogError,
    MixedEncodingsError,
    SessionLockedError,
    StalePlanError,
)
from sessions.agent.run_manager import run_manager
from tests.support import dsh_runtime


@pytest.fixture
def runtime(cli, home, log):
    with run_manager.get_runtime_pool(home).lease_runtime() as runtime:
        yield runtime


def test_error_codes_map_to_exceptions(runtime, log, create_log, home, mock_model, tmp_path):
    with pytest.raises(StalePlanError):
        runtime.bridge.validate_events(log.id, [{"seq": 0, "data": {"id": "edit"}}])

    invalid_log = create_log().add_turn("U1", "A1")
    invalid_log.write_event("plugin:x/y", {})
    with pytest.raises(InvalidLogError, match='log: contains event type "plugin:x/y"'):
        runtime.bridge.check_log(invalid_log.id)

    with dsh_runtime.create_runtime(home, tmp_path / "other", mock_model) as dsh:
        dsh.resume_session(log.id)
        with pytest.raises(SessionLockedError):
            runtime.bridge.open_session(log.id)

    # The message quotes the id, which must not be mistaken for a lock error.
    with pytest.raises(ConflictError, match="session is not open: already owned") as error_info:
        runtime.bridge.flush_session("already owned")
    assert error_info.type is ConflictError
    assert runtime.is_alive


def test_mixed_encodings_error_names_the_log_and_retires_the_runtime(runtime, log):
    uncompressed_path = log.path.with_suffix("")
    uncompressed_path.touch()
    with pytest.raises(MixedEncodingsError) as error_info:
        runtime.bridge.check_log(log.id)
    assert error_info.value.values["path"] == str(uncompressed_path)
    assert not runtime.is_alive
