"""Measures the Context pane on a session of 2,000 requests: `python -m benchmarks.context_pane`."""

import os
import statistics

import psutil

from benchmarks import measure
from sessions.log.fold import fold_log
from tests.support.context_samples import build_read_call, build_source, build_usage
from tests.support.logs import LogFile, build_step
from tests.support.server import Server

REQUEST_COUNT = int(os.environ.get("REQUEST_COUNT", "2000"))
STEPS_PER_TURN, FILE_COUNT, REPEAT_COUNT = 5, 120, 15
TARGET_MS = 50


def add_turn(log):
    """Append 5 requests. Nothing is compacted, so the context is as large as it can be."""
    turn = log.turn_count + 1
    name = f"module_{turn % FILE_COUNT}"
    path, lines = f"src/{name}.py", build_source(name, 40)
    calls = [
        build_read_call(path, lines),
        ("grep", {"pattern": f"value_{turn}"}, f"{path}:{turn}: value_{turn}"),
        ("edit", {"file_path": path, "old_string": "a", "new_string": "b"}, "Updated."),
        ("bash", {"command": f"uv run pytest -k {name}"}, f"{turn} passed\n" * 30),
    ]
    steps = [build_step(reasoning=f"Step of turn {turn}", calls=[call]) for call in calls]
    log.add_turn(f"Task {turn}", *steps, f"Done {turn}", usage=build_usage(900, 900 * turn))


def measure_request(server, path, prepare=lambda: None, **query):
    """Return the median time and the server's mean CPU time for `path`, in milliseconds."""
    process, times_ms, cpu_seconds = psutil.Process(server.process.pid), [], 0
    measure.fetch_fragment(server, path, **query)
    for _ in range(REPEAT_COUNT):
        prepare()
        cpu_seconds -= sum(process.cpu_times()[:2])
        times_ms.append(measure.measure_ms(lambda: measure.fetch_fragment(server, path, **query)))
        cpu_seconds += sum(process.cpu_times()[:2])
    return statistics.median(times_ms), cpu_seconds * 1000 / REPEAT_COUNT


def measure_browser(server, url):
    with measure.launch_chromium() as browser, measure.open_tab(browser, server.url) as page:
        page.goto(url)
        times_ms = []
        for _ in range(REPEAT_COUNT):
            click_meter = page.locator("#meter").click
            times_ms.append(measure.measure_in_page_ms(page, "click", "desk-context", click_meter))
            element_count = page.locator("#pane *").count()
            page.locator("[data-close-pane]").click()
    measure.print_result("Click to pane in Chromium, ms", statistics.median(times_ms), TARGET_MS)
    measure.print_row("Elements in the pane", element_count, "", "")


def run_benchmark(directory):
    (workspace := directory / "work" / "src").mkdir(parents=True)
    for index in range(FILE_COUNT):
        source = "\n".join(build_source(f"module_{index}", 40))
        (workspace / f"module_{index}.py").write_text(source)
    log = LogFile(directory / "home", workspace.parent)
    for _ in range(REQUEST_COUNT // STEPS_PER_TURN):
        add_turn(log)
    measure.print_row("Requests", len(fold_log(log.path).requests), "", "")
    with Server(directory / "home", directory / "data") as server:
        measure.wait_for_index(server)
        path = f"{log.url}context/"
        server.http.get(log.url).raise_for_status()
        first_ms = measure.measure_ms(lambda: measure.fetch_fragment(server, path))
        measure.print_row("First pane after a start, ms", first_ms, "", "")

        def append_turn():
            add_turn(log)
            server.http.get(log.url).raise_for_status()
            measure.wait_for_index(server)

        for name, options in {
            "Open the pane": {},
            "Open a group": {"fragment": "list", "group": "command:pytest"},
            "Move the chart": {"fragment": "chart", "until": REQUEST_COUNT // 2},
            "Open the pane after a new turn": {"prepare": append_turn},
        }.items():
            time_ms, cpu_ms = measure_request(server, path, **options)
            measure.print_result(f"{name}, ms", time_ms, TARGET_MS)
            measure.print_row(f"{name}, server CPU ms", float(cpu_ms), "", "")
        measure_browser(server, log.url)


if __name__ == "__main__":
    with measure.create_temporary_directory() as temporary_directory:
        run_benchmark(temporary_directory)
