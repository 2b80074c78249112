import base64
import html
import json
import random
import time
from urllib.parse import quote, quote_plus

import pytest

from sessions.editing.redactor import Redactor
from tests.support.markers import KEY, PEM, PEM_LINES, find_fragments

PASSWORD = 'Tr0ub"4<dor\\$3&xyz 密码'


def add_prefixes(template, text=PEM):
    return "\n".join(template.format(n) + line for n, line in enumerate(text.split("\n"), 9))


def escape_json(text, depth):
    for _ in range(depth):
        text = json.dumps(text)[1:-1]
    return text


@pytest.mark.parametrize(
    "spelling",
    [
        PEM,
        PEM.replace("\n", "\r\n"),
        PEM.replace("\n", " "),
        *(
            add_prefixes(p)
            for p in ("{}: ", "{:6}\t", "Line {}: ", "C:\\a b\\id.pem:{}:", "+", "> ")
        ),
        add_prefixes("    "),
        *(escape_json(add_prefixes("{}: ").replace("\n", "\r\n"), depth) for depth in (1, 2, 5)),
    ],
)
def test_pem_lines_are_removed_with_any_prefix_or_escaping(spelling):
    redacted_text = Redactor([PEM]).redact_text(f"before {spelling} after")
    assert (
        not find_fragments(redacted_text)
        and "Qw==" not in redacted_text
        and "PRIVATE" not in redacted_text
    )
    assert redacted_text.startswith("before ") and redacted_text.endswith(" after")


@pytest.mark.parametrize(
    ("secret", "text", "expected"),
    [
        (KEY, f"a {KEY} b{KEY}c", "a  bc"),
        (KEY, f"{KEY[:29]}", ""),
        (KEY, f"{KEY[:9]}… …{KEY[-9:]}", "… …"),
        (KEY, f"{KEY[:15]}\n…\n{KEY[-12:]}", "\n…\n"),
        (KEY, f"[{KEY[8:22]}]", "[]"),
        (KEY, f"\x1b[31m{KEY[:6]}\x1b[0m{KEY[6:]}.", "\x1b[31m."),
        (PEM, f"Line 3: {PEM_LINES[1]}", "Line 3: "),
        (PEM, f"2: {PEM_LINES[0]}\n3: {PEM_LINES[1][:20]}... (line truncated)", "2: \n3: ... (line truncated)"),
        (PEM, "".join(PEM_LINES), ""),
        (escape_json(PEM, 1), f"<{PEM}>", "<>"),
        (PASSWORD, f"<{escape_json(PASSWORD, 3)}>", "<>"),
        (PASSWORD, PASSWORD.replace("\\", "\\\\").replace("<", "\\u003c"), ""),
        (PASSWORD, f"db://u:{quote(PASSWORD, safe='')}@h", "db://u:@h"),
        (PASSWORD, f"<b>{html.escape(PASSWORD)}</b>", "<b></b>"),
        ("口令是芝麻开门😀", json.dumps("口令是芝麻开门😀"), '""'),
        ("我家住在北京市朝阳区幸福路十八号", "我家住在北京市朝阳区…", "…"),
        ("hunter2", "mysql -phunter2", "mysql -p"),
        ("ZEBRA-MARKER-SECRET-VALUE", "key ZEBRA-MARKER-SEC", "key "),
        ("DEBUG=true\nDB_PASSWORD=hunter2", "2:DB_PASSWORD=hunter2\nDEBUG=true", "2:\nDEBUG=true"),
        (f"API_KEY={KEY}", f"Bearer {KEY}, from API_KEY", "Bearer , from API_KEY"),
        ("1111\n2222", "7: 1111\n8: 2222\n9: 1111", "7: \n8: \n9: 1111"),
        ("s3cr3t", "s3cs3cr3tr3t", "…"),
    ],
)  # fmt: skip
def test_spelling_is_removed_and_surrounding_text_is_preserved(secret, text, expected):
    assert Redactor([secret]).redact_text(text) == expected


@pytest.mark.parametrize(
    ("secret", "text"),
    [
        (PEM, "-----BEGIN PRIVATE KEY-----\nMIIanother\n-----END PRIVATE KEY-----"),
        (KEY, KEY[:-1] + "X"),
        ("sk-ant-api03-Zq7Lw2Xn9Rb4Tk8V", "Keys look like sk-ant-api03-... or sk-ant-api03-Other"),
        ("https://hooks.example.com/services/T0Zq7Lw2Xn9", "https://hooks.example.com/services/"),
        ("DATABASE_PASSWORD=postgres", "DATABASE_PASSWORD=... for postgres"),
        ("[default]\nregion = eu-west-1\nkey = Zq7Lw2Xn9Rb4", "[default]\nregion = eu-west-1"),
        ("the launch date is the fifth of March", "the launch date is unknown; the fifth of May"),
        ("8080", "18080"),
        ("path", "file_path pathlib"),
    ],
)
def test_similar_text_is_unchanged(secret, text):
    assert Redactor([secret]).redact_text(text) == text


@pytest.mark.parametrize(
    ("secret", "text", "expected"),
    [
        ("DB_PASSWORD=correcthorseBattery", "It is correcthorseBattery.", "It is ."),
        ("DEBUG=true\nDB_PASSWORD='Zx9&kLm2pQ'", "true, `Zx9&kLm2pQ`", "true, ``"),
        ("DB_PASSWORD=Zx9&k1'L;m", "It is `Zx9&k1'L;m`", "It is ``"),
        ("Pwd=hunter2;Database=shop", "hunter2 for shop", " for shop"),
        ("数据库密码：芝麻开门", "密码是芝麻开门。", "密码是。"),
        ("postgres://app:hunter2@db/shop", "mysql -phunter2", "mysql -p"),
        ("p@ss w0rd!x", f"?pw={quote_plus('p@ss w0rd!x')}&a", "?pw=&a"),
        ("it's-s3cr3t", "'it'\\''s-s3cr3t' 'it''s-s3cr3t'", "'' ''"),
        ("pa$$w0rd", "pa`$`$w0rd, pa$$$$w0rd", ", "),
        ("MAX_TOKENS=4096\npassword = self.password", "MAX_TOKENS=4096, self.password", None),
        ("token = get_token(user)\nsort_key = created_at", "get_token(user).created_at", None),
        ("password123", "the password is", None),
        ("Administrator2024", "Administrator", None),
    ],
)
def test_a_value_or_quoted_form_is_removed_but_not_an_ordinary_word(secret, text, expected):
    assert Redactor([secret]).redact_text(text) == (text if expected is None else expected)


@pytest.mark.parametrize("secret", [KEY, PEM, PASSWORD, "hunter2"])
def test_base64_is_removed_at_any_alignment_and_wrapping(secret):
    redactor, unrelated_base64 = Redactor([secret]), base64.b64encode(b"unrelated text").decode()
    for prefix_length in range(60):
        content = f"{':' * prefix_length}{secret}".encode()
        for encode in (base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes):
            text = f"Basic {encode(content).decode().strip()} {unrelated_base64}"
            assert redactor.redact_text(text) == f"Basic  {unrelated_base64}"


def test_arguments_keep_their_keys_and_formatting():
    arguments = '{"path":  "a path", "file_path": "b", "text": "x\\npath"}'
    expected = '{"path":  "a ", "file_path": "b", "text": "x\\n"}'
    redactor = Redactor(["path"])
    assert redactor.redact_arguments(arguments) == expected
    assert not redactor.has_match_in_json({"arguments": expected, "path": 1})
    assert Redactor([KEY]).redact_arguments(json.dumps({KEY: 1})) == '{"": 1}'


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "gbk"])
def test_a_file_is_searched_in_windows_encodings(encoding):
    assert Redactor([PASSWORD]).has_match_in_file(f"a={PASSWORD}\r\n".encode(encoding))


def test_random_excerpts_of_a_key_leave_no_fragment():
    generator, redactor = random.Random(13), Redactor([PEM, KEY])
    for _ in range(300):
        source = generator.choice([KEY, PEM, add_prefixes("{}: "), PEM.replace("\n", "\r\n")])
        start, end = sorted(generator.sample(range(len(source) + 1), 2))
        text = escape_json(f"a: {source[start:end]} b", generator.randrange(3))
        assert not find_fragments(redactor.redact_text(text)), text


@pytest.mark.parametrize(
    ("secret", "unit"),
    [
        (PEM, PEM + "\n"),
        ("a" * 2000 + "b", "a" * 50),
        ("ab12\n" * 300 + "end", "ab12\n"),
        (KEY, "\\"),
    ],
    ids=["matches", "repeated-character", "repeated-line", "backslashes"],
)
def test_time_is_linear_in_the_length_of_the_text(secret, unit):
    def measure_seconds(char_count):
        start = time.process_time()
        Redactor([secret]).redact_text(unit * (char_count // len(unit)))
        return time.process_time() - start

    assert measure_seconds(300_000) < 30 * max(measure_seconds(30_000), 0.02)
