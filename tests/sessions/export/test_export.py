import re

import pyromark
import pytest

from config.accounts.models import AuditEntry, User
from sessions.export import markdown_sanitizer
from tests.support.exports import KEY, export_message_texts, write_sample_log
from tests.support.logs import build_step

FORMATS = pytest.mark.parametrize("export_format", ["md", "html", "json"])
INJECTION_TEXTS = [
    "<script>alert(1)</script>",
    "a <img src=x onerror=alert(1)> b",
    "![x](https://example.invalid/a.png)",
    "[x](javascript:alert(1)) <javascript:alert(1)>",
    "<div>\n![x](https://example.invalid/a.png)\n</div>",
    "[1]: javascript:alert(1)",
    "```\n<script>never closed",
    "````\n```\n<img src=x>",
    "\t<img src=x>",
    "x\r<img src=x>",
    "<!-- never closed",
]


@FORMATS
def test_quotes_snapshots_and_sources_are_kept(cli, create_log, home, export_format):
    export_text = cli("export", write_sample_log(create_log, home).id, "--format", export_format)
    for part in ("It is **21%**", "⟦src/cart.py:1⟧", "OLD_RATE", "tax.md · Rates", "dot.png"):
        assert part in export_text
    assert "<citation" not in export_text and "qabcdefgh" not in export_text
    assert ("data:image/png;base64," in export_text) == (export_format == "html")


def test_export_applies_context_and_display_edits(cli, create_log):
    log = create_log().add_turn("One", "Wrong").add_turn("Two", "Gone").add_turn("Three", "Dull")
    cli("edit", log.id, cli.find_item_id(log.id, "Wrong"), "--text", "Right")
    cli("edit", log.id, cli.find_item_id(log.id, "Gone"), "--delete")
    cli("edit", log.id, cli.find_item_id(log.id, "Dull"), "--text", "Bright", "--display")
    cli("edit", log.id, cli.find_item_id(log.id, "One"), "--delete", "--display")
    assert export_message_texts(cli, log) == ["Right", "Two", "Three", "Bright"]
    assert "One" not in cli("export", log.id)  # not as the title either


def test_hiding_a_call_hides_its_result(cli, create_log):
    log = create_log().add_turn(
        "Go", build_step(calls=[("bash", {"command": "ls"}, "private.txt")]), "Done"
    )
    cli("edit", log.id, cli.find_item_id(log.id, '"ls"'), "--delete", "--display")
    assert export_message_texts(cli, log) == ["Go", "Done"]


@pytest.mark.parametrize(
    ("turns", "prompts"), [("2", "b"), ("1-2", "ab"), ("2-", "bc"), ("-1", "a"), ("3-99", "c")]
)
def test_turns_option_selects_a_range(cli, create_log, turns, prompts):
    log = create_log().add_turn("a").add_turn("b").add_turn("c")
    assert export_message_texts(cli, log, f"--turns={turns}") == list(prompts)


@pytest.mark.parametrize(
    "option", ["--turns=0", "--turns=3", "--turns=2-1", "--turns=x", "--turns=-", "--format=pdf"]
)
def test_invalid_option_gives_a_one_line_error(cli, create_log, option):
    with pytest.raises(SystemExit, match=r"dsh-desk: .*(turn|format)"):
        cli("export", create_log().add_turn("a").add_turn("b").id, option)


@FORMATS
def test_a_secret_is_masked_wherever_it_occurs(cli, create_log, export_format):
    coloured_key = f"\x1b[31m{KEY[:9]}\x1b[0m{KEY[9:]}"
    call = ("bash", {"command": f'echo "a"\n{KEY}'}, coloured_key)
    log = create_log().write_title(f"About {KEY}")
    log.add_turn(f"Use {KEY}", build_step(f"`{KEY}`", f"Hm, {KEY}", [call]))
    log.add_turn("Again", ending={"kind": "error", "error": {"message": f"Bad key {KEY}"}})
    assert KEY[9:] not in cli("export", log.id, "--format", export_format)
    assert "sk-9f…3210" in cli.stderr and KEY not in cli.stderr
    assert KEY in cli("export", log.id, "--format", export_format, "--keep-secrets")


def test_a_secret_named_outside_the_range_is_masked_inside_it(cli, create_log):
    log = create_log().add_turn('password = "correcthorse"').add_turn("I typed correcthorse")
    assert export_message_texts(cli, log, "--turns", "2") == ["I typed [masked]"]


def test_title_does_not_reveal_a_truncated_secret(owner_client, create_log):
    for padding in range(30, 170, 10):
        response = owner_client.get(create_log().add_turn(f"{'x' * padding} {KEY}").url + "export/")
        assert KEY[:8] not in response.text + response["Content-Disposition"]


@pytest.mark.parametrize("injection_text", INJECTION_TEXTS)
def test_markup_in_messages_is_escaped(cli, create_log, injection_text):
    log = create_log().write_title(injection_text)
    log.add_turn(
        injection_text,
        build_step(
            injection_text, injection_text, [("<img>", {"a": injection_text}, injection_text)]
        ),
    )
    log.add_turn("Last", "See [1].")
    rendered_html = pyromark.html(cli("export", log.id, "--format", "md"))
    assert "<h2>Turn 2</h2>" in rendered_html
    for html in (rendered_html, cli("export", log.id, "--format", "html")):
        assert not re.search(r'<script|<img|<!--|href="javascript', html)
    assert export_message_texts(cli, log)[0] == injection_text


def test_safe_markdown_is_unchanged():
    reply = "# 标题\n\n`a<b>` [doc](https://example.invalid) [1]: x\n\n```html\n<b>[a]: b</b>\n```"
    assert markdown_sanitizer.sanitize_markdown(reply) == reply
    assert (
        markdown_sanitizer.format_plain_text("Why is snake_case 2 < 3?")
        == "Why is snake_case 2 < 3?"
    )


def test_a_download_has_a_safe_name_and_is_audited(owner_client, create_log):
    log = create_log().write_title('../"a"\r\nb: c').add_turn("a").add_turn("b")
    response = owner_client.get(log.url + "export/?format=html&turns=2")
    assert response["Content-Disposition"] == 'attachment; filename="dsh-a-b-c-2-2.html"'
    assert AuditEntry.objects.get(action="exported").subject.endswith(log.id)


def test_export_requires_read_permission(owner_client, create_log):
    log = create_log().add_turn("a")
    owner_client.force_login(User.objects.create(username="bob"))
    assert owner_client.get(log.url + "export/").status_code == 404
    assert owner_client.get(log.url + "export/preview/").status_code == 404
