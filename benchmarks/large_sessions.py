"""Compare edits, forks, exports and memory on large sessions with another installation of Desk.

python -m benchmarks.large_sessions PATH_TO_OTHER_DSH_DESK [--seed 1] [--turns 20000] [CASE...]

The cases are `rewrite`, `commands` and `memory`. The two installations take turns.
Each sample goes to standard error, so an interrupted run keeps its results.
"""

import argparse
import json
import random
import shutil
import statistics
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil

from benchmarks import measure
from benchmarks.make_home import make_home
from sessions.log.fold import fold_log
from tests.support import dsh_runtime
from tests.support.fakes.model import MockModel
from tests.support.logs import LogFile, build_step
from tests.support.server import DESK_EXECUTABLE, Server

TARGET_SPEEDUP, TARGET_MEMORY_RATIO = 3, 2
REWRITE_COUNT = 3
APPENDED_TURN_COUNT = 300
LARGE_TURN_INTERVAL = 15  # every 15th appended turn has a 1 MB prompt, tool result and reply
SENT_MESSAGE_COUNT, DRAFT_SAVE_COUNT = 3, 10  # each sent message is first saved as a draft
MESSAGE_BYTES = 1_000_000
WORDS = ["cache", "lock", "request", "index", "timeout", "缓存", "写入", "失效", "请求"]


def create_servers(executables, home, directory, **env):
    """Return a server that is not started for each of `executables`, on a copy of `home`."""
    servers = []
    for index, executable in enumerate(executables):
        home_copy = shutil.copytree(home, directory / f"home-{index}")
        servers.append(Server(home_copy, directory / f"data-{index}", **env))
        servers[-1].executable = executable
    return servers


def measure_rewrites(executables, directory, options):
    """Rewrite the first reply of DEEP, which replays every turn. Each run has a new copy of it."""
    home = measure.create_home("DEEP", directory, options.seed)
    path = measure.find_largest_log(home)
    reply = next(item for item in fold_log(path).iter_transcript() if item.kind == "assistant")
    url, form = f"/s/{path.parent.name}/", {"action": "rewrite", "item": reply.id, "text": "New"}
    with ExitStack() as stack:
        servers = list(map(stack.enter_context, create_servers(executables, home, directory)))
        for server in servers:
            measure.wait_for_index(server)
        for _ in range(REWRITE_COUNT):
            for index, server in enumerate(servers):
                shutil.copyfile(path, server.home / path.relative_to(home))
                server.http.get(url).raise_for_status()
                measure.wait_until_idle(server.process.pid)
                cpu_seconds = read_cpu_seconds(server)
                post_form(server, f"{url}edit/stage/", data=form)
                measure.wait_until_idle(server.process.pid)  # the user reads the preview
                apply_ms = measure.measure_ms(lambda s=server: post_form(s, f"{url}edit/apply/"))
                cpu_seconds = read_cpu_seconds(server) - cpu_seconds
                yield "Rewrite the first reply of 2,000 turns: Apply, s", index, apply_ms / 1000
                yield "The same, from the preview on, CPU s", index, cpu_seconds
                measure.wait_until_idle(server.process.pid)


def measure_commands(executables, directory, options):
    home = directory / "home"
    make_home(home, 1, options.turns, options.seed, root=str(directory / "work"))
    (home / "cordis.patch.yml").write_text(json.dumps(dsh_runtime.OFFLINE_ROWS))
    session_id = measure.find_largest_log(home).parent.name
    servers = create_servers(executables, home, directory)
    with ThreadPoolExecutor() as pool:  # migrates the database, and caches the outline
        list(pool.map(lambda server: server.run_command("context", session_id), servers))
    for name, *arguments in (("export", "--format", "md"), ("fork",)):
        for index, server in enumerate(servers):
            command = name, session_id, *arguments
            elapsed_ms = measure.measure_ms(lambda s=server, c=command: s.run_command(*c))
            yield f"`{name}` of {options.turns:,} turns, s", index, elapsed_ms / 1000


def measure_memory(executables, directory, options):
    home = directory / "home"
    followed_log, chat_log = (LogFile(home, directory).add_turn("U1", "A1") for _ in range(2))
    (home / "cordis.patch.yml").write_text(json.dumps(dsh_runtime.OFFLINE_ROWS))
    with MockModel() as model:
        env = {"DEEPSEEK_BASE_URL": model.url, "DEEPSEEK_API_KEY": "mock-key"}
        for index, server in enumerate(create_servers(executables, home, directory, **env)):
            generator = random.Random(options.seed)
            with server:
                log = LogFile.open_existing(server.home / followed_log.path.relative_to(home))
                append_turns(server, log, followed_log.url, generator)
                send_large_messages(server, model, chat_log.url, generator)
                measure.wait_until_idle(server.process.pid)
                memory_mb = psutil.Process(server.process.pid).memory_info().rss / 1e6
                yield "Server memory after 300 turns and 1 MB messages, MB", index, memory_mb


def append_turns(server, log, url, generator):
    """Append turns as DSH would. Read each, and search and open the large ones."""
    outline = None
    for turn in range(1, APPENDED_TURN_COUNT + 1):
        is_large = turn % LARGE_TURN_INTERVAL == 0
        prompt, result, reply = (
            generate_text(generator, MESSAGE_BYTES if is_large else 2000) for _ in range(3)
        )
        log.add_turn(prompt, build_step(calls=[("bash", {"command": "cat log"}, result)]), reply)
        server.http.get(url).raise_for_status()
        if is_large:
            outline = fold_log(log.path, outline)
            for item in outline.get_turn_items(outline.turn_count, outline.turn_count):
                if item.kind == "tool_call":
                    measure.fetch_fragment(server, f"{url}body/", item=item.id, whole="1")
            measure.fetch_fragment(server, f"{url}context/")
            measure.fetch_fragment(server, "/search/", q=WORDS[0])


def send_large_messages(server, model, url, generator):
    for _ in range(SENT_MESSAGE_COUNT):
        text, request_count = (
            generate_text(generator, MESSAGE_BYTES),
            len(model.get_requests("chat")),
        )
        for number in range(DRAFT_SAVE_COUNT):
            post_form(server, f"{url}draft/", files={"text": (None, f"{text}{number}")})
        post_form(server, f"{url}send/", files={"text": (None, text)})
        measure.wait_until(lambda count=request_count: len(model.get_requests("chat")) > count)
        measure.wait_until_idle(server.process.pid)
        server.http.get(url).raise_for_status()


def generate_text(generator, byte_count):
    """Return about `byte_count` bytes of English and Chinese words, in lines of 70 bytes."""
    lines = (" ".join(generator.choices(WORDS, k=10)) for _ in range(byte_count // 70))
    return "\n".join(lines)


def post_form(server, path, **request):
    server.http.post(path, timeout=measure.TIMEOUT_SECONDS, **request).raise_for_status()


def read_cpu_seconds(server):
    process = psutil.Process(server.process.pid)
    return sum(sum(p.cpu_times()[:2]) for p in (process, *process.children(recursive=True)))


CASES = {
    "rewrite": (measure_rewrites, TARGET_SPEEDUP),
    "commands": (measure_commands, TARGET_SPEEDUP),
    "memory": (measure_memory, TARGET_MEMORY_RATIO),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("executable")
    parser.add_argument("cases", nargs="*", choices=list(CASES))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--turns", type=int, default=20_000, help="for `fork` and `export`")
    options = parser.parse_intermixed_args()
    measure.print_row("Measure", "Other", "This checkout", "Ratio", "Target")
    measure.print_row(*["---"] * 5)
    for measure_case, target in map(CASES.get, options.cases or CASES):
        samples = defaultdict(lambda: ([], []))
        with measure.create_temporary_directory() as directory:
            executables = options.executable, DESK_EXECUTABLE
            for name, index, value in measure_case(executables, directory, options):
                samples[name][index].append(value)
                print(f"{name}: {value:.2f} ({executables[index]})", file=sys.stderr)
        for name, values in samples.items():
            other_value, own_value = map(statistics.median, values)
            ratio = other_value / own_value
            verdict = "met" if ratio >= target else "**missed**"
            measure.print_row(name, other_value, own_value, ratio, f"{target}×, {verdict}")


if __name__ == "__main__":
    main()
