"""Measure proposing and applying a trim of a session with real shares.

python -m benchmarks.trimming [--tokens 265000] [--seed 1]
"""

import argparse
import html
import json
import re
import statistics

import psutil

from benchmarks import measure
from sessions.log.fold import fold_log
from tests.support import dsh_runtime
from tests.support.real_shares import add_real_share_turns, record_first_turn
from tests.support.server import Server

BUDGET_SHARES = (0.9, 0.6, 0.4, 0.3, 0)  # of the session's size; 0 gives the smallest size
REPEAT_COUNT = 3


def parse_form_fields(page):
    fields = {}
    for tag in re.findall(r"<input\b[^>]*>", page):
        attributes = dict(re.findall(r'(\w+)="([^"]*)"', tag))
        if attributes.get("type") in ("hidden", "checkbox") and "name" in attributes:
            value = html.unescape(attributes.get("value", ""))
            fields.setdefault(attributes["name"], []).append(value)
    return fields


def measure_request_ms(server, action):
    """Return the elapsed time of `action`, and the CPU time of the server and its runtime."""

    def read_cpu_ms():
        process = psutil.Process(server.process.pid)
        return 1000 * sum(sum(p.cpu_times()[:2]) for p in (process, *process.children(True)))

    start_cpu_ms = read_cpu_ms()
    return measure.measure_ms(action), read_cpu_ms() - start_cpu_ms


def print_timing(name, timings, target):
    elapsed_ms, cpu_ms = map(statistics.median, zip(*timings, strict=True))
    measure.print_result(f"{name}, ms (CPU: {cpu_ms:.0f})", elapsed_ms, target)


def measure_request_bytes(home, log):
    return len(json.dumps(dsh_runtime.capture_next_request(home, log.id)))


def measure_budget(server, log, budget_share):
    """Trim `log` as the Context pane does, and compare the saving with stock DSH's request."""
    tokens_before = fold_log(log.path).context_tokens
    bytes_before = measure_request_bytes(server.home, log)
    budget, name = int(tokens_before * budget_share), f"{budget_share:.0%}"

    def fetch_proposal():
        return measure.fetch_fragment(server, f"{log.url}trim/", max_tokens=budget).text

    fields = parse_form_fields(fetch_proposal())
    timings = [measure_request_ms(server, fetch_proposal) for _ in range(REPEAT_COUNT)]
    print_timing(f"Propose {name} of {tokens_before:,} tokens", timings, 200)
    preview = server.http.post(f"{log.url}trim/", data=fields).raise_for_status()
    revision = {"revision": parse_form_fields(preview.text)["revision"][0]}
    measure.wait_until_idle(server.process.pid)  # the user reads the preview
    timing = measure_request_ms(
        server, lambda: server.http.post(f"{log.url}edit/apply/", data=revision).raise_for_status()
    )
    print_timing(f"Apply {name}", [timing], 500)

    previewed_share = 1 - fold_log(log.path).context_tokens / tokens_before
    real_share = 1 - measure_request_bytes(server.home, log) / bytes_before
    error_percent = abs(previewed_share / real_share - 1) * 100
    measure.print_result(f"Error of the previewed saving at {name}, %", error_percent, 10)
    if not budget:
        measure.print_result("Request left at the smallest size, %", 100 - real_share * 100, 20)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=265_000, help="uncalibrated")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    measure.print_row("Measure", "Figure", "Target", "")
    measure.print_row(*["---"] * 4)
    with measure.create_temporary_directory() as directory:
        home = directory / "home"
        logs = [record_first_turn(home, directory) for _ in BUDGET_SHARES]
        for log in logs:
            log.url = f"/s/{log.id}/"
            add_real_share_turns(log, options.tokens, seed=options.seed)
        (home / "cordis.patch.yml").write_text(json.dumps(dsh_runtime.OFFLINE_ROWS))
        with Server(home, directory / "data") as server:
            measure.wait_for_index(server)
            for log, budget_share in zip(logs, BUDGET_SHARES, strict=True):
                measure_budget(server, log, budget_share)


if __name__ == "__main__":
    main()
