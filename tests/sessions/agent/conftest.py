import json
from pathlib import Path

import pytest

from sessions.agent import handover
from tests.support import dsh_runtime


@pytest.fixture
def log(create_log):
    return create_log().add_turn("U1", "A1")


@pytest.fixture
def desktop(cli, home, mock_model, tmp_path, log):
    """Start a second runtime with the desktop app's session controller and the companion plugin."""
    assert "dsh plugin --profile web add" in cli("link")
    package_directory = handover.get_package_directory()
    (companion_row,) = json.loads((package_directory / "cordis.patch.yml").read_text())[0]["insert"]
    rows = [
        {"id": "driver", "name": (Path(__file__).parent / "desktop.mjs").as_uri()},
        {"id": "workspace", "name": "@deepseek-ai/dsh-workspace"},
        {
            "id": "controller",
            "name": "@deepseek-ai/dsh-api-session-controller",
            "config": {"nativeOpen": False},
        },
        companion_row | {"name": (package_directory / "index.mjs").as_uri()},
    ]
    with dsh_runtime.create_runtime(
        home, tmp_path / "desktop", mock_model, rows=[{"insert": rows}]
    ) as dsh:
        yield lambda method, **params: dsh.client._request_raw(
            f"desktop/{method}", {"sessionId": log.id, **params}
        )
