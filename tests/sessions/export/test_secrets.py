import json
import re
import time
from pathlib import Path

import pytest

from benchmarks.secret_finder import Case, mask_text, measure_cases
from sessions.export.secrets import MASK, SecretIndex
from tests.sessions.export.secret_cases import (
    DEEPSEEK_KEY,
    HEX,
    KEY_LINES,
    LOOK_ALIKES,
    PEM,
    SECRET_CASES,
    encode_base64,
    parse_templates,
)

ENCODINGS = {
    "plain": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "json": lambda text: json.dumps({"command": text}, ensure_ascii=False),
    "nested_json": lambda text: json.dumps({"arguments": json.dumps({"command": text})}),
}


def mask_second_text(first_text, second_text):
    return SecretIndex([first_text, second_text]).mask_text(second_text)[0]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_exactly_the_secret_is_masked(encoding):
    """Covers each template in SECRET_CASES with each kind of value."""
    encode = ENCODINGS[encoding]
    failures = [
        (value, actual)
        for template, value in SECRET_CASES
        if (actual := mask_text(encode(template.replace("§", value))))
        != encode(template.replace("§", MASK))
    ]
    assert failures == []


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_look_alikes_are_not_masked(encoding):
    """LOOK_ALIKES has types, references, placeholders, hashes, paths and documentation."""
    texts = map(ENCODINGS[encoding], LOOK_ALIKES)
    assert [(text, mask_text(text)) for text in texts if mask_text(text) != text] == []


def test_excerpts_of_sessions():
    """Each line of the file has one secret between « and », or is a look-alike."""
    lines = parse_templates(Path(__file__).with_name("secret_cases.txt").read_text("utf-8"))
    cases = [
        Case(re.sub("[«»]", "", line), match[1] if (match := re.search("«(.*)»", line)) else None)
        for line in lines
    ]
    result = measure_cases(cases)
    assert (result.misses, result.false_positives) == ([], [])


def test_a_private_key_is_masked_when_one_line_is_listed_again():
    assert mask_second_text(PEM, f"2: {KEY_LINES[0]}") == f"2: {MASK}"


def test_encodings_of_a_secret_are_masked_in_other_texts():
    value = 'pä"ss\\w0rd&9'
    source = json.dumps({"password": value}, ensure_ascii=False).replace('\\"', "\\u0022")
    source += f"\npassword = '{value}'"
    assert mask_second_text(source, json.dumps(json.dumps(value))) == json.dumps(json.dumps(MASK))
    assert mask_second_text(source, "p%C3%A4%22ss%5Cw0rd%269") == MASK
    assert mask_second_text(source, encode_base64(value)).rstrip("=") == MASK
    header = "Authorization: Basic " + encode_base64("app:Hx7kP2mQ9z")
    assert mask_second_text(header, "I typed Hx7kP2mQ9z") == f"I typed {MASK}"


def test_the_longest_of_many_similar_secrets_is_masked():
    source = "\n".join(f"PASSWORD=qz{index}wkbm\nPASSWORD=qz{index}wkbm7" for index in range(200))
    assert mask_second_text(source, "qz199wkbm7 qz1wkbm") == f"{MASK} {MASK}"


def test_a_secret_is_shown_only_abbreviated():
    (secret,) = SecretIndex([DEEPSEEK_KEY]).secrets
    assert secret.abbreviated == "sk-9f…3210"
    assert HEX not in repr(secret)


def test_the_benchmark_counts_a_partial_mask_as_a_miss():
    partial = Case("PASSWORD=Hx7kP2mQ9z tail", "Hx7kP2mQ9z tail")
    mislabelled_case = Case(DEEPSEEK_KEY, None)
    result = measure_cases(
        [partial, Case(DEEPSEEK_KEY, DEEPSEEK_KEY), mislabelled_case, Case("a", None)]
    )
    assert (result.misses, result.false_positives) == ([partial], [mislabelled_case])
    assert (result.recall, result.false_positive_rate) == (0.5, 0.5)


@pytest.mark.parametrize(
    "fragment",
    [
        *("a", "1", " ", "\\", "\\n", "eyJ", "eyJ-", "sk-", "key", "a.", "密码", "://a:", "mysql "),
        *(
            "password=",
            'secret="a',
            "password: '",
            "<password>",
            "password,a\n",
            "token(",
            "Cookie: ",
        ),
        *("-----BEGIN PRIVATE KEY-----", "-----END PRIVATE KEY-----", "MIIEvQIBADAN", "QUFB"),
    ],
)
def test_scan_time_is_linear_on_repetitive_text(fragment):
    def measure_seconds(char_count):
        start_time = time.process_time()
        mask_text(fragment * (char_count // len(fragment)))
        return time.process_time() - start_time

    # A quadratic rule would take 64 times as long.
    assert measure_seconds(40_000) < 24 * measure_seconds(5_000) + 0.1


@pytest.mark.parametrize(
    ("prefix", "password"),
    [
        ("DB_PASSWORD=", 'x7$Qz"BT-e08(k'),
        ("  password: ", "?6s`tC(Zq9!x"),
        ("db.password=", "zi)7za^jsse#(15t"),
        ("数据库密码：", "k3@Vw`W.SW5k!"),
        ("服务器 10.0.0.5 root/", "Abc@123456"),
    ],
)
def test_password_with_punctuation_is_masked_whole(prefix, password):
    """A quote or bracket in an unquoted password does not end it."""
    assert mask_text(f"{prefix}{password}\nPORT=80") == f"{prefix}{MASK}\nPORT=80"


def test_minified_function_is_not_masked():
    """A function assigned to a property named `token` is not a secret."""
    code = "a.prototype.token=function(e,t){return e.next()};"
    assert mask_text(code) == code
