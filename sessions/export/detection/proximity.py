"""Find values with the shape of a credential near a word that mentions one, in any syntax."""

import re
from collections.abc import Iterator

from sessions.export.detection.finding import KEY, PASSWORD, Finding
from sessions.export.detection.literals import read_literal
from sessions.export.detection.prefixes import PrefixSet, iterate_matches
from sessions.export.detection.values import Syntax, is_secret_value
from sessions.export.detection.words import is_random, split_words

_WINDOW = r"[^\n\0]{0,100}+[!-~]{0,100}+"
_PASSWORD_MENTIONS = (
    *("passw", "pwd", "creds", "credential", "login", "log in", "auth", "secret", "root", "admin"),
    *(
        "logging in",
        "sign in",
        "user ",
        "username",
        "ssh ",
        " -p ",
        " -k ",
        " -w ",
        " /p ",
        "密码",
        "口令",
        "账号",
        "帐号",
        "账户",
        "用户名",
        "登录",
    ),
)
_KEY_MENTIONS = (
    "secret",
    "token",
    "key",
    "credential",
    "login",
    "auth",
    " -k ",
    "密钥",
    "秘钥",
    "令牌",
)
_WINDOWS = [
    (kind, mention, re.compile(re.escape(mention) + _WINDOW))
    for kind, mentions in ((PASSWORD, _PASSWORD_MENTIONS), (KEY, _KEY_MENTIONS))
    for mention in mentions
]
_MENTIONS = PrefixSet([*_PASSWORD_MENTIONS, *_KEY_MENTIONS])
_TOKEN = re.compile(r"""(?<=[^!#-&*+\-.0-9?-Z^_a-z~])[A-Za-z0-9][!#-&*+\-.0-9;<?-Z^_a-z~]{6,}""")
# Letters, a digit, and a symbol that identifiers, paths and version numbers do not have.
_PASSWORD_SHAPE = re.compile(r"(?=[^A-Za-z]*+[A-Za-z][^A-Za-z]*+[A-Za-z])(?=.*\d).*[!@#$%^&*]")
_NOT_A_PASSWORD = re.compile(
    r"""@[\w-]+\.\w | @(?:localhost|sha256|v\d|[a-z]+[-\d]*$) | ^[a-z-]+[@\#]\^?\d{1,3}$ | \.\w+\#
    | %[0-9A-F]{2} | %[\d.]*[sdf] | \d%(?:;|$) | ^[a-z]+\#\d+$(?<!\d{6})(?<!20\d\d) | &\w+; | &$ | ^[a-z_]+\*\d+$ | ^(?:root|admin|ubuntu|git)@[a-z]""",
    re.VERBOSE,
)
_EXPLICIT_MENTIONS = ("passw", "pwd", "auth ", "密码", "口令")
_ALPHANUMERIC_SHAPE = re.compile(r"(?![0-9a-f]+\b)(?=.*[A-Za-z]\d+[A-Za-z])[A-Za-z0-9]{8,24}\.?$")
_KEY_SHAPE = re.compile(r"(?=.*[A-Z])(?=.*[a-z])(?=.*\d)(?![a-z]{1,9}[_-])[\w+-]{20,}", re.ASCII)
# A hexadecimal string or UUID is usually a hash or an id, unless a sentence presents it as the key.
_HEXADECIMAL_SHAPE = re.compile(r"[0-9a-f-]{32,128}\.?$", re.IGNORECASE)
_SENTENCE_CONNECTOR = re.compile(r"(?: is:? | one: |[是为：] ?)[`\"']?\Z")
_NON_SECRET_CONTEXT = re.compile(
    r"commit|hash|sha\d|md5|digest|checksum|fingerprint|pub|cache|idempoten|primary|uuid|\bid\b|trace"
    r"|object|page|cursor|author\b|ssh-|哈希|提交|指纹|公钥|缓存|主键|摘要",
    re.IGNORECASE,
)
_NON_SECRET_LABEL = re.compile(
    r"(?:id|hash|sha\d*|fingerprint|public\W?\w*|page\W?token|cursor|nonce|state|指纹|公钥)\W{0,9}\Z",
    re.IGNORECASE,
)


def find_nearby_secrets(text: str, lowercase_text: str) -> Iterator[Finding]:
    """Yield the secrets in `text`. `lowercase_text` has the same offsets."""
    offsets = _MENTIONS.find_offsets(lowercase_text)
    for kind, mention, pattern in _WINDOWS:
        for window in iterate_matches(pattern, offsets[mention], lowercase_text):
            for token in _TOKEN.finditer(text, window.start() + len(mention), window.end()):
                if finding := _check_token(text, token, kind, window.start()):
                    yield finding


def _check_token(text: str, token: re.Match[str], kind: str, mention_start: int) -> Finding | None:
    is_hexadecimal = kind == KEY and _HEXADECIMAL_SHAPE.match(token[0])
    shape = _PASSWORD_SHAPE if kind == PASSWORD else _KEY_SHAPE
    is_alphanumeric_password = (
        kind == PASSWORD
        and text[mention_start : mention_start + 5].lower().startswith(_EXPLICIT_MENTIONS)
        and _ALPHANUMERIC_SHAPE.match(token[0])
        and is_random(token[0])
        and not _NON_SECRET_CONTEXT.search(text, mention_start, token.start())
    )
    if not (is_hexadecimal or is_alphanumeric_password or shape.match(token[0])):
        return None
    preceding_text = text[max(token.start() - 24, 0) : token.start()]
    literal = read_literal(text, token.start(), Syntax.PROSE)
    if (
        not literal
        or preceding_text.endswith(("/", "\\"))
        or _NON_SECRET_LABEL.search(preceding_text)
    ):
        return None
    value = literal.value
    if len(value) > len(token[0]) + 2:  # the token is part of a URL, path or expression
        return None
    if kind == PASSWORD:
        is_valid = len(value) <= 40 and not _NOT_A_PASSWORD.search(value)
    elif _NON_SECRET_CONTEXT.search(text, max(mention_start - 24, 0), token.start()):
        is_valid = False
    elif is_hexadecimal:
        is_valid = bool(_SENTENCE_CONNECTOR.search(preceding_text))
    else:
        is_valid = is_random(value) and len(split_words(value)) > len(value) / 3
    if is_valid and is_secret_value(value, kind, Syntax.PROSE):
        return Finding(kind, token.start(), token.start() + len(value), value)
    return None
