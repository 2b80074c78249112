import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.support.server import TOKEN, Server

expect.set_options(timeout=20_000)

CANCEL_WRITABILITY_REQUEST = """document.addEventListener("htmx:confirm", (event) => {
  if (event.detail.path.endsWith("/writability/")) event.preventDefault();
})"""


@pytest.fixture(scope="session")
def migrated_database(tmp_path_factory):
    directory = tmp_path_factory.mktemp("migrated")
    Server(directory / "home", directory / "data", DATABASE_URL="").run_command("migrate")
    with closing(sqlite3.connect(directory / "data" / "desk.sqlite3")) as database:
        yield database


@pytest.fixture
def server(server, migrated_database):
    """Start from an empty, migrated database, because migrating takes most of a first start."""
    server.data.mkdir(0o700)
    with closing(sqlite3.connect(server.data / "desk.sqlite3")) as database:
        migrated_database.backup(database)
    return server


@pytest.fixture
def is_writability_checked():
    """The writability request starts a runtime, so a module opts in by overriding this fixture."""
    return False


@pytest.fixture
def open_page(browser, server, is_writability_checked):
    """A function that opens `path` in a signed-in tab. Tabs with equal `options` share a context."""
    contexts, page_errors = {}, []

    def open_tab(path="/", **options):
        if not server.process:
            server.start_process()
        if str(options) not in contexts:
            default_options = {"viewport": {"width": 1440, "height": 900}, "locale": "en-US"}
            context = contexts[str(options)] = browser.new_context(
                base_url=server.url, **default_options | options
            )
            context.grant_permissions(["clipboard-read", "clipboard-write"])
            context.set_default_timeout(20_000)
            if not is_writability_checked:
                context.add_init_script(CANCEL_WRITABILITY_REQUEST)
            context.request.get(f"/healthz?token={TOKEN}")
        page = contexts[str(options)].new_page()
        page.on("pageerror", lambda error: page_errors.append(error))
        page.on(
            "console",
            lambda message: "Content Security" in message.text and page_errors.append(message.text),
        )
        page.goto(path)
        return page

    yield open_tab
    for context in contexts.values():
        context.close()
    assert page_errors == []
