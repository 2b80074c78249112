"""Every rebuilt request equals the one that the mock recorded, in random sessions.

REQUEST_SEEDS sets the number of sessions.
"""

import json
import os
import random
from contextlib import suppress

import pytest

from config.core.errors import DeskError
from sessions.catalog import discovery
from sessions.catalog.logs import open_log
from sessions.composer import uploads
from sessions.composer.chips import DraftMessage
from sessions.delivery import foreground
from sessions.editing.changes import Change
from sessions.log.events import Route
from sessions.log.fold import fold_log
from sessions.log.frames import read_frames
from sessions.log.history import get_outline_at
from sessions.models import Endpoint
from sessions.projection import edits, forks
from tests.support import dsh_runtime
from tests.support.agent import build_read
from tests.support.compactions import compact_in_dsh
from tests.support.fakes.model import get_text_parts
from tests.support.images import build_png
from tests.support.logs import ROUTE

SEED_COUNT = int(os.environ.get("REQUEST_SEEDS", "2"))
ROUTES = [Route(**ROUTE), Route(provider="local", model="vision")]
ACTIONS = ["image", "retry", "edit", "edit", "delete", "undo", "fork"]
ACTIONS += ["compact", "overflow", "summarize", "trim"]
FAILURES_BY_ACTION = {
    "retry": [{"status": 500}, {"text": "Cut off", "cut_after": 1}],
    "overflow": [{"status": 400, "error": "This model's maximum context length is 100 tokens."}],
}


def is_compaction(request):
    """Only the DeepSeek protocol marks a compaction with a header."""
    return "compaction engine" in json.dumps(request["body"]["messages"][-1])


class RandomSession:
    """Performs random actions, and records the bodies that got a reply, by session."""

    def __init__(self, cli, mock_model, session, seed):
        self.cli, self.mock_model, self.session = cli, mock_model, session
        self.random, self.serial = random.Random(seed), 0
        self.route = ROUTES[seed % 2]
        self.bodies_by_session = {session: []}
        mock_model.responder = lambda request: (
            {"text": "Summary."} if is_compaction(request) else None
        )

    def generate_text(self):
        self.serial += 1
        return f"text {self.serial} 中文\r\n" + "word " * self.random.choice([200, 400])

    def list_chat_requests(self):
        return [r for r in self.mock_model.get_requests("chat") if not is_compaction(r)]

    def run_turn(self, *, chips=(), failure=None):
        if self.random.random() < 0.2:
            self.route = self.random.choice(ROUTES)
        replies = [
            {
                "reasoning": f"Reason {self.generate_text()}",
                "tool_calls": [build_read("src/cart.py")],
            }
            for _ in range(self.random.randrange(2))
        ]
        replies.append({"text": self.generate_text()})
        failures = [failure] if failure else []
        start = len(self.list_chat_requests())
        self.mock_model.enqueue_replies(*failures, *replies)
        message = DraftMessage(text=self.generate_text(), chips=chips)
        foreground.run_turn(
            self.cli.user,
            self.session,
            message,
            route=self.route,
            fork_options=None,
            request_handler=lambda request: pytest.fail(f"Unexpected request {request}"),
            report_progress=lambda text: None,
        )
        requests = self.list_chat_requests()[start + len(failures) :]
        assert len(requests) == len(replies)
        self.bodies_by_session[self.session] += [request["body"] for request in requests]

    def run_action(self, action):
        user, session = self.cli.user, self.session
        outline = open_log(session).outline
        kinds = ("user", "assistant", "tool_result", "summary")
        item = self.random.choice([i for i in outline.iter_context() if i.kind in kinds])
        match action:
            case "image":
                image = uploads.create_upload(user, "a.png", build_png(8, self.serial + 1))
                self.run_turn(chips=(image,))
            case "edit":
                edits.apply_changes(
                    user, session, [Change(item.id, "rewrite", self.generate_text())]
                )
            case "delete":
                with suppress(DeskError):  # the conversation would start with a reply
                    edits.apply_changes(user, session, [Change(item.id, "delete")])
            case "undo":
                with suppress(DeskError):  # there is no edit, or it is compacted
                    edits.undo_edit(user, session)
            case "compact":
                compact_in_dsh(session.home.directory, session.dsh_id)
            case "summarize":
                with suppress(SystemExit):  # those turns are compacted or deleted
                    turns = f"{outline.turn_count - 1}-{outline.turn_count}"
                    self.cli("summarize", session.dsh_id, "--turns", turns)
            case "trim":
                with suppress(SystemExit):  # nothing more can be trimmed
                    self.cli("trim", session.dsh_id, "--max-tokens", outline.context_tokens - 20)
            case "fork":
                self.session = forks.fork_session(user, session, forks.ForkOptions())
                self.bodies_by_session[self.session] = []
        if action != "image":
            self.run_turn(failure=self.random.choice(FAILURES_BY_ACTION.get(action, [None])))


def list_openai_texts(body):
    texts = []
    for message in body["messages"]:
        if message["role"] not in ("system", "developer"):
            texts += [message.get("reasoning_content") or "", *get_text_parts(message["content"])]
            calls = [call["function"] for call in message.get("tool_calls", ())]
            texts += [f"{c['name']} {json.dumps(json.loads(c['arguments']))}" for c in calls]
    return texts


def assert_context_matches(context, body):
    """Assert that `context`, from `context --request`, has the texts of `body` in their order."""
    if "system" in body:
        sent_texts = dsh_runtime.extract_request_texts(body)
    else:
        sent_texts = list_openai_texts(body)
        # The adapter of this protocol can leave out earlier thinking.
        body_json = json.dumps(body)
        context = [
            entry
            for entry in context
            if entry["kind"] != "reasoning" or json.dumps(entry["text"])[1:-1] in body_json
        ]
    remaining_text = "".join(sent_texts)
    for text in dsh_runtime.extract_context_texts(context):
        assert text in remaining_text
        skipped_text, _, remaining_text = remaining_text.partition(text)
        assert "中文" not in skipped_text  # only DSH's own context and image captions are skipped
    assert "中文" not in remaining_text


def assert_outline_equals_prefix_fold(log, request, prefix_path):
    """Reversing the revisions must give what the fold yields for the events before the reply."""
    rows = [row for frame in read_frames(log.path) for row in frame.rows]
    prefix_path.write_bytes(b"".join(row + b"\n" for row in rows[: request.seq + 1]))

    def describe_outline(outline):
        items = [
            (i.id, i.kind, i.context_state, i.token_count, i.node_seq, i.label)
            for i in outline.items.values()
        ]
        sizes = outline.live_tokens, outline.fixed_tokens, len(outline.edits)
        return items, [item.id for item in outline.iter_context()], outline.transcript_ids, sizes

    past_outline = get_outline_at(log.outline, request)
    assert describe_outline(past_outline) == describe_outline(fold_log(prefix_path))


def assert_later_edits_apply(cli, mock_model, log, request):
    """With changes, each message of `request` is sent as it is now, or not at all if deleted."""
    past_items = get_outline_at(log.outline, request).iter_context()
    items = [log.outline.items[item.id] for item in past_items if item.kind != "system"]
    arguments = "rerun", log.outline.header.id, request.number, "--with-changes"
    retained_items = [item for item in items if not item.is_deleted or item.is_undone_summary]
    if not retained_items or retained_items[-1].is_reply_block:
        with pytest.raises(SystemExit, match="nothing is left to answer"):
            cli(*arguments)
        return
    mock_model.enqueue_replies("Changed")
    assert cli(*arguments) == "Changed"
    body = json.dumps(mock_model.get_requests()[-1]["body"])
    for item in items:
        if item.kind in ("user", "assistant"):
            text = json.dumps(log.read_text(item, item.context_location))
            assert (text.strip('"') in body) != item.is_deleted


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_rebuilt_requests_equal_recorded_ones(cli, mock_model, create_log, tmp_path, seed):
    Endpoint.objects.create(
        name="local",
        url=f"{mock_model.url}/v1",
        model_names=["vision"],
        image_model_names=["vision"],
    )
    # Its first request has no reply, so that every listed request reached the mock.
    session = discovery.get_visible_session(cli.user, create_log().add_turn("Start").id)
    trial = RandomSession(cli, mock_model, session, seed)
    trial.run_turn()
    for action in trial.random.sample(ACTIONS, len(ACTIONS)):
        trial.run_action(action)

    assert any(open_log(session).outline.compactions for session in trial.bodies_by_session)
    for session, bodies in trial.bodies_by_session.items():
        log, log_bytes = open_log(session), session.log_file.read_bytes()
        entries = cli.run_json("requests", session.dsh_id)
        assert [(entry["number"], entry["model"], entry["input_tokens"]) for entry in entries] == [
            (number, body["model"], len(json.dumps(body)) // 4)
            for number, body in enumerate(bodies, 1)
        ]
        for request, body in zip(log.outline.requests, bodies, strict=True):
            mock_model.enqueue_replies("Again")
            assert cli("rerun", session.dsh_id, request.number) == "Again"
            assert mock_model.get_requests()[-1]["body"] == body
            context = cli.run_json("context", session.dsh_id, "--request", request.number)
            assert_context_matches(context, body)
            assert_outline_equals_prefix_fold(log, request, tmp_path / "prefix.jsonl")
        for request in log.outline.requests[::3]:
            assert_later_edits_apply(cli, mock_model, log, request)
        assert session.log_file.read_bytes() == log_bytes
