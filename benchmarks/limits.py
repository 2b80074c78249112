"""Test each limit at and above its value, on a server that has a memory limit and a timeout.

    python -m benchmarks.limits [NAME...]

It writes several gigabytes to the temporary directory. The limits on sign-ins and on Cited's replies
are quick to try, and so are in the tests.
"""

import argparse
import contextlib
import hashlib
import html
import json
import re
import sys
import threading
import time

import httpx
import psutil

from benchmarks import measure
from config import limits
from config.limits import MB
from sessions.log import layout
from sessions.log.frames import read_frames
from tests.support import dsh_runtime
from tests.support.fakes.model import MockModel
from tests.support.logs import COMPRESSOR, LogFile, build_step
from tests.support.server import Server
from tests.team.instance import TeamInstance

MAX_MEMORY_MB, TIMEOUT_SECONDS = 6000, 120
JSON_DEPTH = 900  # about what Python's recursion limit leaves, so it is tried with a margin
CASES = []


class RejectedError(Exception):
    pass


def register_case(limit, over_limit=None, team=False):
    """Register a function that takes a size, and raises RejectedError if Desk rejects that size."""

    def add_case(function):
        CASES.append((function, limit, over_limit or limit + 1, team))
        return function

    return add_case


class LimitClient:
    def __init__(self, directory, server, model):
        self.directory, self.server, self.model, self.http = directory, server, model, server.http
        self.started_at = time.monotonic()

    def create_log(self, **options):
        """Create a log outside the home, so that Desk reads it only after `publish_log`."""
        return LogFile(self.directory / "draft", self.directory, **options).add_turn("U1", "A1")

    def publish_log(self, log):
        (self.directory / "draft" / "sessions").rename(self.server.home / "sessions")
        self.started_at = time.monotonic()
        return log.url

    def create_session(self):
        return self.publish_log(self.create_log())

    def send_request(self, method, url, **request):
        response = self.http.request(method, url, **request)
        if response.status_code in (400, 409, 413, 429):
            raise RejectedError(
                extract_error_message(response.text) or " ".join(response.text.split())
            )
        return response.raise_for_status()

    def open_log(self, log):
        page = self.send_request("GET", self.publish_log(log)).text
        if notice := extract_error_message(page):
            raise RejectedError(notice)
        return page


def extract_error_message(page):
    match = re.search(r'class="notice error"(?![^>]* hidden)[^>]*>\s*(?:<p[^>]*>)?([^<]+)', page)
    return match and html.unescape(match[1])


def build_padding_row(log, size):
    """Return an event row of exactly `size` bytes, without its newline."""
    log.buffer_event("padding", "", ignorable=True)
    row = json.dumps(log.rows.pop()).encode()
    return row.replace(b'""', b'"%s"' % (b"x" * (size - len(row))))


def pad_log(log, size, frame_size):
    with log.path.open("ab") as file:
        frame_count, remainder = divmod(size, frame_size)
        for frame_bytes in [frame_size] * (frame_count - 1) + [frame_size + remainder]:
            sizes = [MB] * (frame_bytes // MB - 1) + [MB + frame_bytes % MB]
            frame = b"".join(build_padding_row(log, n - 1) + b"\n" for n in sizes)
            file.write(COMPRESSOR.compress(frame) if log.path.suffix == ".zstd" else frame)


@register_case(limits.MAX_LOG_BYTES)
def check_log_on_disk(client, size):
    log = client.create_log(plain=True)
    pad_log(log, size - log.path.stat().st_size, MB)
    client.open_log(log)


@register_case(limits.MAX_LOG_BYTES)
def check_log_expanded(client, size):
    log = client.create_log()
    pad_log(log, size - sum(len(row) + 1 for f in read_frames(log.path) for row in f.rows), MB)
    client.open_log(log)


@register_case(limits.MAX_FRAME_BYTES)
def check_one_write(client, size):
    pad_log(log := client.create_log(), size, size)
    client.open_log(log)


@register_case(limits.MAX_ROW_BYTES)
def check_one_event(client, size):
    log = client.create_log()
    with log.path.open("ab") as file:
        file.write(COMPRESSOR.compress(build_padding_row(log, size) + b"\n"))
    client.open_log(log)


@register_case(JSON_DEPTH - 100, over_limit=1_000_000)
def check_json_nesting(client, size):
    log = client.create_log()
    with log.path.open("ab") as file:
        row = build_padding_row(log, 0).replace(b'""', b"[" * size + b"]" * size)
        file.write(COMPRESSOR.compress(row + b"\n"))
    client.open_log(log)
    client.send_request("GET", f"{log.url}body/?item=seq-{log.seq - 1}")


@register_case(limits.MAX_MARKDOWN_DEPTH - 1, over_limit=25_000)
def check_markdown_nesting(client, size):
    page = client.open_log(client.create_log().add_turn("U2", ">" * size + " deep"))
    if (rendered_depth := page.count("<blockquote>")) < size:
        raise RejectedError(f"flattened to {rendered_depth} levels")


@register_case(limits.MAX_HIGHLIGHTED_CHARS)
def check_highlighted_code(client, size):
    (client.directory / "a.py").write_text(
        "#" + ("x = 1 + 2\n" * size)[: size - 1].strip().ljust(size - 1)
    )
    if (
        '<span class="c1">'
        not in client.send_request("GET", f"{client.create_session()}file/?path=a.py").text
    ):
        raise RejectedError("shown plain")


@register_case(limits.MAX_WORKSPACE_FILE_BYTES)
def check_workspace_file(client, size):
    (client.directory / "a.txt").write_text(("A line of text.\n" * size)[:size])
    client.send_request("GET", f"{client.create_session()}file/?path=a.txt")


@register_case(limits.MAX_MESSAGE_CHARS)
def check_message(client, size):
    client.send_request(
        "POST", f"{client.create_session()}send/", files={"text": (None, "😀" * size)}
    )
    measure.wait_until(lambda: client.model.get_requests("chat"))
    assert "😀" * size in dsh_runtime.extract_request_texts(
        client.model.get_requests("chat")[0]["body"]
    )


@register_case(limits.MAX_MESSAGE_CHARS)
def check_edit(client, size):
    url = client.create_session()
    item = re.search(r'data-item="(.*?)"', client.send_request("GET", url).text)[1]
    form = {"action": "rewrite", "item": item}
    client.send_request("POST", f"{url}edit/stage/", data=form, files={"text": (None, "长" * size)})
    client.send_request("POST", f"{url}edit/apply/")


@register_case(limits.MAX_MESSAGE_CHARS, over_limit=limits.MAX_FORM_BYTES)
def check_long_draft_saved_100_times(client, size):
    url = client.publish_log(
        client.create_log().add_turn("U2", build_step(calls=[("bash", {}, "长" * size)]))
    )
    call = re.search(r'body/(\?item=.*?)"', client.send_request("GET", url).text)[1]
    for number in range(100):
        client.send_request(
            "POST", f"{url}draft/", files={"text": (None, f"{number}".ljust(size, "长"))}
        )
        client.send_request("GET", url)
        client.send_request("GET", f"{url}body/{call}&whole")


@register_case(limits.MAX_SNAPSHOT_CHARS)
def check_paste(client, size):
    code = ("total = 1\n" * size)[: size - 1] + ";"
    header = f"a.py:1-{len(code.splitlines())}"
    assert client.send_request(
        "POST", f"{client.create_session()}paste/", data={"pasted": f"{header}\n{code}"}
    ).text


@register_case(limits.MAX_ATTACHMENT_BYTES)
def check_attachment(client, size):
    client.send_request(
        "POST", f"{client.create_session()}upload/", files={"file": ("a.bin", b"x" * size)}
    )


@register_case(limits.MAX_ATTACHMENTS_PER_MESSAGE)
def check_largest_attachments(client, size):
    url, chips = client.create_session(), []
    for number in range(size):
        file = f"{number}.bin", bytes([number]) * limits.MAX_ATTACHMENT_BYTES
        chip = client.send_request("POST", f"{url}upload/", files={"file": file}).text
        chips.append(html.unescape(re.search(r'name="chip" value="(.*?)"', chip)[1]))
    client.send_request("POST", f"{url}send/", data={"text": "Look", "chip": chips})


@register_case(limits.MAX_FORM_BYTES)
def check_form(client, size):
    content = (b"x=" + b"%41" * size)[:size]
    encoding = {"Content-Type": "application/x-www-form-urlencoded"}
    client.send_request(
        "POST", f"{client.create_session()}draft/", content=content, headers=encoding
    )


@register_case(limits.MAX_REQUEST_BYTES, team=True)
def check_request(client, size):
    client.send_request("PUT", f"/push/parts/{'0' * 64}/", content=b"x" * size)


@register_case(limits.MAX_QUEUED_MESSAGES)
def check_queued_messages(client, size):
    url = client.create_session()
    client.model.enqueue_replies({"text": "word " * 1000, "delay": 1})
    for number in range(size + 1):
        client.send_request("POST", f"{url}send/", data={"text": f"U{number}"})


@register_case(limits.MAX_QUERY_CHARS, over_limit=60_000)
def check_query(client, size):
    client.create_session()
    measure.wait_until(lambda: "data-hit" in client.send_request("GET", "/search/?q=U1").text)
    if (
        "data-hit"
        not in client.send_request("GET", "/search/", params={"q": "U1".rjust(size, "-")}).text
    ):
        raise RejectedError("the rest is not used")


@register_case(limits.MAX_STREAMS_PER_USER)
def check_streams(client, size):
    with contextlib.ExitStack() as stack:
        for _ in range(size):
            stream = stack.enter_context(client.http.stream("GET", "/events/"))
            if stream.is_error:
                raise RejectedError(stream.read().decode())
        client.send_request("GET", "/")


@register_case(limits.MAX_REQUESTS_PER_MINUTE, team=True)
def check_request_rate(client, size):
    time.sleep(60)  # until the window of earlier requests has expired
    client.started_at = time.monotonic()
    for _ in range(size):
        client.send_request("GET", "/sidebar/")


@register_case(limits.MAX_INCOMING_BYTES, team=True)
def check_push(client, size):
    part = b"x" * (limits.MAX_REQUEST_BYTES // 2)
    for offset in range(0, size, len(part)):
        url = f"/push/parts/{'0' * 64}/?offset={offset}"
        client.send_request("PUT", url, content=part[: size - offset])


@register_case(limits.MAX_PULL_BYTES // 2, team=True)
def check_pulled_attachments(client, size):
    content = b"x" * size
    digest = hashlib.sha256(content).hexdigest()
    file = layout.get_image_path(client.server.home, digest)
    file.parent.mkdir(parents=True)
    file.write_bytes(content)
    attachment = {"attachmentId": f"sha256:{digest}", "mediaType": "image/png", "bytes": size}
    log = client.create_log().add_turn([{"type": "image", "attachment": attachment}], "A2")
    client.send_request("GET", f"{client.publish_log(log)}pull/")


@contextlib.contextmanager
def start_server(directory, team):
    (directory / "home").mkdir()
    (directory / "home" / "cordis.patch.yml").write_text(json.dumps(dsh_runtime.OFFLINE_ROWS))
    with MockModel() as model:
        env = {"DEEPSEEK_BASE_URL": model.url, "DEEPSEEK_API_KEY": "mock-key"}
        if not team:
            with Server(directory / "home", directory / "data", **env) as server:
                server.http.timeout = TIMEOUT_SECONDS
                yield LimitClient(directory, server, model)
            return
        with TeamInstance(directory, **env) as instance, instance.create_client() as admin_client:
            instance.add_administrator()
            admin_client.sign_in("administrator")
            admin_client.headers["Authorization"] = f"Bearer {admin_client.create_token()}"
            client = LimitClient(directory, instance.server, model)
            client.http = admin_client
            yield client


@contextlib.contextmanager
def enforce_resource_limits(client):
    """Yield a one-element list with the peak memory, in MB, of the server and its children."""
    server, peak, is_finished = psutil.Process(client.server.process.pid), [0], threading.Event()

    def monitor_resources():
        while not is_finished.wait(0.02):
            with contextlib.suppress(psutil.NoSuchProcess):
                processes = [server, *server.children(recursive=True)]
                peak[0] = max(peak[0], sum(p.memory_info().rss for p in processes) // MB)
                if (
                    peak[0] > MAX_MEMORY_MB
                    or time.monotonic() - client.started_at > TIMEOUT_SECONDS
                ):
                    server.kill()

    threading.Thread(target=monitor_resources, daemon=True).start()
    try:
        yield peak
    finally:
        is_finished.set()


def run_case(function, size, team):
    with (
        measure.create_temporary_directory() as directory,
        start_server(directory, team) as client,
        enforce_resource_limits(client) as peak,
    ):
        try:
            function(client, size)
            outcome = "done"
        except RejectedError as error:
            outcome = f"refused: {str(error)[:100]}"
        except httpx.HTTPError as error:
            outcome = f"FAILED: {str(error)[:100]}"
        seconds = time.monotonic() - client.started_at
        if "Traceback" in (log := client.server.log.read_text()):
            outcome = f"FAILED: {log.splitlines()[-1]}"
        measure.print_row(
            function.__name__.removeprefix("check_").replace("_", " "),
            f"{size:,}",
            seconds,
            peak[0],
            outcome,
        )
    return outcome.partition(":")[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*")
    names, outcomes = parser.parse_args().names, set()
    print("| Limit | Size | Seconds | Peak MB | Outcome |\n|---|---|---|---|---|")
    for function, limit, over_limit, team in CASES:
        if not names or function.__name__.removeprefix("check_") in names:
            outcomes.add((run_case(function, limit, team), run_case(function, over_limit, team)))
    sys.exit(outcomes != {("done", "refused")})


if __name__ == "__main__":
    main()
