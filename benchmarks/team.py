"""Load-test a team instance through nginx with TLS.

    python -m benchmarks.team HOME [--users 50] [--agents 5] [--seconds 120]
    python -m benchmarks.team HOME --ceiling [--baseline OTHER_VENV/bin/dsh-desk]

`--ceiling` searches for the most users whose 95th percentile is under 250 ms, in about 90 seconds
for each version, after indexing. Every session in HOME is shared with everyone, which is the most
work for lists and search. HOME is only read. TEST_DATABASE_URL puts the instances on PostgreSQL.
"""

import argparse
import asyncio
import json
import random
import re
import ssl
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import psutil
import uvloop

from benchmarks.browser_connection import CSRF_TOKEN, BrowserConnection
from config.limits import MAX_STREAMS
from sessions.log import layout
from sessions.log.fold import fold_log
from tests.support import dsh_runtime
from tests.support.fakes.model import MockModel
from tests.team.instance import URL_PREFIX, TeamInstance

TARGET_MS = 250
TARGET_RATIO = 2
STEP_SECONDS = 10  # a step includes the start of every agent's turn
STEP_COUNT, WARMUP_SECONDS = 7, 6
GROWTH_FACTOR = 1.6
LIST_THROTTLE_SECONDS = 0.8  # as in static/js/stream.js
ACTION_NAMES = ["open"] * 3 + ["search"] * 3 + ["scroll", "pane", "sidebar", "list"]
REPLY = {"text": "Some words of a long reply. " * 60, "delay": 0.1}  # streams for ten seconds
# Prints each user's Cookie header. Hashing hundreds of passwords would take minutes.
CREATE_USERS_SCRIPT = """
from django.conf import settings
from django.contrib.sessions.backends.db import SessionStore
from django.db import connection
field_name = "agent_folders" if hasattr(User, "agent_folders") else "agent_directories"  # 725c8a1
for user in User.objects.bulk_create(
    User(username=f"member-{{n}}", **{{field_name: {directory!r} * (n < {agents})}})
    for n in range({users})
):
    store = SessionStore()
    store["_auth_user_id"], store["_auth_user_hash"] = str(user.pk), user.get_session_auth_hash()
    store["_auth_user_backend"] = "django.contrib.auth.backends.ModelBackend"
    store.create()
    print(f"{{settings.SESSION_COOKIE_NAME}}={{store.session_key}}; {{settings.CSRF_COOKIE_NAME}}={csrf}")
Share.objects.bulk_create(Share(session=session) for session in Session.objects.only("pk"))
if connection.vendor == "postgresql":  # or autovacuum would change the query plans during the steps
    connection.cursor().execute("ANALYZE")
"""


class StepResults:
    """The requests that started during one period with `user_count` users."""

    def __init__(self, user_count=0, seconds=1):
        self.user_count, self.seconds, self.cpu_seconds = user_count, seconds, 0
        self.times, self.errors = defaultdict(list), []

    @property
    def all_times(self):
        return [ms for times in self.times.values() for ms in times]

    @property
    def request_rate(self):
        return len(self.all_times) / self.seconds

    @property
    def meets_target(self):
        return not self.errors and compute_percentile(self.all_times, 0.95) < TARGET_MS


class Member:
    """One signed-in browser."""

    def __init__(self, load, cookie_header):
        self.load, self.random = load, random.Random(load.random.random())
        self.connections = [
            BrowserConnection(load.instance.url, load.ssl_context, cookie_header) for _ in range(4)
        ]
        self.stream, self.page, self.sidebar, self.composer = self.connections
        self.connected, self.list_is_stale, self.idle = (asyncio.Event() for _ in range(3))

    async def read_events(self):
        while True:
            try:
                await self.stream.send_request("/events/", on_data=self._handle_events)
            except OSError as error:
                self.load.results.errors.append(f"stream: {error}")
            await asyncio.sleep(0.5)

    def _handle_events(self, data):
        self.connected.set()
        if re.search(rb'"type": ?"(?!text|output)', data):
            self.list_is_stale.set()
        if re.search(rb'"status": ?"idle"', data):
            self.idle.set()

    async def refresh_sidebar(self):
        """Reload the sidebar after each change event, as a page does."""
        while await self.list_is_stale.wait():
            self.list_is_stale.clear()
            await self.load.time_request("sidebar, automatic", self.sidebar, "/sidebar/")
            await asyncio.sleep(LIST_THROTTLE_SECONDS)

    async def browse_sessions(self, stop_event):
        choose, load = self.random.choice, self.load
        session, next_time = choose(load.sessions), time.monotonic() + self.random.random()
        while True:
            with suppress(TimeoutError):
                return await asyncio.wait_for(stop_event.wait(), next_time - time.monotonic())
            next_time = max(next_time + self.random.uniform(0.5, 1.5), time.monotonic())
            name = choose(ACTION_NAMES)
            session = choose(load.sessions) if name == "open" else session
            path = {
                "open": session,
                "search": f"/search/?q={quote(choose(load.words))}",
                "scroll": f"{session}rows/?from=0",
                "pane": f"{session}{choose(['context', 'contents', 'about'])}/",
                "sidebar": "/sidebar/",
                "list": "/",
            }[name]
            response = await load.time_request(name, self.page, path, name not in ("open", "list"))
            if name == "open" and response:
                await self._request_initial_fragments(session, response.decode_text())

    async def _request_initial_fragments(self, session, page):
        """Send the requests that a session's page makes after it loads."""
        try:
            start, end = re.findall(r'data-position="(\d+)"', page)
            revision = re.findall(r'data-revision="(.*?)"', page)[0]
        except ValueError, IndexError:
            return self.load.results.errors.append(f"open: {session} has no transcript")
        changes = f"{session}changes/?revision={revision}&start={start}&end={end}&follow"
        await self.load.time_request("sidebar, automatic", self.page, "/sidebar/")
        await self.load.time_request("changes, automatic", self.page, changes, False)

    async def run_agent(self):
        load = self.load
        response = await self.composer.send_request("/new/", form={"cwd": load.workspace})
        path = f"{response.headers[b'location'].decode().removeprefix(URL_PREFIX)}send/"
        while True:
            self.idle.clear()
            load.model.enqueue_replies(REPLY)
            await load.time_request("send", self.composer, path, False, {"text": "Go on."})
            try:
                await asyncio.wait_for(self.idle.wait(), 120)
                load.turn_count += 1
            except TimeoutError:
                load.results.errors.append("a turn did not end")


class LoadGenerator:
    """Drives one instance. The first `agent_count` users also run agents, throughout."""

    def __init__(self, instance, model, workspace, cookie_headers, options):
        self.instance, self.model, self.workspace = instance, model, workspace
        self.sessions, self.words = options.sessions, options.words
        self.agent_count, self.random = options.agents, random.Random(options.seed)
        self.ssl_context = ssl.create_default_context(cafile=instance.certificate)
        self.members = [Member(self, header) for header in cookie_headers]
        self.results, self.turn_count = StepResults(), 0
        self._tasks_by_member = []

    async def time_request(self, name, connection, path, is_htmx=True, form=None):
        results, start_time = self.results, time.perf_counter()
        try:
            response = await connection.send_request(path, is_htmx=is_htmx, form=form)
        except OSError as error:
            results.errors.append(f"{name}: {error!r}")
            return None
        results.times[name].append((time.perf_counter() - start_time) * 1000)
        return response

    async def set_user_count(self, user_count):
        """Open or close event streams until the first `user_count` members have one."""
        for member in self.members[len(self._tasks_by_member) : user_count]:
            member.connected.clear()
            self._tasks_by_member.append([asyncio.create_task(member.read_events())])
            await asyncio.wait_for(member.connected.wait(), 60)
            member.list_is_stale.clear()
            self._tasks_by_member[-1].append(asyncio.create_task(member.refresh_sidebar()))
        while len(self._tasks_by_member) > user_count:
            for task in self._tasks_by_member.pop():
                task.cancel()
            for connection in self.members[len(self._tasks_by_member)].connections:
                connection.close_socket()

    async def start_agents(self):
        await self.set_user_count(self.agent_count)
        for member, tasks in zip(self.members, self._tasks_by_member, strict=False):
            tasks.append(asyncio.create_task(member.run_agent()))
        async with asyncio.timeout(120):
            while len(self.model.get_requests("chat")) < self.agent_count:
                await asyncio.sleep(0.1)

    async def run_step(self, user_count, seconds):
        await self.set_user_count(user_count)
        results = self.results = StepResults(user_count, seconds)
        log_offset = len(self.instance.server.log.read_text())
        start_cpu_seconds, stop_event = self._read_cpu_seconds(), asyncio.Event()
        asyncio.get_running_loop().call_later(seconds, stop_event.set)
        await asyncio.gather(*(m.browse_sessions(stop_event) for m in self.members[:user_count]))
        results.cpu_seconds = self._read_cpu_seconds() - start_cpu_seconds
        self.results = StepResults()
        if "Traceback" in (log_text := self.instance.server.log.read_text()[log_offset:]):
            print(log_text[-3000:], file=sys.stderr)  # the log is deleted with the instance
            results.errors.append("a traceback in the log")
        return results

    def _read_cpu_seconds(self):
        """Return the CPU time of Desk's processes, without the runtimes, nginx and PostgreSQL."""
        root, seconds = psutil.Process(self.instance.server.process.pid), 0
        for process in (root, *root.children()):
            with suppress(psutil.NoSuchProcess):
                if process is root or "spawn_main" in " ".join(process.cmdline()):
                    seconds += sum(process.cpu_times()[:2])
        return seconds


@contextmanager
def start_instance(options, executable=None):
    """Yield a LoadGenerator for a new instance of `executable`, by default this version's."""
    with (
        tempfile.TemporaryDirectory(prefix="desk-benchmark-", ignore_cleanup_errors=True) as name,
        MockModel() as model,
    ):
        directory = Path(name)
        instance = TeamInstance(directory, DEEPSEEK_BASE_URL=model.url, DEEPSEEK_API_KEY="mock-key")
        server, workspace = instance.server, directory / "work"
        server.executable = executable or server.executable
        workspace.mkdir()
        server.home.mkdir()
        (server.home / "sessions").symlink_to(options.home.resolve() / "sessions")
        (server.home / "cordis.patch.yml").write_text(json.dumps(dsh_runtime.OFFLINE_ROWS))
        instance.add_administrator()
        server.run_command("index")
        script = CREATE_USERS_SCRIPT.format(
            users=MAX_STREAMS if options.ceiling else options.users,
            agents=options.agents,
            directory=str(workspace),
            csrf=CSRF_TOKEN,
        )
        cookie_headers = server.run_command("shell", "-v", 0, "-c", script).stdout.splitlines()
        with instance:
            database = "PostgreSQL" if server.env["DATABASE_URL"] else "SQLite"
            print(f"\n{server.executable}: {len(options.sessions):,} sessions, {database}\n")
            yield LoadGenerator(instance, model, workspace, cookie_headers, options)


async def run_fixed_load(load, user_count, seconds):
    await load.start_agents()
    results = await load.run_step(user_count, seconds)
    await load.set_user_count(0)
    return results


async def find_ceiling(load, user_count):
    """Return the step with the most users that met the target, or None.

    `user_count` grows until a step misses the target, and is then bisected.
    """
    await load.start_agents()
    await load.run_step(user_count, WARMUP_SECONDS)
    print("| Users | Requests a second | Median, ms | 95th, ms | CPU ms a request | Errors |")
    print("|---|---|---|---|---|---|")
    best_step, min_failed_count = None, None
    for _ in range(STEP_COUNT):
        step = await load.run_step(user_count, STEP_SECONDS)
        times = step.all_times
        print(
            f"| {user_count} | {step.request_rate:.0f} | {compute_percentile(times, 0.5):.0f} "
            f"| {compute_percentile(times, 0.95):.0f} | {1000 * step.cpu_seconds / len(times):.1f} "
            f"| {', '.join(set(step.errors)) or 0} |",
            flush=True,
        )
        if step.meets_target:
            best_step = step
        else:
            min_failed_count = user_count
        if min_failed_count:
            user_count = (min_failed_count + (best_step.user_count if best_step else 0)) // 2
        else:
            user_count = min(round(user_count * GROWTH_FACTOR), MAX_STREAMS)
        if user_count <= (best_step.user_count if best_step else load.agent_count):
            break
    await load.set_user_count(0)
    return best_step


def collect_words(logs):
    labels = (item.label for log in logs for item in fold_log(log).iter_transcript())
    return sorted({word for label in labels for word in re.findall(r"[^\W\d]{2,12}", label)})


def compute_percentile(times, fraction):
    return sorted(times)[min(len(times) - 1, int(len(times) * fraction))]


def print_report(results):
    print(f"\n{results.user_count} users, {results.seconds} s\n")
    print("| Request | A second | Median, ms | 95th, ms | 99th, ms |\n|---|---|---|---|---|")
    for name, times in (*sorted(results.times.items()), ("all", results.all_times)):
        percentiles = " | ".join(
            f"{compute_percentile(times, fraction):.0f}" for fraction in (0.5, 0.95, 0.99)
        )
        print(f"| {name} | {len(times) / results.seconds:.1f} | {percentiles} |")
    cpu_ms = 1000 * results.cpu_seconds / len(results.all_times)
    print(f"\nDesk's CPU time for each request: {cpu_ms:.1f} ms. Errors: {len(results.errors)}.")
    for error, count in Counter(results.errors).most_common(10):
        print(f"  {count} × {error}")


def measure_fixed_load(options, executable=None):
    with start_instance(options, executable) as load:
        results = uvloop.run(run_fixed_load(load, options.users, options.seconds))
    print_report(results)
    verdict = "met" if results.meets_target else "missed"
    print(f"Agent turns: {load.turn_count}.")
    print(f"No error, and the 95th percentile under {TARGET_MS} ms: {verdict}")
    return results.meets_target


def measure_ceiling(options, executable=None):
    """Return the ceiling in requests a second, or 0."""
    with start_instance(options, executable) as load:
        step = uvloop.run(find_ceiling(load, options.users))
    if step:
        print_report(step)
    ceiling = step.request_rate if step else 0
    print(f"Agent turns: {load.turn_count}. Ceiling: {ceiling:.0f} requests a second.")
    return ceiling


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("home", type=Path)
    parser.add_argument("--users", type=int, default=50, help="with --ceiling, the first step's")
    parser.add_argument("--agents", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=120)
    parser.add_argument("--seed", type=int, default=random.randrange(10_000))
    parser.add_argument("--ceiling", action="store_true")
    parser.add_argument("--baseline", help="the dsh-desk executable of another version")
    options = parser.parse_args()
    options.agents, logs = (
        min(options.agents, options.users),
        sorted(layout.iter_logs(options.home)),
    )
    options.sessions = [f"/s/{log.parent.name}/" for log in logs]
    options.words = collect_words(logs[:20])
    print(f"Seed {options.seed}, {options.agents} agents")
    measure = measure_ceiling if options.ceiling else measure_fixed_load
    baseline_result = options.baseline and measure(options, options.baseline)
    result = measure(options)
    if options.ceiling and baseline_result:
        ratio = result / baseline_result
        result = ratio >= TARGET_RATIO
        print(f"\nRatio: {ratio:.2f}×. Target: {TARGET_RATIO}×, {'met' if result else 'missed'}.")
    sys.exit(not result)


if __name__ == "__main__":
    main()
