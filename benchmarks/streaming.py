"""Measure the CPU time of streaming a reply, and of streaming one ten times as long.

python -m benchmarks.streaming [PATH_TO_OTHER_DSH_DESK] [--shape NAME] [--scale 1]
"""

import argparse
import itertools
from contextlib import ExitStack

import psutil

from benchmarks import measure
from tests.browser import actions
from tests.support.fakes.model import MockModel
from tests.support.logs import LogFile
from tests.support.server import DESK_EXECUTABLE, Server

SHORT_REPLY_CHARS, LENGTH_RATIO = 12_000, 10
CHUNK_CHARS, CHUNK_DELAY_SECONDS = 300, 0.008
MAX_CPU_RATIO = 11  # linear, with 10% for noise
SENTENCE = "Step {0} takes the **lock**, reads `row_{0}` and 写入缓存 before it returns. "
SHAPES = {  # the text before the repeated unit, the unit, and the text after it
    "prose": ("", SENTENCE * 3 + "\n\n", ""),
    "code": ("```python\n", "total_{0} = sum(item.price * {0} for item in items)\n", "\n```"),
    "list": ("", f"- {SENTENCE}\n", ""),
    "table": ("| Step | Action |\n| --- | --- |\n", f"| {{0}} | {SENTENCE} |\n", ""),
    "thinking": ("", SENTENCE * 3 + "\n\n", ""),
    "paragraph": ("", SENTENCE, ""),
}
DEFAULT_SHAPES = ("prose", "code", "list", "table", "thinking")
IS_FINISHED_SCRIPT = """() => document.querySelector("#composer").dataset.status === "idle" &&
  !!document.querySelector('#rows [data-kind="assistant"][data-turn="2"]')"""
NEXT_FRAME_SCRIPT = "new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)))"


def build_reply(shape, char_count, serial):
    prefix, unit, suffix = SHAPES[shape]
    numbers = range(serial, serial + char_count // len(unit.format(serial)))
    text = prefix + "".join(map(unit.format, numbers)) + suffix
    fields = {"reasoning": text, "text": "Done."} if shape == "thinking" else {"text": text}
    return fields | {"chunk_size": CHUNK_CHARS, "delay": CHUNK_DELAY_SECONDS}


class Installation:
    """A server with its own mock model, and an empty session for each measurement."""

    def __init__(self, stack, browser, directory, executable, session_count):
        directory.mkdir()
        home = directory / "home"
        logs = [LogFile(home, directory).add_turn("U1", "A1") for _ in range(session_count)]
        self.urls = iter(log.url for log in logs)
        self.serials = itertools.count(10_000, 5000)  # distinct texts, so that no cache is hit
        self.model = stack.enter_context(MockModel())
        self.server = Server(
            home, directory / "data", DEEPSEEK_BASE_URL=self.model.url, DEEPSEEK_API_KEY="key"
        )
        self.server.executable = executable
        stack.enter_context(self.server)
        self.page = stack.enter_context(measure.open_tab(browser, self.server.url))
        self.devtools = browser.new_browser_cdp_session()

    def read_cpu_ms(self):
        """Return the CPU time of each browser process by pid, and that of the server."""
        processes = self.devtools.send("SystemInfo.getProcessInfo")["processInfo"]
        server_seconds = sum(psutil.Process(self.server.process.pid).cpu_times()[:2])
        return {item["id"]: item["cpuTime"] * 1000 for item in processes}, server_seconds * 1000

    def measure_reply(self, shape, char_count):
        """Return browser and server CPU ms, from the model's request to the logged reply's frame."""
        self.page.goto(next(self.urls))
        reply = build_reply(shape, char_count, next(self.serials))
        self.model.enqueue_replies(reply)
        actions.submit_prompt(self.page, "Go")
        measure.wait_until(lambda: not self.model.get_pending_replies())
        browser_start, server_start = self.read_cpu_ms()
        self.page.wait_for_function(IS_FINISHED_SCRIPT, polling=100)
        self.page.evaluate(NEXT_FRAME_SCRIPT)
        browser_end, server_end = self.read_cpu_ms()
        self.page.goto("about:blank")
        browser_ms = sum(
            time_ms - browser_start.get(pid, 0) for pid, time_ms in browser_end.items()
        )
        return float(browser_ms), server_end - server_start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("executable", nargs="?")
    parser.add_argument("--shape", choices=SHAPES, action="append")
    parser.add_argument("--scale", type=int, default=1, help="multiplies both lengths")
    options = parser.parse_args()
    shapes, short_chars = options.shape or DEFAULT_SHAPES, SHORT_REPLY_CHARS * options.scale
    executables = {"Other": options.executable, "This checkout": DESK_EXECUTABLE}
    measure.print_row(
        f"CPU ms for {short_chars:,} characters", "Version", "Browser", "10×", "Ratio",
        "Server", "10×", "Ratio", "",
    )  # fmt: skip
    measure.print_row(*["---"] * 9)
    with ExitStack() as stack:
        directory = stack.enter_context(measure.create_temporary_directory())
        browser = stack.enter_context(measure.launch_chromium())
        installations = {
            name: Installation(stack, browser, directory / name, executable, 2 * len(shapes) + 1)
            for name, executable in executables.items()
            if executable
        }
        for installation in installations.values():
            installation.measure_reply("code", 1000)  # starts the runtime and loads Pygments
        for shape, (name, installation) in itertools.product(shapes, installations.items()):
            short_ms = installation.measure_reply(shape, short_chars)
            long_ms = installation.measure_reply(shape, short_chars * LENGTH_RATIO)
            results = [
                (short, long, long / short) for short, long in zip(short_ms, long_ms, strict=True)
            ]
            is_linear = all(ratio <= MAX_CPU_RATIO for *_, ratio in results)
            measure.print_row(
                shape, name, *itertools.chain(*results), "met" if is_linear else "**missed**"
            )


if __name__ == "__main__":
    main()
