"""Compare this checkout with another installation of Desk, in interleaved requests.

python -m benchmarks.baseline PATH_TO_OTHER_DSH_DESK [--seed 1] [--repeats 15]
"""

import argparse
import shutil
import statistics
import time
from collections import defaultdict
from contextlib import ExitStack

from benchmarks import measure
from sessions.log.fold import fold_log
from tests.browser import actions
from tests.support.logs import LogFile
from tests.support.server import DESK_EXECUTABLE, Server

MAX_RATIO = 1.1


def measure_pages(server, url, items, _page):
    pages = {"Session": url, "List": "/", "Search page": "/search/?q=error", "Usage": "/usage/"}
    fragments = {
        "Sidebar": "/sidebar/",
        "Search results": "/search/?q=error",
        "Earlier rows": f"{url}rows/?before={len(items) // 2}",
        **{f"{pane.title()} pane": f"{url}{pane}/" for pane in ("edit", "context", "about")},
    }
    for name, path in pages.items():
        yield name, measure.measure_warm_ms(lambda path=path: server.http.get(path), 3)
    for name, path in fragments.items():
        yield name, measure.measure_warm_ms(lambda p=path: measure.fetch_fragment(server, p), 3)


def measure_chips(_server, _url, _items, page):
    chip, code = "#composer [data-chip]", "a.py:1-50\n" + "total = total + 1\n" * 50
    quote_ms = measure.measure_in_page_ms(
        page, "click", chip, lambda: actions.quote_text(page, "These words")
    )
    page.keyboard.press("Backspace")
    paste_ms = measure.measure_in_page_ms(
        page, "paste", chip, lambda: actions.paste_text(page, code)
    )
    page.keyboard.press("Backspace")
    page.wait_for_timeout(500)
    yield from (("Click to quote chip", quote_ms), ("Paste to code chip", paste_ms))


def measure_edits(server, url, items, _page):
    prompt_id = next(item.id for item in items if item.kind == "user")
    forms = {
        "a prompt": {"action": "rewrite", "item": prompt_id, "text": f"New {time.time()}"},
        "deleting 500 turns": {"action": "turns", "first": 100, "last": 599},
    }

    def post_form(path, form=None):
        return measure.measure_ms(
            lambda: server.http.post(url + path, data=form).raise_for_status()
        )

    for name, form in forms.items():
        yield f"Preview {name}", post_form("edit/stage/", form)
        measure.wait_until_idle(server.process.pid)
        if form["action"] == "rewrite":
            yield f"Apply {name}", post_form("edit/apply/")
        else:  # an undo would replay the session, and change the log for the next repeat
            post_form("edit/stage/", {"discard": ""})
        measure.wait_until_idle(server.process.pid)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("executable")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=15)
    options, times = parser.parse_args(), defaultdict(lambda: ([], []))
    with ExitStack() as stack:
        directory = stack.enter_context(measure.create_temporary_directory())
        browser = stack.enter_context(measure.launch_chromium())
        home = measure.create_home("DEEP", directory, options.seed)
        path = measure.find_largest_log(home)
        LogFile.open_existing(path).add_turn("Last", "These words get quoted.")
        url, items = f"/s/{path.parent.name}/", list(fold_log(path).iter_transcript())
        installations = []
        for index, executable in enumerate((options.executable, DESK_EXECUTABLE)):
            home_copy = shutil.copytree(home, directory / f"home-{index}")
            server = Server(home_copy, directory / f"data-{index}")
            server.executable = executable
            measure.wait_for_index(stack.enter_context(server))
            page = stack.enter_context(measure.open_tab(browser, server.url))
            page.goto(url)
            page.locator("[data-composer]").focus()
            measure.wait_until_idle(server.process.pid)
            installations.append((server, page))
        for measure_case in (measure_pages, measure_chips, measure_edits):
            for _ in range(
                options.repeats // 3 if measure_case is measure_edits else options.repeats
            ):
                for index, (server, page) in enumerate(installations):
                    for name, elapsed_ms in measure_case(server, url, items, page):
                        times[name][index].append(elapsed_ms)
    measure.print_row("Measure on DEEP, ms", "Other", "This checkout", "Ratio", "")
    measure.print_row(*["---"] * 5)
    for name, samples in times.items():
        other_ms, own_ms = (float(statistics.median(values)) for values in samples)
        ratio = own_ms / other_ms
        measure.print_row(
            name, other_ms, own_ms, ratio, "met" if ratio <= MAX_RATIO else "**missed**"
        )


if __name__ == "__main__":
    main()
