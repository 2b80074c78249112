"""Shared benchmark helpers: generated homes, timers, a browser and table output."""

import contextlib
import json
import statistics
import tempfile
import time
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

from benchmarks.make_home import make_home
from sessions.log import layout
from tests.support import dsh_runtime
from tests.support.server import CHROMIUM_FLAGS, TOKEN, find_chromium

SHAPES = {  # sessions, turns, steps in a turn
    "SMALL": (1, 20, None),
    "WIDE": (1000, 20, None),
    "REAL": (1000, 6, None),  # 120 conversations, 80 forks and 800 subagents
    "DEEP": (1, 2000, None),
    "LONG": (1, 3, 150),
    "WIDE10": (10_000, 20, None),
    "DEEP10": (1, 20_000, None),
}
TIMEOUT_SECONDS = 900
# Records the first frame in which one of the phrases is inside the viewport.
WATCH_VISIBILITY_SCRIPT = """(phrases) => {
  window.seenAt = 0;
  const poll = () => {
    const walker = document.createTreeWalker(document, NodeFilter.SHOW_TEXT), range = new Range();
    for (let node; (node = walker.nextNode());) {
      if (!phrases.some((phrase) => node.data.includes(phrase))) continue;
      range.selectNodeContents(node);
      const box = range.getBoundingClientRect();
      if (box.height && box.bottom > 0 && box.top < innerHeight) return void (window.seenAt = performance.now());
    }
    requestAnimationFrame(poll);
  };
  requestAnimationFrame(poll);
}"""
# Milliseconds from the last event of a type until the frame in which a selector matches.
TIMER_SCRIPT = """([type, selector]) => {
  window.elapsedMs = 0;
  let start;
  addEventListener(type, () => start = performance.now(), true);
  const poll = () => document.querySelector(selector) ? window.elapsedMs = performance.now() - start : requestAnimationFrame(poll);
  poll();
}"""


def measure_in_page_ms(page, event, selector, action):
    page.evaluate(TIMER_SCRIPT, [event, selector])
    action()
    page.wait_for_function("() => window.elapsedMs")
    return page.evaluate("window.elapsedMs")


def wait_until_idle(pid):
    """Wait until process `pid` and its children use under 5% of a core for a second."""

    def read_cpu_seconds():
        server = psutil.Process(pid)
        return sum(sum(p.cpu_times()[:2]) for p in (server, *server.children(recursive=True)))

    while True:
        with contextlib.suppress(psutil.NoSuchProcess):
            cpu_seconds = read_cpu_seconds()
            time.sleep(1)
            if read_cpu_seconds() - cpu_seconds < 0.05:
                return


@contextlib.contextmanager
def create_temporary_directory():
    with tempfile.TemporaryDirectory(prefix="desk-benchmark-") as name:
        yield Path(name)


def create_home(shape, directory, seed):
    home, (sessions, turns, steps) = directory / shape, SHAPES[shape]
    make_home(
        home,
        sessions,
        turns,
        seed,
        root=str(directory / "work"),
        steps=steps,
        is_real=shape == "REAL",
    )
    (home / "cordis.patch.yml").write_text(json.dumps(dsh_runtime.OFFLINE_ROWS))
    return home


def find_largest_log(home):
    return max(layout.iter_logs(home), key=lambda path: path.stat().st_size)


def measure_ms(action):
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def measure_warm_ms(action, repeats=15):
    action()
    return statistics.median(measure_ms(action) for _ in range(repeats))


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(condition)
        time.sleep(0.02)


def fetch_fragment(server, path, **query):
    return server.http.get(
        path, params=query or None, headers={"HX-Request": "true"}
    ).raise_for_status()


def wait_for_index(server):
    while "Indexing for search" in fetch_fragment(server, "/search/").text:
        time.sleep(0.2)


@contextlib.contextmanager
def launch_chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=CHROMIUM_FLAGS)


@contextlib.contextmanager
def open_tab(browser, url):
    """Yield a page with an empty cache. It is signed in if the server is Desk."""
    size = {"width": 1440, "height": 900}
    with browser.new_context(base_url=url, viewport=size, locale="en-US") as context:
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        context.request.get(f"/healthz?token={TOKEN}")
        yield context.new_page()


def wait_until_visible(page, timeout_seconds=60):
    """Return the page's `performance.now()` when the watched text appeared, or inf on timeout."""
    deadline = time.monotonic() + timeout_seconds
    while not (visible_at := page.evaluate("window.seenAt")) and time.monotonic() < deadline:
        page.wait_for_timeout(100)
    return visible_at or float("inf")


def print_row(*cells):
    formatted_cells = (
        f"{cell:,.{0 if cell >= 100 else 1 if cell >= 10 else 2}f}"
        if isinstance(cell, float)
        else str(cell)
        for cell in cells
    )
    print("|", " | ".join(formatted_cells), "|", flush=True)


def print_result(name, value, target):
    print_row(name, float(value), f"≤ {target}", "met" if value <= target else "**missed**")
