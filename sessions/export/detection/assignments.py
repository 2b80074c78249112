"""Find values that follow the name of a secret, in settings, code, markup, flags and prose."""

import re
from collections.abc import Iterator

from sessions.export.detection.finding import KEY, PASSWORD, SECRET, TOKEN, Finding
from sessions.export.detection.literals import (
    Literal,
    get_literal_end,
    read_literal,
    strip_json_prefix,
)
from sessions.export.detection.names import classify_name
from sessions.export.detection.prefixes import PrefixSet, iterate_matches
from sessions.export.detection.values import Syntax, is_generated_password, is_secret_value
from sessions.export.detection.words import UUID, is_random, split_words

_MAX_NAME_CHARS = 64
_CONTEXT_CHARS = 120
_NAME_SUFFIX = rf"[a-z0-9_-]{{0,{_MAX_NAME_CHARS}}}+"
_KEYWORD_PATTERNS = frozendict(
    {
        word: re.compile(word + ("[wk]" if word == "ps" else "") + _NAME_SUFFIX)
        for word in (
            *("key", "pass", "pw", "ps", "secret", "token", "auth", "cred", "salt", "pepper"),
            *("bearer", "jwt", "cookie", "sess", "appcode", "hmac"),
        )
    }
    | {
        word: re.compile(rf"(?<![a-z]){word}(?![a-z]){_NAME_SUFFIX}")
        for word in ("sk", "ak", "pat", "pin", "sid")
    }
)
_KEYWORDS = PrefixSet(_KEYWORD_PATTERNS)
_CHINESE_KEYWORD = re.compile("密[码碼钥匙鑰]|口令|授权码|秘钥|私钥|金鑰|令牌|凭[证据]")
_REVERSED_NAME = re.compile(r"[\w.-]*", re.ASCII)
_SPACED_QUALIFIER = re.compile(r"([A-Za-z]{2,12}) \Z")

# Each pattern matches from the end of the name to the start of the value.
_OPERATOR = re.compile(
    r"""(?:["'`]?\]|\[\d*\]|["'`}]|\*\*)?[ \t]{0,40}
    (?:(?::[ ]?[&\w][\w\[\]<>|.&' ]{0,40}?|[ ]string|[ ]As[ ]String)[ ]?(?==[ \t]*["'`][^,}\]]))?
    (?P<operator>:=|=>|[!=]==?|\?=|<-|:-(?=\S)|[=:：＝])(?:\*\*(?=\s))?[ \t\u3000]{0,40}
    (?:(?:Secret(?:Str|Bytes)?|Some|String::from|Buffer\.from|\[\]byte|new[ ]String)\((?=["'])|<!\[CDATA\[)?""",
    re.VERBOSE,
)
_ARGUMENT = re.compile(r"""["'],[ ]?(?:default ?= ?)?(?=["'])|[({](?=["'])""")
_FALLBACK = re.compile(r"""(?:["'][)\]])?[ ]?(?:\|\||\?\?|\?:|or\b)[ ]?(?=["'])""")
_LINE_PREFIX = r"[ \t]{0,40}(?:\d{1,7}[:|→\t-]?)?[-+ \t]{0,40}"
_VALUE_ATTRIBUTE = re.compile(
    rf"""["']?,?[ \t]{{0,40}}(?:\r?\n{_LINE_PREFIX})?["']?(?:[a-z]{{1,20}}:)?(?:value|default)["']?[ ]{{0,9}}[=:][ ]?
    | "[ ]\{{[^{{}}]{{0,200}}?\bdefault[ ]{{0,20}}=[ ]
    | </(?:key|name)>\s{{0,40}}<(?:string|value)>""",
    re.IGNORECASE | re.VERBOSE,
)
_ELEMENT = re.compile(
    r"""["']?(?:[ ][\w:]{1,20}="[^"\n]{0,99}"){0,3}>\s{0,40}(?:<value>)?(?:<!\[CDATA\[)?
    (?P<value>[^<>\n]{1,4096}?)(?:\]\]>)?\s{0,40}+</""",
    re.VERBOSE,
)
_NEXT_LINE = re.compile(
    rf"(?:[|>][-+]?|[(\[\\])?(?:[ ]?\r?\n(?:```\w{{0,9}})?){{1,4}}{_LINE_PREFIX}"
)
_TABLE_CELL = re.compile(r"[`*]{0,2}[ ]{0,40}[|│][ ]{0,40}")
_WHITESPACE = re.compile(r"""["']?(?:[ \t]{1,40}(?:\\\r?\n[ \t]{0,40})?)""")
_PROSE_CONNECTOR = re.compile(
    r"""[`*"'】」]{0,2}(?:[ ]\#?\d(?=:))?(?:(?:[ ]\(|[ ]?（)[^()（）\n]{1,30}[)）])?
    (?:(?:[ ](?:for|of|on|to|in|from|I|we|you)(?:[ ][\w@.'/`-]{1,40}){1,6}?)?
       (?:[ ](?:is|was|are|to|be|as|(?:has[ ]been[ ]|was[ ])?(?:changed|set|reset)[ ]to)\b|'s|[ ]?[:=—–]|[ ]->?)
       (?:[ ](?:now|still|just|currently|actually|(?:re)?set[ ]to|changed[ ]to|this|here)){0,2}:?
     | [ ]?(?![\u4e00-\u9fff]{0,6}(?:不要|不能|禁止|错误|方式|算法|类型|字段|格式|长度|接口|名))[\u4e00-\u9fff，]{0,10}?(?:[是为成：→]|[用填]|:)(?:了|这个)?[：:]?
    )[ ]{0,3}(?:\*\*)?""",
    re.VERBOSE,
)
_ADJACENT = re.compile(r"[】」]?[ \t\u3000]{0,20}[(（]?(?:\*\*)?")

# Each pattern matches the text before the name.
_LINE_START = re.compile(rf"(?:[\w./\\-]{{1,80}}(?::(?:\d+:)?|-\d+-))?{_LINE_PREFIX}(?:[#;*>] ?)?")
_SETTER_COMMAND = re.compile(
    r"""(?:\b(?:setx(?:[ ]/m)?|setenv|set(?:[ ]-\w+)?|env|arg|define|config(?:[ ]--\w+)?)
    |\blogin[ ]\S+)\s+["']?(?:\S*[/:])?\Z""",
    re.IGNORECASE | re.VERBOSE,
)
_SQL_STATEMENT = re.compile(r"\b(?:select|where|update|and|on)\s\S*\Z", re.IGNORECASE)
_DIRECTIVES = frozenset({"requirepass", "masterauth", "auth_pass"})
_LINE_END = re.compile(r'[ \t]{0,80}(?:\r?\n|\Z|[ \t]#|"[,}\]])')
# Not a quoted value, nor one followed by the end of a string literal or statement.
_LINE_REMAINDER = re.compile(
    r"""(?![bruNL@]?["'`])[!-~]{8,64}+(?<![,;"'`])(?<!["'`][)}\]])(?<!["'`][)}\]]{2})(?=\r?\n|\Z)"""
)
_CLAUSE_END = re.compile(r'[ ]?(?:[，。；、！\r\n"]|\Z)')
_PASSPHRASE = re.compile(r"[A-Za-z0-9!']{1,20}(?: [A-Za-z0-9!']{1,20}){2,23}")
_CONNECTION_STRING_PHRASE = re.compile(r"""[^\s;="']{1,40}(?: [^\s;="']{1,40}){1,9}(?=;)""")
_COMMANDS = re.compile(r" (?:psql|pg_\w+|mysql|npm|npx|node|python3?|docker|make|go|uv|yarn|pnpm) ")
_QUERY_TERMINATOR = r"&(?:[\w.\[\]-]+=|amp;|$)"
_PAIR_TERMINATOR = r"[;,&][A-Za-z_][\w.-]+=|&&|</|<br|\]\]>"


def find_assignments(text: str, lowercase_text: str) -> Iterator[Finding]:
    """Yield the secrets in `text` that follow a name. `lowercase_text` has the same offsets."""
    offsets = _KEYWORDS.find_offsets(lowercase_text)
    name_spans = {
        match.end(): match.start()
        for keyword, pattern in _KEYWORD_PATTERNS.items()
        for match in iterate_matches(pattern, offsets[keyword], lowercase_text)
    }
    if not text.isascii():
        name_spans |= {match.end(): match.start() for match in _CHINESE_KEYWORD.finditer(text)}
    consumed_end = 0
    for end, start in sorted(name_spans.items()):
        if start < consumed_end:
            continue
        if text[start].isascii():
            prefix = _REVERSED_NAME.match(text[max(start - _MAX_NAME_CHARS, 0) : start][::-1])
            start -= prefix.end() if prefix else 0
        if (kind := classify_name(text[start:end])) and (
            finding := _find_value(text, start, end, kind)
        ):
            consumed_end = finding.end
            yield finding


def _find_value(text: str, start: int, end: int, kind: str) -> Finding | None:
    name = text[start:end]
    preceding_text = strip_json_prefix(
        text[max(start - _CONTEXT_CHARS, 0) : start].rpartition("\n")[2]
    )
    if kind == KEY and (qualifier := _SPACED_QUALIFIER.search(preceding_text[-13:])):
        if not (qualified_kind := classify_name(f"{qualifier[1]} {name}")):
            return None
        kind = qualified_kind
    if (preceding_text.endswith("/") and name.lower() == "passwd") or (
        preceding_text.endswith(":") and "arn:" in preceding_text
    ):
        return None
    if name.lower() == "set-cookie" or (preceding_text.endswith(":") and text.startswith("@", end)):
        return None
    for literal in _read_candidates(text, name, end, preceding_text, kind):
        if not literal:
            continue
        is_generic_name = name.lower() in ("key", "keys", "sid")
        is_field = literal.syntax is not Syntax.PROSE and not preceding_text.endswith(("?", "&"))
        if (
            is_generic_name
            and kind == KEY
            and is_field
            and preceding_text.isascii()
            and UUID.search(literal.value)
        ):
            continue
        is_digest = kind == KEY and re.fullmatch(r"[0-9a-f]{32,}", literal.value)
        if is_digest and re.search(
            r"commit|hash|digest|checksum|提交|哈希", preceding_text, re.IGNORECASE
        ):
            continue
        if name.lower() == "key" and re.match(
            r"[A-Za-z]{3,}[-:/][a-z]{3,}[-:/]|SHA256:", literal.value
        ):
            continue  # a cache key, object key or fingerprint
        name_words = split_words(name.rpartition(".")[2])
        if len(name_words) > 1 and _is_constant_name(literal.value, name_words):
            continue
        if name.lower() == "pass" and literal.value.isdigit() and len(literal.value) < 6:
            continue  # a count of passed tests
        is_pin = name.endswith(("PIN", "_pin")) and re.fullmatch(r"\d{4,8}", literal.value)
        if is_pin or is_secret_value(literal.value, kind, literal.syntax):
            value_end = get_literal_end(text, literal)
            return Finding(kind, literal.start, value_end, text[literal.start : value_end])
    return None


def _is_constant_name(value: str, name_words: list[str]) -> bool:
    """Return whether `value` repeats the name, as in `RESET_PASSWORD = "reset_password"`."""
    value_words = split_words(value[:_MAX_NAME_CHARS])
    is_preference_key = name_words[0] in ("key", "pref", "field") and name_words[-1] in value_words
    is_repetition = (
        value_words[-len(name_words) :] == name_words and len(value_words) < len(name_words) + 2
    )
    return is_repetition or (is_preference_key and "_" in value)


def _read_candidates(
    text: str, name: str, end: int, preceding_text: str, kind: str
) -> Iterator[Literal | None]:
    """Yield the value that each applicable syntax gives to the `name` that ends at `end`."""
    if match := _VALUE_ATTRIBUTE.match(text, end):
        yield read_literal(text, match.end(), Syntax.CONFIG, "</")
    if match := _FALLBACK.match(text, end):
        yield read_literal(text, match.end(), Syntax.CODE)
    if match := _ARGUMENT.match(text, end):
        literal = read_literal(text, match.end(), Syntax.CODE)
        is_setter = match[0] in "({" and (
            re.search(r"(?:^|\.)(?:set|with)|\.\w*password$", name)
            or preceding_text.endswith("string ")
        )
        is_default = match[0] != "(" and name.isupper() and preceding_text.endswith(('("', "('"))
        is_property = match[0] != "(" and re.search(
            r"(?:put|set\w*|add\w*)\(.\Z", preceding_text, re.I
        )
        if is_setter or is_default or is_property or name.startswith("-"):
            yield literal
        elif literal and (is_random(literal.value) or re.search(r"\d\d", literal.value)):
            yield literal._replace(syntax=Syntax.PROSE)
    if (
        "<" in preceding_text
        and not preceding_text.endswith("/")
        and (match := _ELEMENT.match(text, end))
    ):
        is_label = re.search(r"<(?:string|label|a|span|div|button|p|td|th|h\d) ", preceding_text)
        if not (is_label and " " in match["value"]):
            yield Literal(
                match.start("value"), match["value"], Syntax.PROSE if is_label else Syntax.QUOTED
            )
    if match := _OPERATOR.match(text, end):
        yield from _read_assigned_values(text, name, match, preceding_text, kind)
        return
    if match := _WHITESPACE.match(text, end):
        is_flag = name.startswith("-") and not name.startswith("--no-")
        if is_flag or name.lower() in _DIRECTIVES or _is_setter_command(name, preceding_text):
            literal = read_literal(text, match.end(), Syntax.SHELL)
            is_last = literal and re.match(
                r"""["']?(?:\s*$|[ ]*[\r\n"'`|&;\\]|[ ]+[-/])""",
                text[(value_end := literal.start + len(literal.value)) : value_end + 20],
            )
            if literal and not literal.value.startswith("-"):
                is_metavariable = (
                    literal.value.isupper() and literal.value.replace("_", "").isalpha()
                )
                is_literal = is_last and not is_metavariable
                yield literal if is_literal else literal._replace(syntax=Syntax.PROSE)
    if preceding_text.rstrip(" `*").endswith(("|", "│")) and (
        match := _TABLE_CELL.match(text, end)
    ):
        yield _read_prose_value(text, match.end(), is_quote_decisive=False)
    if name.lower() == "pass" and not re.match(r" (?:is )?[^\s=]{0,30}\d", text[end : end + 40]):
        return  # the verb
    if match := _PROSE_CONNECTOR.match(text, end):
        literal = _read_prose_value(text, match.end(), is_quote_decisive=True)
        if literal and not name.isascii() and literal.value.isalpha() and literal.value.islower():
            # A Latin word that ends a Chinese clause is not part of the sentence.
            is_last = _CLAUSE_END.match(text, literal.start + len(literal.value))
            literal = literal._replace(syntax=Syntax.CONFIG) if is_last else literal
        yield literal
        yield _read_next_line(text, match.end())
        phrase = _PASSPHRASE.match(text, match.end()) if name.lower() == "passphrase" else None
        if phrase and phrase[0].count(" ") >= 3:
            yield Literal(phrase.start(), phrase[0], Syntax.CONFIG)
    if match := _ADJACENT.match(text, end):
        is_separated = match[0].strip("(") or not name.isascii()
        if is_separated and (kind != KEY or name.lower() in ("key", "bearer", "sk", "ak", "auth")):
            is_decisive = text.startswith(("'", '"', "`"), match.end()) and bool(
                name.endswith(("PASSWORD", "Password"))
                or preceding_text.lower().endswith(("with ", "encrypted "))
                or _LINE_START.fullmatch(preceding_text)
            )
            yield _read_prose_value(text, match.end(), is_quote_decisive=is_decisive)


def _is_setter_command(name: str, preceding_text: str) -> bool:
    is_identifier = (
        name.isupper()
        or not name.isalpha()
        or preceding_text.endswith(":")
        or "login " in preceding_text
    )
    return is_identifier and bool(_SETTER_COMMAND.search(preceding_text[-60:]))


def _read_assigned_values(
    text: str, name: str, match: re.Match[str], preceding_text: str, kind: str
) -> Iterator[Literal | None]:
    """Yield the candidate values after the assignment operator that `match` ends with."""
    offset, operator = match.end(), match["operator"]
    is_line_start = bool(_LINE_START.fullmatch(preceding_text))
    is_compact = match[0] == "="
    if next_line := _read_next_line(text, offset, is_password=kind == PASSWORD):
        yield next_line
    if operator == "=" and match[0].startswith("= ") and name.isupper():
        return  # the variable is empty, and the next word is a command
    if is_line_start or not name.isascii():
        # A generated password may contain quotes and brackets, which end any other value.
        remainder = _LINE_REMAINDER.match(text, offset) if kind in (PASSWORD, SECRET) else None
        if remainder and is_generated_password(remainder[0]):
            yield Literal(offset, remainder[0], Syntax.QUOTED)
    if not name.isascii() or operator == "：":
        literal = _read_prose_value(text, offset, is_quote_decisive=True)
        is_last = literal and _CLAUSE_END.match(text, literal.start + len(literal.value))
        is_bare = literal and is_last and literal.syntax is Syntax.PROSE
        yield literal._replace(syntax=Syntax.CONFIG) if literal and is_bare else literal
        return
    if operator == ":-" or preceding_text.endswith("${"):
        yield read_literal(text, offset, Syntax.SHELL, r"\}") if operator != "=" else None
        return
    if is_compact and preceding_text.endswith(("?", "&", "&amp;")):
        yield read_literal(text, offset, Syntax.SHELL, _QUERY_TERMINATOR)
        return
    if is_compact and re.search(
        r"=[^;]*; ?\Z", preceding_text[-60:]
    ):  # a connection string or cookie
        if phrase := _CONNECTION_STRING_PHRASE.match(text, offset):
            yield Literal(offset, phrase[0], Syntax.QUOTED)
        yield read_literal(text, offset, Syntax.SHELL, ";")
        if braces := re.match(r"\{([^{}\n]*[^\w{}.\n][^{}\n]*)\}", text[offset : offset + 200]):
            yield Literal(offset + 1, braces[1], Syntax.QUOTED)
        return
    terminator = "" if is_line_start and name.isupper() else _PAIR_TERMINATOR
    literal = read_literal(text, offset, Syntax.CODE, terminator)
    if not literal:
        return
    if literal.syntax is Syntax.QUOTED:
        if is_compact and text[offset] == "`" and " " in literal.value:
            return  # command substitution
        is_prompt_end = (
            preceding_text.count(text[literal.start - 1]) % 2 and match[0][0] not in "\"'`"
        )
        # In `input("Password: ")`, the quote closes the string that contains the name.
        if not (is_prompt_end and re.match(r"[\s,;)+\]}.]", literal.value)):
            is_conditional = operator == ":" and preceding_text.endswith(('? "', "? '"))
            is_weak_evidence = is_conditional or (len(operator) > 1 and operator[:2] in "!==")
            yield literal._replace(syntax=Syntax.PROSE) if is_weak_evidence else literal
        return
    value_end = literal.start + len(literal.value)
    is_line_end = bool(_LINE_END.match(text, value_end))
    is_in_code = name.startswith(("self.", "this.")) or operator not in ("=", ":")
    if is_in_code or _SQL_STATEMENT.search(preceding_text[-40:]):
        yield literal._replace(value=literal.value.removesuffix(":"))
        return
    if is_line_start and kind in (PASSWORD, SECRET) and not is_line_end:
        phrase = None if is_random(literal.value) else _PASSPHRASE.match(text, offset)
        if phrase and _LINE_END.match(text, phrase.end()) and not _COMMANDS.search(phrase[0]):
            yield Literal(offset, phrase[0], Syntax.CONFIG)
    is_argument = text.startswith((",", ")"), value_end) or preceding_text.endswith(("(", ", "))
    is_sentence = match[0] == ": " and not re.search(r"[{(,]|\b(?:if|let|var|val) ", preceding_text)
    is_setting = (
        name.isupper()
        or name.startswith("-")
        or re.search(r"\w=\S*[^\s,] \Z", preceding_text[-60:])
    )
    if is_compact and is_setting and not (is_argument and literal.value.isidentifier()):
        yield literal._replace(syntax=Syntax.SHELL)
    elif is_line_end and (is_line_start or is_sentence or (is_compact and not is_argument)):
        is_indented_statement = (
            match[0] == " = " and preceding_text.endswith("    ") and "." not in preceding_text
        )
        yield literal if is_indented_statement else literal._replace(syntax=Syntax.CONFIG)
    elif is_compact and text.startswith(("&", ";"), value_end) and kind != TOKEN:
        yield literal._replace(syntax=Syntax.CONFIG)
    elif prose := read_literal(text, offset, Syntax.PROSE, terminator):
        yield prose._replace(syntax=Syntax.CODE) if prose.value.isalpha() else prose


def _read_prose_value(text: str, offset: int, *, is_quote_decisive: bool) -> Literal | None:
    """Read a value in a sentence. With `is_quote_decisive`, any quoted word is a literal."""
    literal = read_literal(text, offset, Syntax.PROSE, r"\*\*$|\*\*\W|</")
    if not literal or literal.syntax is not Syntax.QUOTED:
        return literal
    is_inline_code = text[literal.start - 1] == "`"
    if is_quote_decisive and not is_inline_code:
        return literal
    is_word = is_quote_decisive and literal.value.isalpha() and literal.value.islower()
    syntax = Syntax.CONFIG if is_word else Syntax.PROSE
    return None if " " in literal.value else literal._replace(syntax=syntax)


def _read_next_line(text: str, offset: int, *, is_password: bool = False) -> Literal | None:
    """Read a value that is alone on the line after `offset`, as in a YAML block scalar."""
    if not (match := _NEXT_LINE.match(text, offset)):
        return None
    start = match.end()
    while text[start - 1].isdigit():  # the digits start the value; they are not a line number
        start -= 1
    literal = read_literal(text, start, Syntax.CODE)
    if not literal or re.search(r"[:=][^=]|:$|^[A-Z_]+=$", literal.value):
        return None
    end = literal.start + len(literal.value) + (literal.syntax is Syntax.QUOTED)
    if (
        not re.match(r'[,;)]?[ \t]*(?:[\r\n"]|\Z)', text[end : end + 20])
        and len(literal.value) < 99
    ):
        return None
    if is_password and text[offset] in "|>":
        return literal._replace(syntax=Syntax.QUOTED)
    return literal if is_random(literal.value) else None
