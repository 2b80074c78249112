import subprocess
import sys

from tests.support.server import Server

LIST_MODULES_SCRIPT = """
import sys
from config.cli import main
main()
print(*sys.modules)
"""
# Prints what imports register: models, admin pages, and the receivers of Desk's signals.
LIST_REGISTRATIONS_SCRIPT = """
import django
from django.apps import apps
from django.contrib import admin
from django.db.models.signals import pre_delete
from django.urls import get_resolver
django.setup()
get_resolver().reverse_dict
from config.accounts.signals import access_revoked
from sessions.signals import sessions_merging, turn_started
print(sorted((model._meta.label, admin.site.is_registered(model)) for model in apps.get_models()))
print([len(item.receivers) for item in (pre_delete, access_revoked, sessions_merging, turn_started)])
"""
ENABLE_SCRIPT = "from config.lazy_imports import enable_lazy_imports; enable_lazy_imports()\n"


def test_lazy_imports_omit_no_registration(tmp_path):
    server = Server(tmp_path / "home", tmp_path / "data", DESK_PUBLIC_URL="https://desk.test")
    env = server.env | {"DJANGO_SETTINGS_MODULE": "config.settings"}
    eager_output, lazy_output = (
        subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
        for script in (LIST_REGISTRATIONS_SCRIPT, ENABLE_SCRIPT + LIST_REGISTRATIONS_SCRIPT)
    )

    assert "('quotes.Snapshot', True)" in eager_output
    assert lazy_output == eager_output


def test_list_command_loads_no_unused_library(tmp_path):
    server = Server(tmp_path / "home", tmp_path / "data")
    command = [sys.executable, "-c", LIST_MODULES_SCRIPT, "list"]
    output = subprocess.check_output(command, env=server.env, text=True)

    modules = set(output.split())
    assert "sessions.models.usage" in modules
    assert not modules & {"tantivy", "pyromark", "httpx", "sqlparse", "sessions.agent"}


def test_other_libraries_keep_their_import_semantics(tmp_path):
    (tmp_path / "library.py").write_text("import colorsys\nlazy import wave\n")
    script = (
        ENABLE_SCRIPT
        + "import sys, library; print('colorsys' in sys.modules, 'wave' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)

    assert output.split() == ["True", "False"]
