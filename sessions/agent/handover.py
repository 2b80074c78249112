"""Client of the companion plugin, which makes the user's DSH release a session's lock."""

import json
import shutil
import time
import uuid
from pathlib import Path

from django.conf import settings

from config.core.files import write_atomically

PACKAGE_NAME = "dsh-desk-companion"
RELEASE_TIMEOUT_SECONDS = 1.5
POLL_INTERVAL_SECONDS = 0.02
QUERY_PREFIX = "query\n"
RELEASE_RESPONSES_BY_STATUS = frozendict(idle="released", busy="busy", closed_event="absent")


def get_package_directory() -> Path:
    return Path(settings.DATA_DIR) / "companion"


def _get_mailbox_directory() -> Path:
    return Path(settings.DATA_DIR) / "companion-mail"


def write_package() -> Path:
    """Write the plugin as an npm package for `dsh plugin add`, and return its directory."""
    directory = get_package_directory()
    directory.mkdir(exist_ok=True)
    _get_mailbox_directory().mkdir(exist_ok=True)
    shutil.copyfile(Path(__file__).with_name("companion.mjs"), directory / "index.mjs")
    manifest = {
        "name": PACKAGE_NAME,
        "version": "1.1.0",
        "description": "Releases the lock of an idle session on request from DSH Desk.",
        "type": "module",
        "main": "index.mjs",
        "dsh": {"bundle": {"patch": "./cordis.patch.yml"}},
    }
    row = {
        "id": PACKAGE_NAME,
        "name": PACKAGE_NAME,
        "config": {"mailbox": str(_get_mailbox_directory())},
    }
    (directory / "package.json").write_text(json.dumps(manifest, indent=2), encoding="utf-8")
    (directory / "cordis.patch.yml").write_text(json.dumps([{"insert": [row]}]), encoding="utf-8")
    return directory


def is_configured() -> bool:
    return _get_mailbox_directory().is_dir()


def request_release(session_id: str) -> set[str]:
    """Return the responses of all running companions: "released", "busy" or "absent"."""
    return _send_request(session_id)


def query_release(session_id: str) -> set[str]:
    """Return the responses that `request_release` would, but leave the session open in DSH."""
    responses = _send_request(QUERY_PREFIX + session_id)
    # Version 1.0 of the companion parses a query as an unknown id, but would release the session.
    return {RELEASE_RESPONSES_BY_STATUS.get(response, "released") for response in responses}


def _send_request(content: str) -> set[str]:
    if not is_configured():
        return set()
    request_path = _get_mailbox_directory() / f"{uuid.uuid4().hex}.ask"
    write_atomically(request_path, content.encode())
    deadline = time.monotonic() + RELEASE_TIMEOUT_SECONDS
    responses: set[str] = set()
    try:
        while time.monotonic() < deadline and not responses & {"released", "busy", "idle"}:
            time.sleep(POLL_INTERVAL_SECONDS)
            response_paths = _get_mailbox_directory().glob(f"{request_path.name}.*.answer")
            responses = {path.read_text(encoding="utf-8") for path in response_paths}
    finally:
        for path in _get_mailbox_directory().glob(f"{request_path.name}*"):
            path.unlink(missing_ok=True)
    return responses
