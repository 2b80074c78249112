"""Compare Desk with agentsview on the same homes, in alternating runs.

uv tool install agentsview==0.46.1
python -m benchmarks.peer [--runs 3] [--seed 1] [--agentsview PATH] [--sessions 1000] [--quick]

--quick takes under 5 minutes: one run, with the browser only for opening the last message of DEEP.
"""

import argparse
import contextlib
import json
import math
import os
import re
import shutil
import socket
import sqlite3
import statistics
import subprocess
import time
import uuid
from collections import defaultdict
from functools import partial
from ipaddress import ip_address

import httpx
import psutil

from benchmarks import measure
from benchmarks.make_home import NEEDLES
from sessions.log.fold import fold_log
from sessions.log.reader import Log
from tests.support.logs import LogFile
from tests.support.server import Server

TARGETS = {  # the minimum ratio of the peer's value to Desk's
    "First start to a usable list, WIDE, s": 50,
    "Everything searchable, WIDE, s": 6,
    "Cold navigation to the last message, DEEP, ms": 8,
    "Search page, a common word, WIDE, ms": 6,
    "List request, WIDE, ms": 1,
    "Search request, a rare word, WIDE, ms": 1,
    "Idle memory, WIDE, MB": 3,
    "Script and CSS sent, DEEP, kB": 50,
    "Search page, a common word not searched before, WIDE, ms": 6,
    "Search page, a common word, first after a write, WIDE, ms": None,
    "List request, first after a write, WIDE, ms": None,
    "Search request, a rare word, first after a write, WIDE, ms": None,
    "Search request, a common word, WIDE, ms": 2,
    "Search request, two Chinese characters, WIDE, ms": 8,
    "Index on disk, WIDE, MB": 2,
    "Restart to a list, WIDE, s": None,
    "Cold navigation to the last message, WIDE, ms": 4,
    "Cold navigation to the last message, LONG, ms": 4,
    "Last keystroke to results on screen, WIDE, ms": 2,
    "Appended turn to on screen, WIDE, ms": 4,
    "Appended turn to on screen, DEEP, ms": 4,
}
ASSET_SIZE_SCRIPT = r"""() => performance.getEntriesByType("resource").filter((e) => /\.(m?js|css)\b/.test(e.name))
  .reduce((sum, e) => sum + e.encodedBodySize, 0) / 1000"""
FOLLOW_TIMEOUT_SECONDS = 10
WORDS = ("file", "test", "function", "value", "change", "line", "code")


class Desk:
    def __init__(self, home, directory):
        self.server, self.directory = Server(home, directory / "data"), directory / "data"

    def start_server(self):
        self.server.start_process()
        self.url, self.pid = self.server.url, self.server.process.pid
        # Usable: the first row has its title, and no longer just its id.
        measure.wait_until(self._has_titled_row)

    def _has_titled_row(self):
        title = re.search(r'data-session=.*?"grow">(.*?)<', self.list_sessions().text, re.S)
        return title and not title[1].startswith("session-")

    def invalidate_cache(self):
        """Commit an unused value, because any commit clears the cached lists and results."""
        with contextlib.closing(sqlite3.connect(self.directory / "desk.sqlite3")) as database:
            database.execute(f"PRAGMA user_version = {time.monotonic_ns() % 2**31}")

    def open_search_page(self, query):
        return self.server.http.get("/search/", params={"q": query}).raise_for_status()

    def list_sessions(self):
        return measure.fetch_fragment(self.server, "/sidebar/")

    def wait_for_index(self):
        measure.wait_for_index(self.server)

    def search_text(self, query):
        return measure.fetch_fragment(self.server, "/search/", q=query)

    search_chinese = search_text

    def get_last_message_url(self, session_id):
        return f"/s/{session_id}/"

    def enable_follow(self, page):
        """Do nothing: Desk always follows new messages."""

    def stop_server(self):
        self.server.stop_process()


class Agentsview:
    def __init__(self, home, directory, program):
        self.directory, self.program = directory, program
        # Its price download has no switch, so its proxy is a port of ours that accepts nothing.
        self.closed_socket = socket.socket()
        self.closed_socket.bind(("127.0.0.1", 0))
        closed_port_url = f"http://127.0.0.1:{self.closed_socket.getsockname()[1]}"
        self.env = {
            "PATH": os.environ["PATH"], "HOME": str(directory), "DSH_HOME": str(home),
            "AGENTSVIEW_TELEMETRY_ENABLED": "0", "AGENTSVIEW_DISABLE_UPDATE_CHECK": "1",
            "HTTP_PROXY": closed_port_url, "HTTPS_PROXY": closed_port_url, "NO_PROXY": "127.0.0.1",
        }  # fmt: skip

    def start_server(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        command = [
            self.program,
            "serve",
            "--no-browser",
            "--host",
            "127.0.0.1",
            "--port",
            str(port),
        ]
        self.process = subprocess.Popen(
            command,
            env=self.env,
            cwd=self.directory,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self.url, self.pid = f"http://127.0.0.1:{port}", self.process.pid
        self.http = httpx.Client(base_url=f"{self.url}/api/v1", trust_env=False, timeout=120)
        measure.wait_until(self._is_listing)

    def _is_listing(self):
        with contextlib.suppress(httpx.HTTPError):
            return self.list_sessions().json()["sessions"]

    def _get_resource(self, path, **query):
        return self.http.get(path, params=query).raise_for_status()

    def list_sessions(self):
        return self._get_resource("/sessions", limit=50, include_one_shot="true")

    def wait_for_index(self):
        while (status := self._get_resource("/sync/status").json())[
            "startup_pending"
        ] or "progress" in status:
            time.sleep(0.1)

    def search_text(self, query):
        return self._get_resource("/search", q=query, limit=30)

    open_search_page = search_text  # its page is drawn in the browser, from this response

    def invalidate_cache(self):
        """Do nothing: it queries its database for each request."""

    def search_chinese(self, query):
        """Use the content scan, because the index does not match Chinese words."""
        return self._get_resource("/search/content", pattern=query, limit=30)

    def get_last_message_url(self, session_id):
        name = f"{self.list_sessions().json()['sessions'][0]['id'].partition(':')[0]}:{session_id}"
        last = self._get_resource(f"/sessions/{name}/messages", limit=1, direction="desc").json()[
            "messages"
        ][0]
        return f"/sessions/{name}?msg={last['ordinal']}"

    def enable_follow(self, page):
        page.get_by_label("Follow latest messages").click()

    def stop_server(self):
        self.process.terminate()
        self.process.wait(60)


def extract_last_phrases(path):
    log = Log(path, fold_log(path))
    text = log.read_text(
        [item for item in log.outline.iter_transcript() if item.kind == "assistant"][-1]
    )
    prose = re.sub(r"```.*?```", "\n", text, flags=re.S)
    runs = [
        run.strip() for run in re.findall(r"[^\W_](?:[^\W_]| ){24,}|[\u4e00-\u9fff]{10,}", prose)
    ]
    return runs[:3] + runs[-3:]


def measure_navigation(product, browser, path, record_result):
    url, phrases = product.get_last_message_url(path.parent.name), extract_last_phrases(path)
    for _ in range(3):
        with measure.open_tab(browser, product.url) as page:
            page.add_init_script(f"({measure.WATCH_VISIBILITY_SCRIPT})({json.dumps(phrases)})")
            page.goto(url, wait_until="commit")
            record_result(
                "Cold navigation to the last message", "ms", measure.wait_until_visible(page)
            )
            page.wait_for_timeout(1000)
            record_result("Script and CSS sent", "kB", page.evaluate(ASSET_SIZE_SCRIPT))


def measure_interaction(product, browser, path, record_result):
    url = product.get_last_message_url(path.parent.name)
    with measure.open_tab(browser, product.url) as page:
        page.goto(url)
        page.wait_for_timeout(3000)
        page.keyboard.press("Control+k")
        page.wait_for_timeout(500)
        page.evaluate("addEventListener('input', () => window.typedAt = performance.now(), true)")
        page.evaluate(measure.WATCH_VISIBILITY_SCRIPT, [NEEDLES["english"]])
        page.keyboard.insert_text(NEEDLES["english"])  # at once, so that no prefix has found it yet
        record_result(
            "Last keystroke to results on screen",
            "ms",
            measure.wait_until_visible(page) - page.evaluate("typedAt"),
        )
        page.keyboard.press("Escape")

        log = LogFile.open_existing(path)
        product.enable_follow(page)
        for _ in range(3):
            # The peer debounces consecutive changes.
            page.wait_for_timeout(3000)
            words = f"Appended {uuid.uuid4().hex}"
            page.evaluate(measure.WATCH_VISIBILITY_SCRIPT, [words])
            written_at = page.evaluate("performance.now()")
            log.add_turn(words, words)
            record_result(
                "Appended turn to on screen",
                "ms",
                measure.wait_until_visible(page, FOLLOW_TIMEOUT_SECONDS) - written_at,
            )


def measure_uncached_ms(product, action, repeats=15):
    durations = []
    for _ in range(repeats):
        product.invalidate_cache()
        durations.append(measure.measure_ms(action))
    return statistics.median(durations)


def require_loopback_only(pid):
    for connection in psutil.Process(pid).net_connections("inet"):
        for address in filter(None, (connection.laddr, connection.raddr)):
            if not ip_address(address.ip).is_loopback:
                raise RuntimeError(f"Process {pid} has a socket outside loopback: {connection}")


def measure_product(product, browser, home, record_result, is_quick):
    path = measure.find_largest_log(home)
    log_size, started_at = path.stat().st_size, time.monotonic()
    product.start_server()
    try:
        record_result("First start to a usable list", "s", time.monotonic() - started_at)
        product.wait_for_index()
        record_result("Everything searchable", "s", time.monotonic() - started_at)
        measure.wait_until_idle(product.pid)
        record_result("Idle memory", "MB", psutil.Process(product.pid).memory_info().rss / 1e6)
        requests = {
            "List request": product.list_sessions,
            "Search page, a common word": lambda: product.open_search_page("error"),
            "Search request, a common word": lambda: product.search_text("error"),
            "Search request, a rare word": lambda: product.search_text(NEEDLES["english"]),
            "Search request, two Chinese characters": lambda: product.search_chinese(
                NEEDLES["chinese"]
            ),
        }
        for name, request in requests.items():
            record_result(name, "ms", measure.measure_warm_ms(request))
            record_result(
                f"{name}, first after a write", "ms", measure_uncached_ms(product, request)
            )
        durations = [measure.measure_ms(partial(product.open_search_page, word)) for word in WORDS]
        record_result(
            "Search page, a common word not searched before", "ms", statistics.median(durations)
        )
        if not is_quick or home.name == "DEEP":
            measure_navigation(product, browser, path, record_result)
        if not is_quick:
            measure_interaction(product, browser, path, record_result)
        require_loopback_only(product.pid)
    finally:
        product.stop_server()
    record_result(
        "Index on disk",
        "MB",
        sum(f.stat().st_size for f in product.directory.rglob("*") if f.is_file()) / 1e6,
    )
    record_result("Restart to a list", "s", measure.measure_ms(product.start_server) / 1000)
    product.stop_server()
    os.truncate(path, log_size)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--agentsview", default=shutil.which("agentsview"))
    parser.add_argument("--sessions", type=int, default=measure.SHAPES["WIDE"][0], help="of WIDE")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("shapes", nargs="*")
    options = parser.parse_args()
    measure.SHAPES["WIDE"] = (options.sessions, *measure.SHAPES["WIDE"][1:])
    shapes = options.shapes or (["WIDE", "DEEP"] if options.quick else ["WIDE", "DEEP", "LONG"])
    factories = [
        Desk,
        *[lambda *paths: Agentsview(*paths, options.agentsview)] * bool(options.agentsview),
    ]
    results = [defaultdict(list), defaultdict(list)]
    with measure.create_temporary_directory() as directory, measure.launch_chromium() as browser:
        for shape in shapes:
            home = measure.create_home(shape, directory, options.seed)
            for _ in range(1 if options.quick else options.runs):
                for create_product, product_results in zip(factories, results, strict=False):
                    with measure.create_temporary_directory() as product_directory:
                        measure_product(
                            create_product(home, product_directory),
                            browser,
                            home,
                            lambda name, unit, value, product_results=product_results, shape=shape: (
                                product_results[f"{name}, {shape}, {unit}"].append(value)
                            ),
                            options.quick,
                        )

    measure.print_row("Measure", "Desk", "agentsview", "Ratio", "Target", "")
    measure.print_row(*["---"] * 6)
    for name, target in TARGETS.items():
        if not results[0][name]:
            continue
        desk_value, peer_value = (
            float(statistics.median(product_results[name] or [float("nan")]))
            for product_results in results
        )
        verdict = (
            ""
            if not target or not math.isfinite(peer_value)
            else "met"
            if peer_value / desk_value >= target
            else "**missed**"
        )
        measure.print_row(
            name,
            desk_value,
            peer_value,
            f"{peer_value / desk_value:.1f}×",
            f"{target}×" if target else "",
            verdict,
        )


if __name__ == "__main__":
    main()
