"""Measure each feature against its target.

python -m benchmarks.features [--seed 1] [opening quoting editing cited streaming]
"""

import argparse
import gzip
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from benchmarks import measure
from citedproxy import client
from citedproxy.transport import ConnectionConfig
from sessions.log.fold import fold_log
from tests.browser import actions
from tests.support.fakes.cited import FakeCited
from tests.support.fakes.model import MockModel
from tests.support.logs import LogFile
from tests.support.server import Server

HOVER_DELAY_MS = 150
FILL_STORE_SCRIPT = """
from config.accounts.models import get_default_owner
from quotes.models import Snapshot
user = get_default_owner()
Snapshot.objects.bulk_create(
    Snapshot(owner=user, token=f"qfill{n:05}", header="a.py:1", code="x" * 2000, size=2000) for n in range(10_000)
)"""


def get_session_url(path):
    return f"/s/{path.parent.name}/"


def measure_opening(directory, seed):
    times = {}
    for shape in ("SMALL", "DEEP", "LONG"):
        home = measure.create_home(shape, directory, seed)
        with Server(home, directory / f"data-{shape}") as server:
            measure.wait_for_index(server)
            url = get_session_url(measure.find_largest_log(home))
            times[shape] = measure.measure_warm_ms(
                lambda server=server, url=url: server.http.get(url), 50
            )
            size = len(gzip.compress(server.http.get(url).content)) / 1000
        measure.print_result(f"Open {shape}, ms", times[shape], 25)
        measure.print_result(f"Open {shape}, compressed kB", size, 100)
    for shape in ("DEEP", "LONG"):
        measure.print_result(
            f"Open {shape}, as a multiple of SMALL", times[shape] / times["SMALL"], 1.5
        )


def measure_quoting(directory, seed):
    for shape, label in (("SMALL", "empty store"), ("DEEP", "10,000 snapshots")):
        home = measure.create_home(shape, directory, seed)
        path, server = measure.find_largest_log(home), Server(home, directory / f"data-{shape}")
        LogFile.open_existing(path).add_turn("Last", "These words get quoted.")
        if shape == "DEEP":
            server.run_command("shell", "-c", FILL_STORE_SCRIPT)
        with (
            server,
            measure.launch_chromium() as browser,
            measure.open_tab(browser, server.url) as page,
        ):
            measure.wait_for_index(server)
            page.goto(get_session_url(path))
            chip, quotes, pastes, popovers = "#composer [data-chip]", [], [], []
            for _ in range(9):
                quotes.append(
                    measure.measure_in_page_ms(
                        page, "click", chip, lambda: actions.quote_text(page, "These words")
                    )
                )
                page.keyboard.press("Backspace")
                pastes.append(
                    measure.measure_in_page_ms(
                        page,
                        "paste",
                        chip,
                        lambda: actions.paste_text(
                            page, "a.py:1-50\n" + "total = total + 1\n" * 50
                        ),
                    )
                )
                popovers.append(
                    measure.measure_in_page_ms(
                        page, "pointerover", "#popover:popover-open", page.locator(chip).hover
                    )
                )
                page.keyboard.press("Backspace")
                page.keyboard.press("Escape")
        measure.print_result(
            f"Click to quote chip, {shape}, {label}, ms", statistics.median(quotes), 50
        )
        measure.print_result(
            f"Paste to code chip, {shape}, {label}, ms", statistics.median(pastes), 50
        )
        measure.print_result(
            f"Popover after its delay, {shape}, {label}, ms",
            statistics.median(popovers) - HOVER_DELAY_MS,
            50,
        )


def measure_editing(directory, seed):
    home = measure.create_home("DEEP", directory, seed)
    path = measure.find_largest_log(home)
    url, items = get_session_url(path), list(fold_log(path).iter_transcript())
    prompts, replies, results = (
        [i.id for i in items if i.kind == kind] for kind in ("user", "assistant", "tool_result")
    )
    edits = {
        "a prompt": {"action": "rewrite", "item": prompts[5], "text": "New"},
        "a tool result": {"action": "rewrite", "item": results[5], "text": "New"},
        "deleting a turn": {"action": "turns", "first": 1000},
        "the last reply": {"action": "rewrite", "item": replies[-1], "text": "New"},
        "deleting 500 turns": {"action": "turns", "first": 100, "last": 599},
        "the first reply (a long replay)": {"action": "rewrite", "item": replies[0], "text": "New"},
    }
    with Server(home, directory / "data") as server:
        measure.wait_for_index(server)
        measure.print_result(
            "Open the Context pane, DEEP, ms",
            measure.measure_warm_ms(lambda: measure.fetch_fragment(server, f"{url}edit/")),
            200,
        )
        for name, form in edits.items():
            size = path.stat().st_size
            preview_ms = measure.measure_ms(
                lambda form=form: server.http.post(
                    f"{url}edit/stage/", data=form
                ).raise_for_status()
            )
            time.sleep(8)  # the user reads the preview
            apply_ms = measure.measure_ms(
                lambda: server.http.post(f"{url}edit/apply/").raise_for_status()
            )
            measure.print_result(f"Preview {name}, ms", preview_ms, 200)
            measure.print_result(f"Apply {name}, ms", apply_ms, 500)
            measure.print_row(
                f"Log growth for {name}, kB", (path.stat().st_size - size) / 1000, "", ""
            )
            time.sleep(2)


def measure_cited(directory, seed):
    home = measure.create_home("SMALL", directory, seed)
    with FakeCited("token") as fake, httpx.Client(trust_env=False) as http_client:
        call = {
            "jsonrpc": "2.0",
            "id": 1,
            "method": "tools/call",
            "params": {"name": "cited_search", "arguments": {"query": "telescope"}},
        }
        direct_ms = measure.measure_warm_ms(
            lambda: http_client.post(
                f"{fake.url}/api/mcp", json=call, headers={"Authorization": "Bearer token"}
            ),
            100,
        )
        proxied_ms = measure.measure_warm_ms(
            lambda: client.search_passages(ConnectionConfig(fake.url, "token"), "telescope"),
            100,
        )
        measure.print_result("Added to a Cited call, ms", proxied_ms - direct_ms, 5)
        with (
            Server(home, directory / "data", CITED_URL=fake.url, CITED_MCP_TOKEN="token") as server,
            ThreadPoolExecutor(20) as pool,
        ):
            url = get_session_url(measure.find_largest_log(home))
            measure.wait_for_index(server)
            time.sleep(2)
            idle_ms = measure.measure_warm_ms(lambda: server.http.get(url), 100)
            fake.set_fault("slow", seconds=6, times=20)
            stalled_calls = [
                pool.submit(server.http.post, "/cited/query/", data={"q": "x", "search": ""})
                for _ in range(20)
            ]
            time.sleep(2)
            loaded_ms = measure.measure_warm_ms(lambda: server.http.get(url), 100)
            assert not any(call.done() for call in stalled_calls)
        measure.print_result(
            "A page beside 20 stalled Cited calls, as a multiple", loaded_ms / idle_ms, 1.2
        )


def measure_streaming(directory, seed):
    log = LogFile(directory / "home", directory).add_turn("U1", "A1")
    chunks = [f"w{n:05}" + (".\n\n " if n % 40 == 39 else "abc ") for n in range(5000)]
    record_arrivals_script = """() => {
      window.arrivals = {};
      new MutationObserver((changes) => {
        for (const { addedNodes } of changes) for (const node of addedNodes) {
          for (const [, n] of node.textContent.matchAll(/w(\\d{5})/g)) {
            arrivals[+n] ?? requestAnimationFrame(() => arrivals[+n] ??= Date.now());
          }
        }
      }).observe(document.querySelector("#segments"), { childList: true, subtree: true });
    }"""
    with (
        MockModel() as model,
        Server(
            directory / "home",
            directory / "data",
            DEEPSEEK_BASE_URL=model.url,
            DEEPSEEK_API_KEY="key",
        ) as server,
        measure.launch_chromium() as browser,
        measure.open_tab(browser, server.url) as page,
    ):
        model.enqueue_replies({"text": "".join(chunks), "chunk_size": 10, "delay": 0.005})
        page.goto(log.url)
        page.evaluate(record_arrivals_script)
        actions.submit_prompt(page, "Go")
        measure.wait_until(lambda: len(model.sent_at) == len(chunks))
        page.wait_for_timeout(500)
        delays = [
            arrival_time - model.sent_at[int(n)] * 1000
            for n, arrival_time in page.evaluate("arrivals").items()
        ]
    first_median, last_median = statistics.median(delays[:500]), statistics.median(delays[-500:])
    measure.print_result(
        "Model to painted frame, 95th percentile, ms", statistics.quantiles(delays, n=20)[-1], 50
    )
    measure.print_result(
        "The same at 50,000 characters, as a multiple of the start", last_median / first_median, 1.2
    )


def main():
    benchmarks = {
        function.__name__.removeprefix("measure_"): function
        for function in (
            measure_opening,
            measure_quoting,
            measure_editing,
            measure_cited,
            measure_streaming,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(benchmarks))
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    measure.print_row("Measure", "Figure", "Target", "")
    measure.print_row(*["---"] * 4)
    for name in options.names:
        with measure.create_temporary_directory() as directory:
            benchmarks[name](directory, options.seed)


if __name__ == "__main__":
    main()
