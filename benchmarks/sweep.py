"""Time every page, fragment and command in milliseconds, on small, large and unusual homes.

python -m benchmarks.sweep [--seed 7] [SMALL WIDE DEEP LONG WIDE10 DEEP10 ODD]
"""

import argparse
from collections import defaultdict

import psutil

from benchmarks import measure
from sessions.log.fold import fold_log
from tests.support.logs import LogFile, build_step
from tests.support.server import Server


def create_unusual_home(directory):
    """Create a home with a 20 MB tool result, a 5,000-line code block and Chinese prose."""
    log = LogFile(directory / "ODD", directory)
    for turn in range(200):
        log.add_turn(
            f"第{turn}个问题：缓存为什么会失效？" * 5,
            "因为**“写入”**的时候没有先加锁，所以读到了旧的数据。" * 40,
        )
    code = "".join(f"total_{n} = compute({n}, rate)  # 第 {n} 行\n" for n in range(5000))
    log.add_turn(
        "看看日志",
        build_step(calls=[("bash", {"command": "cat log"}, "错误 error at line 12\n" * 900_000)]),
        f"```python\n{code}```",
    )
    return directory / "ODD"


def measure_home(home, directory, record_result):
    path, server = measure.find_largest_log(home), Server(home, directory / "data")
    session, outline = path.parent.name, fold_log(path)
    url, items = f"/s/{session}/", list(outline.iter_transcript())
    call, prompt = (
        next(i.id for i in reversed(items) if i.kind == kind) for kind in ("tool_call", "user")
    )
    record_result("index, from nothing", measure.measure_ms(lambda: server.run_command("index")))
    pages = {
        "/": "/", "sidebar": "/sidebar/", "/usage/": "/usage/", "/settings/": "/settings/",
        "/search/": "/search/?q=error", "session": url, "session, mid-turn": f"{url}?turn={outline.turn_count // 2 + 1}",
        "requests": f"{url}requests/", "a request": f"{url}requests/{outline.turn_count // 2}/",
        "hand-off": f"{url}hand-off/", "/snapshots/": "/snapshots/",
    }  # fmt: skip
    fragments = {
        "search": "/search/?q=error", "search, one letter": "/search/?q=e", "search, Chinese": "/search/?q=的",
        "earlier rows": f"{url}rows/?before={len(items) // 2}", "tool step": f"{url}body/?item={call}",
        "changes": f"{url}changes/?revision={outline.end_offset}-{outline.fingerprint}&start={len(items) - 9}&end={len(items)}&follow",
        "find": f"{url}find/?q=error",
        **{f"{pane} pane": f"{url}{pane}/" for pane in ("context", "contents", "sources", "about", "review")},
        "rewind pane": f"{url}rewind/pane/?turn={outline.turn_count}", "trim proposal": f"{url}trim/?max_tokens=1",
        "editor": f"{url}editor/?item={prompt}", "pins": f"{url}pins/", "/ menu": f"{url}commands/", "jobs": f"{url}jobs/",
    }  # fmt: skip
    with server:
        record_result(
            "session, first after a start", measure.measure_ms(lambda: server.http.get(url))
        )
        for name, request_url in pages.items():
            record_result(
                name,
                measure.measure_warm_ms(
                    lambda request_url=request_url: server.http.get(request_url).raise_for_status(),
                    5,
                ),
            )
        for name, request_url in fragments.items():
            record_result(
                name,
                measure.measure_warm_ms(
                    lambda request_url=request_url: measure.fetch_fragment(server, request_url), 5
                ),
            )
        record_result(
            "server memory, MB", psutil.Process(server.process.pid).memory_info().rss / 1e6
        )
    for command in (
        ["list"], ["search", "error"], ["show", session], ["context", session], ["export", session, "--format", "md"],
        ["edit", session, prompt, "--text", "New"], ["undo", session], ["fork", session],
        ["requests", session], ["changes", session], ["pin", session, "--note", "Keep"],
        ["rewind", session, "--before-turn", outline.turn_count, "--only", "conversation"], ["backup", directory / "backup.zip"],
    ):  # fmt: skip
        record_result(
            f"`{command[0]}`",
            measure.measure_ms(lambda command=command: server.run_command(*command)),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=[*measure.SHAPES, "ODD"])
    parser.add_argument("--seed", type=int, default=7)
    options, table = parser.parse_args(), defaultdict(list)
    for shape in options.shapes:
        with measure.create_temporary_directory() as directory:
            home = (
                create_unusual_home(directory)
                if shape == "ODD"
                else measure.create_home(shape, directory, options.seed)
            )
            measure_home(home, directory, lambda name, value: table[name].append(value))
    measure.print_row("", *options.shapes)
    measure.print_row(*["---"] * (len(options.shapes) + 1))
    for name, values in table.items():
        measure.print_row(name, *values)


if __name__ == "__main__":
    main()
