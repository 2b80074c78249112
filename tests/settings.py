"""Test settings, isolated from the machine's own DSH home, data directory and keys."""

import atexit
import os
import re
import shutil
import tempfile

for name in list(os.environ):
    if re.match("DESK_|DSH_|DEEPSEEK_|CITED_", name):
        del os.environ[name]
temporary_directory = tempfile.mkdtemp(prefix="desk-tests-")
atexit.register(shutil.rmtree, temporary_directory, ignore_errors=True)
os.environ |= {
    "DESK_DATA_DIR": f"{temporary_directory}/data",
    "DSH_HOME": f"{temporary_directory}/home",
    "XDG_DATA_HOME": f"{temporary_directory}/share",  # holds the trash on Linux
    "DESK_MODEL_TITLES": "0",  # tests count and script the model's requests
    "DEEPSEEK_BASE_URL": "http://127.0.0.1:9",
    "DJANGO_ALLOW_ASYNC_UNSAFE": "1",  # Playwright runs an event loop in the test's thread
    # Never DATABASE_URL itself, which may be a real instance's.
    "DATABASE_URL": os.environ.get("TEST_DATABASE_URL", ""),
}

from config.settings import *  # noqa: E402, F403

if "sqlite" in DATABASES["default"]["ENGINE"]:  # noqa: F405
    # A file, since the runtime's threads have connections of their own.
    DATABASES["default"]["TEST"] = {"NAME": f"{temporary_directory}/test.sqlite3"}  # noqa: F405
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
