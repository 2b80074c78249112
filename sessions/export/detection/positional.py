"""Find secrets that their position identifies: in URLs, headers, commands, calls and tables."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sessions.export.detection.finding import KEY, PASSWORD, TOKEN, Finding
from sessions.export.detection.literals import (
    get_literal_end,
    read_literal,
    strip_json_prefix,
)
from sessions.export.detection.names import classify_name
from sessions.export.detection.prefixes import PrefixSet, iterate_matches
from sessions.export.detection.values import Syntax, is_secret_value


class Rule(NamedTuple):
    """`pattern` ends where the value starts, or captures it in the group named `value`."""

    prefix: str
    pattern: re.Pattern[str]
    kind: str
    syntax: Syntax
    terminator: str


def _compile_rules(
    prefixes: str,
    suffix: str,
    kind: str = PASSWORD,
    syntax: Syntax = Syntax.SHELL,
    terminator: str = "",
) -> list[Rule]:
    """Return one rule for each of the `|`-separated literal `prefixes`."""
    return [
        Rule(prefix, re.compile(re.escape(prefix) + suffix), kind, syntax, terminator)
        for prefix in prefixes.split("|")
    ]


_OPTIONS = r"(?:[^\n|;&]|\\\r?\n){0,200}?\s"
_ARGUMENT = r"""(?:"[^"\n]{0,200}"|'[^'\n]{0,200}'|[\w.]{1,60}),\s{0,40}"""
_QUOTE = r"""(?=["'])"""
# These match the lowercased text, unless they are in _CASE_SENSITIVE_RULES.
_RULES = [
    *_compile_rules("://", r"""[^\s/:"']{0,100}:(?P<value>[^\s/"'`]{1,200})@(?=[\w\[${<-])"""),
    *_compile_rules("://", r"""[\w.-]{1,60}:(?!\d+[/?])(?P<value>[^\s@"'`]{1,100})@[\w.-]+[:/]"""),
    *_compile_rules("://", r"(?P<value>[\w-]{16,200})(?::[\w-]{0,20})?@", KEY),
    *_compile_rules(":", r"""(?<=\w:)(?P<value>[^\s:"'`]{1,100})@(?:tcp|unix)\("""),
    *_compile_rules("sqlplus |expdp |impdp |thin:", r"(?:-\w+ )?\w{1,40}/(?P<value>[^\s@]{1,99})"),
    *_compile_rules(":5432:", r"[\w*-]{1,64}:[\w*-]{1,64}:"),
    *_compile_rules("bearer ", "", TOKEN, Syntax.PROSE),
    *_compile_rules("authorization", r"""["'\]]{0,2} ?[:=,] ?["']?(?!bearer)[a-z-]{3,12} """, KEY),
    *_compile_rules(
        "sig=|signature=|code=",
        r"(?:(?<=[?&]sig=)|(?<=[?&-]signature=)|(?<=[?&]code=))",
        KEY,
        terminator="&",
    ),
    *_compile_rules("hooks.slack.com/", r"(?:services|workflows|triggers)/", KEY),
    *_compile_rules("/bot/v2/hook/|/api/webhooks/|/incomingwebhook/", r"(?:\d{8,20}/)?", KEY),
    *_compile_rules("curl", _OPTIONS + r"""(?:-u ?|--(?:proxy-)?user[ =])[^\s:"']{0,99}:"""),
    *_compile_rules(
        "curl", _OPTIONS + r"""(?:-u|--user) ?["'][^\s:"']{0,99}:(?P<value>[^"'\n]{1,200})"""
    ),
    *_compile_rules("-pass", r"(?:in|out|word)? pass:"),
    *_compile_rules("schtasks|signtool", _OPTIONS + "/r?p "),
    *_compile_rules("_auth=neo4j/|_auth: neo4j/", ""),
    *_compile_rules(
        "jwt.sign(|jwt.verify(|jwt.encode(|jwt.decode(",
        r"(?:\{[^{}\n]{0,200}\}|[\w.]{1,60}), ?" + _QUOTE,
    ),
    *_compile_rules(
        "mnemonic|seed phrase|助记词",
        r"""["']? ?(?:[=:：]|is) ?["']?(?P<value>[a-z]{3,8}(?: [a-z]{3,8}){11,23})""",
    ),
    *_compile_rules("session=", r"(?=[\w.%+/]{20})", KEY, terminator="[;&]"),
    *_compile_rules("netsh wlan", _OPTIONS + "key=(?!clear)"),
    *_compile_rules("key content|关键内容", " {1,40}: "),
    *_compile_rules("aes.new(|secretkeyspec(|fernet(", r"(?:key=)?(?=b?[\"'])"),
    *_compile_rules(
        "use |using |try |把|用",
        r" ?(?=[!-~]{16,200} ?(?:as (?:the|my|your)|这个|作为|当作)[ \w]{0,16}?(?:key|token|secret|密钥|令牌))",
        KEY,
        Syntax.PROSE,
    ),
    *_compile_rules("redis-cli|valkey-cli", _OPTIONS + "-a "),
    *_compile_rules("ldap", r"[a-z]{3,6}(?= )" + _OPTIONS + "-w "),
    *_compile_rules("smbclient", _OPTIONS + r"-u [\w\\/.]{1,60}%"),
    *_compile_rules("htpasswd", r" -[a-z]{0,4}b[a-z]{0,4} (?:\S{0,99}[./]\S{1,99} )?\S{1,60} "),
    *_compile_rules("rabbitmqctl", r" (?:add_user|change_password) \S{1,60} "),
    *_compile_rules("mysqladmin", _OPTIONS + "password "),
    *_compile_rules("mc ", r"(?:alias set|config host add) \S{1,60} \S{1,200} \S{1,99} "),
    *_compile_rules("net user ", r"[^\s/]{1,60} (?!/)", syntax=Syntax.PROSE),
    *_compile_rules("/user:", r"\S{1,60} (?![/\\-])"),
    *_compile_rules("net use ", r"(?:\S{1,2} )?\\\\\S{1,200} (?=\S{1,99} /user:)"),
    *_compile_rules("convertto-securestring ", r"(?:-(?:string|asplaintext|force) ){0,3}(?!-)"),
    *_compile_rules("identified ", r"(?:with \w{1,40} )?by (?:password )?" + _QUOTE),
    *_compile_rules("identified by ", "(?!`)", syntax=Syntax.PROSE),
    *_compile_rules("set password ", r"for \S{1,99} ?= ?(?:password\()?" + _QUOTE),
    *_compile_rules(
        "echo ",
        r"""(?:-n )?(?=(?:"[^"\n]{1,200}"|'[^'\n]{1,200}'|\S{1,200}) ?\| ?"""
        r"(?:sudo -s\b|[^\n|]{0,120}(?:--password-stdin|passwd --stdin|--with-token)))",
    ),
    *_compile_rules(
        "echo ", r"""["']?\w{1,40}:(?P<value>[^\s"']{1,99})["']? ?\| ?(?:sudo )?chpasswd"""
    ),
    *_compile_rules(
        "secret set |secrets set |secret put ", r"\S{1,99} (?:--body|-b) ", TOKEN, Syntax.SHELL
    ),
    *_compile_rules("auth", r"(?: ?= ?|: )[(\[]" + _ARGUMENT + _QUOTE),
    *_compile_rules(
        "basicauth(|digestauth(|credential(|credentials(|login(|authenticate(|.auth(|authentication(",
        _ARGUMENT + _QUOTE,
    ),
    *_compile_rules(
        "getconnection(|mysqli(|mysqli_connect(|pdo(|create_user(|create_superuser(|plainauth(",
        _ARGUMENT * 2 + _QUOTE,
    ),
    *_compile_rules(
        "login |log in |sign in |credentials|account|账号|账户|帐号|用户名",
        r"[^\n/]{0,40}?(?<![\w./-])[\w.@-]{2,40}(?: / |/)(?=[!-~]{0,30}(?:[!@#$%^&*]|\d\d|\d[a-z]))(?![^\s/]{0,60}(?:/\w|\.[a-z]{2,4}\b))",
        syntax=Syntax.PROSE,
    ),
    *_compile_rules(
        "root/|admin/",
        r"(?<![\w./@-]root/)(?<![\w./@-]admin/)(?=\w{0,30}+[!@#$%^&*]\w)(?![^\s/]{0,60}(?:/|\.[a-z]))",
        syntax=Syntax.PROSE,
    ),
    *_compile_rules(
        "账号密码|用户名密码", r"[是为:： ]{0,3}[\w.@-]{2,40} ?[/: ] ?", syntax=Syntax.PROSE
    ),
    *_compile_rules(
        "use |using |try ",
        r"(?=\S{4,99} (?:as|for) (?:the |my |your |a )?(?:\w{1,20} )?password)",
        syntax=Syntax.PROSE,
    ),
    *_compile_rules(
        "用", r" ?(?=[!-~]{4,99} ?(?:作为|当|做|这个)\w{0,6}密码)", syntax=Syntax.PROSE
    ),
]
_CASE_SENSITIVE_RULES = [
    *_compile_rules("mysql|mariadb|7z|unrar|rar ", _OPTIONS + r"-p(?=\S)(?!\d+:\d)"),
    *_compile_rules(
        "sshpass|mongo |mongosh|mongodump|mongorestore|mongoexport|mongoimport|psexec|"
        "docker login|podman login|az login|oc login|registry login",
        _OPTIONS + r"-p ?(?!-|\d+:\d|\d{2,5}\b)",
    ),
    *_compile_rules("sqlcmd|bcp|zip|mosquitto_[ps]ub|ipmitool", _OPTIONS + "-P ?(?!-)"),
    *_compile_rules("ssh-keygen", _OPTIONS + "-[NP] (?!-)"),
    *_compile_rules("openssl enc|openssl aes", _OPTIONS + "-k "),
    *_compile_rules("AUTH ", r"(?:default )?", syntax=Syntax.PROSE),
]
_COOKIE_HEADER = re.compile(r"""cookie["']? ?[:=] ?["']?([^\n"']{1,8192})""")
_COOKIE = re.compile(r"(?:^|; ?)([\w.-]{1,64})=([^;\s\\]+)")
_TRACKING_COOKIE = re.compile(r"_g|_fb|hm_|path|domain|expires|theme|lang|locale", re.IGNORECASE)
_COLUMN_NAMES = ("passw", "api_key", "token", "secret", "密码")
_MAX_ROW_CHARS = 1000
_SQL_INSERT = re.compile(r"insert into [^\s(]{1,99} ?\(([^()]{1,999})\)\s{0,40}values")
_SQL_ROW = re.compile(r"[,\s]{0,40}\(((?:'[^'\n]{0,999}'|\(\)|[^()'\n]){1,999}+)\)")
_SQL_VALUE = re.compile(r"N?'([^']*)'|[^,'\s][^,']*")
_PREFIXES = PrefixSet([*(rule.prefix for rule in _RULES), *_COLUMN_NAMES, "cookie", "insert into "])
_CASE_SENSITIVE_PREFIXES = PrefixSet(rule.prefix for rule in _CASE_SENSITIVE_RULES)


def find_positional_secrets(text: str, lowercase_text: str) -> Iterator[Finding]:
    """Yield the secrets in `text`. `lowercase_text` has the same offsets."""
    offsets = _PREFIXES.find_offsets(lowercase_text)
    for rule in _RULES:
        yield from _apply_rule(rule, offsets[rule.prefix], text, lowercase_text)
    case_sensitive_offsets = _CASE_SENSITIVE_PREFIXES.find_offsets(text)
    for rule in _CASE_SENSITIVE_RULES:
        yield from _apply_rule(rule, case_sensitive_offsets[rule.prefix], text, text)
    for header in iterate_matches(_COOKIE_HEADER, offsets["cookie"], lowercase_text):
        for cookie in _COOKIE.finditer(text[header.start(1) : header.end(1)]):
            is_tracking = _TRACKING_COOKIE.match(cookie[1])
            if not is_tracking and is_secret_value(cookie[2], KEY, Syntax.SHELL):
                start = header.start(1) + cookie.start(2)
                yield Finding("Cookie", start, start + len(cookie[2]), cookie[2])
    for column_name in _COLUMN_NAMES:
        if offsets[column_name]:
            yield from _find_table_columns(text, lowercase_text, column_name)
    yield from _find_sql_values(text, lowercase_text, offsets["insert into "])


def _apply_rule(rule: Rule, offsets: list[int], text: str, subject: str) -> Iterator[Finding]:
    consumed_end = 0
    for match in iterate_matches(rule.pattern, offsets, subject):
        if match.start() < consumed_end:
            continue
        if match.lastgroup:
            start, end = match.span("value")
            if not is_secret_value(text[start:end], rule.kind, rule.syntax):
                continue
        else:
            literal = read_literal(text, match.end(), rule.syntax, rule.terminator)
            if not literal or not is_secret_value(literal.value, rule.kind, literal.syntax):
                continue
            start, end = literal.start, get_literal_end(text, literal)
        consumed_end = end
        yield Finding(rule.kind, start, end, text[start:end])


def _find_sql_values(text: str, lowercase_text: str, offsets: list[int]) -> Iterator[Finding]:
    """Yield the values that an INSERT statement gives to a column such as `password`."""
    for statement in iterate_matches(_SQL_INSERT, offsets, lowercase_text):
        kinds = [classify_name(name.strip(' \r\n`"[]')) for name in statement[1].split(",")]
        offset = statement.end()
        while any(kinds) and (row := _SQL_ROW.match(text, offset)):
            offset = row.end()
            for kind, cell in zip(kinds, _SQL_VALUE.finditer(text, *row.span(1)), strict=False):
                if kind and cell[1] and is_secret_value(cell[1], kind, Syntax.QUOTED):
                    yield Finding(kind, *cell.span(1), cell[1])


def _find_table_columns(text: str, lowercase_text: str, column_name: str) -> Iterator[Finding]:
    """Yield the cells below a header such as `password`, in CSV, Markdown and SQL client output."""
    offset = 0
    while (name_offset := lowercase_text.find(column_name, offset)) >= 0:
        start = text.rfind("\n", 0, name_offset) + 1
        if (offset := text.find("\n", name_offset) + 1) == 0:
            return
        header = strip_json_prefix(text[start:offset])
        delimiter = "|" if "|" in header else ","
        names = [cell.strip(' \r\n"*`') for cell in header[:_MAX_ROW_CHARS].split(delimiter)]
        name_pattern = r"[\w ]*" if delimiter == "|" else r"(?:\d+: )?\w+"
        is_code = delimiter == "," and ", " in header
        if len(names) < 2 or is_code or not all(re.fullmatch(name_pattern, name) for name in names):
            continue
        kinds = [classify_name(name) for name in names]
        while any(kinds) and offset < len(text):
            end = text.find("\n", offset) + 1 or len(text)
            cells = text[offset:end].split(delimiter)
            if len(cells) != len(names) and text[offset:end].strip("-+= \r\n"):
                break
            for cell, kind in zip(cells, kinds, strict=False):
                value = cell.strip(' \r\n"`').partition('"')[0]
                if kind and " " not in value and is_secret_value(value, kind, Syntax.PROSE):
                    start = offset + cell.index(value)
                    yield Finding(kind, start, start + len(value), value)
                offset += len(cell) + 1
            offset = end
