"""Decide whether a value is a literal secret, or a placeholder, reference, path or message."""

import re
from enum import Enum, auto
from string import punctuation

from sessions.export.detection.finding import KEY, PASSWORD, SECRET
from sessions.export.detection.words import (
    get_word_ratio,
    is_pronounceable,
    is_random,
    parse_word_set,
    split_words,
)

# Longer values are classified by this many leading characters.
MAX_SAMPLE_CHARS = 200


class Syntax(Enum):
    """The syntax around a value, which determines whether an identifier is a literal."""

    QUOTED = auto()
    SHELL = auto()  # .env files, flags, URLs and connection strings: a word is a literal
    CONFIG = auto()  # alone on a line, as in YAML or INI: a word may be a literal or a variable
    CODE = auto()  # a word is a variable
    PROSE = auto()  # a word is part of the sentence


COMMON_PASSWORDS = parse_word_set(
    """postgres postgresql mysql mariadb redis mongo mongodb oracle elastic elasticsearch rabbitmq
    minioadmin nacos grafana keycloak clickhouse jenkins wordpress airflow root toor admin
    administrator guest ubuntu raspberry vagrant changeit letmein qwerty qwertyuiop iloveyou
    welcome sunshine dragon monkey football baseball princess superman swordfish tiger"""
)
# Keywords, type names and status words, which follow a secret's name without being its value.
_RESERVED_WORDS = parse_word_set(
    """none null nil undefined true false yes no on off ok empty unset set required optional hidden
    masked redacted removed omitted filtered disabled enabled default auto missing unknown invalid
    incorrect wrong correct expired valid error failed string str text varchar char bytes int
    integer number bool boolean any object never void unsigned await new async function lambda
    raise pass continue break return not if else self this todo tbd fixme example sample dummy fake placeholder include omit
    prompt stdin env ask always encrypted plain plaintext bcrypt scrypt argon2 argon2id pbkdf2 md5
    sha1 sha256 sha512 base64 utf8 utf-8 scram-sha-256 oauth2 same-origin bearer basic n/a na
    passwort contraseña senha current-password new-password read write inherit"""
)
_SECRET_NAME_WORDS = parse_word_set(
    "password passwd pass pwd pw passphrase secret token key apikey credential credentials"
)
_IDENTIFIER_WORDS = _SECRET_NAME_WORDS | parse_word_set(
    """value val raw input hash hashed data str string text type field array buffer bytes param
    params arg args config cfg settings options opts env var result res response request req user
    form body payload entry item name id ref prop props state schema encoded decoded encrypted
    decrypted current stored candidate provided generated temp tmp line match validator list file"""
)
_SENTENCE_WORDS = _SECRET_NAME_WORDS | parse_word_set(
    """a an the is are was be been to of for with in or from that this your you must should not no
    please enter required invalid incorrect wrong least characters cannot used use if when by will
    can has have it passe sent reset changed updated optional string minimum maximum too do does see ask"""
)
_PLACEHOLDER = re.compile(
    r"""(?:^|[-_\s])(?:your|insert|replace|paste|enter|put)(?:[-_\s][a-z]|[a-z]*(?:key|pass|token|secret))
    | ^your | change[-_ ]?(?:me|this)(?![a-z]*\d) | [-_\s]here$ | (?-i:EXAMPLE) | placeholder | redacted | masked\]
    | ^(?:example|dummy|fake|sample|mock)[-_\s] | not[-_ ]?(?:needed|set|used|required|a-real)
    | (?:^|[-_])x{4} | x{6} | ^(?:\w+[-_])?x{3}$ | \*{3} | \.{3} | […•●] | ^(.)\1*(?<!\d)$ | ^[0-]{16,}$
    | ^[a-z]+\]$ | ^<.*>$ | ^<[^\d]+$ | ^\[[\w\s-]*\]?$ | ^__\w+__$ | ^@[\w.]+@$ | ^\(.*\)$""",
    re.IGNORECASE | re.VERBOSE,
)
_INTERPOLATION = re.compile(
    r"""\$\{[\w{] | ^\$[({] | \{\{.*\}\} | ^\{[{%] | ^<% | \#\{\w | ^%\w+%$ | ^![A-Z_]+!$ | ^%\(\w+\)
    | ^%[sdvqr](?![A-Za-z0-9]) | ^\$(?:env:|\d$|[A-Z_][A-Z0-9_]*$|[A-Z]+_)
    | ^\{[\w.\[\]'"()!:]*\}$ | ^\{[a-z_.\[()]*$ | \{[a-z_.]{3,}\} | ^(?:env|file|vault|ssm|secret|arn|os\.environ)[:/]
    | ^ENC[(\[] | ^!(?:vault|secret|Ref|Sub|GetAtt|ENV|env)$""",
    re.VERBOSE,
)
_PASSWORD_HASH = re.compile(
    r"\$(?:2[abxy]|argon2\w*|[156y]|apr1|scrypt|pbkdf2[\w-]*)\$|pbkdf2[_:]|(?:sha\d+|scrypt)[-:$]"
    r"|\{(?:bcrypt|SSHA|SHA)\}|SCRAM-SHA|ssh-(?:rsa|ed25519)|pk_(?:live|test)_|-----"
)
_LOCATION = re.compile(
    r"""^[a-z][\w+]*:// | ^(?:~|\.\.?|[A-Za-z]:)[/\\] | ^\\\\ | ^/[a-z_.-]+(?:/|$) | ^/Users/
    | ^[\w./\\-]+\.(?:txt|json|ya?ml|pem|key|crt|p12|pfx|jks|env|py|[jt]sx?|md|conf|toml|ini|xml
      |html|png|jpg|csv|pdf|log|sh|go|rs|java|vue|properties)(?::\d+)*$""",
    re.VERBOSE,
)
_EXPRESSION = re.compile(
    r"""(?P<sigil>[&*!@$:]{0,2})(?P<path>[A-Za-z_]\w*+(?:(?:[?!]?\.|->|::)[A-Za-z_]\w*+)*+)
    (?P<suffix>[(\[<{].*|[!?]|\|.*)?""",
    re.VERBOSE | re.ASCII,
)
_TECHNICAL_TERM = re.compile(
    r"""(?:sha|md|aes|rsa|des|sm|hs|rs|es|ed|utf|base|pbkdf|argon|oauth|pkcs|x|ipv|tls|v|u?int|[uif]
    |float|bytes|chacha|http|win|python|rfc|iso|wpa)[-_]?\d+(?:url)?(?:[-_./][a-z0-9]{1,8}){0,3}
    | \d{1,4}(?:-\d{1,4})?-?[a-z]{1,10} | \d{4}-\d\d-\d\d.* | \d+(?:[.,:]\d+)+""",
    re.IGNORECASE | re.VERBOSE,
)
_MINIFIED_CODE = re.compile(
    r"^(?:![01]|[\w$]{1,2}|null)[,;)}]|,[A-Za-z_]{2,}:|\)\.\w+\(|^--|\bfunction\(|\)\{if\("
)
_REGEX_SYNTAX = re.compile(r"\[\^?(?:[aA0]-[zZfF9]|\\)|\(\?[:=!]|^\\x[0-9a-f]{2}$|^\[\d\]")
# The affixes of most long English words that can follow "the password is".
_ENGLISH_WORD = re.compile(
    r"(?:ed|ing|ly|[ai]ble|ive|ion|ent|ant|al|ary|ory|ous|less|ful|ic|ity|ure|ate|ize|ise|nce|er|or"
    r"|s|text|where|ten|fore|out)$|^(?:un|in|mis|non|re|over|some|any)|[_./]|^[^-]*-[^-]*$|-(?:in|to|of|by)-"
)
# Both cases, or else a digit and several symbols that code seldom has.
_GENERATED_SHAPE = re.compile(
    r"(?=.*[a-z])(?:(?=.*[A-Z])|(?=.*\d)(?=(?:[^!@#$%^&*]*+.){2})(?!.*\$\{))(?!.*\\[nr\"])[!-~]{8,64}"
)
_KEYBOARD_SEQUENCE = re.compile(r"(\d)\1*|0?1234(?:5(?:6(?:7(?:8(?:90?)?)?)?)?)?")
_CHINESE = re.compile(r"[\u3000-\u9fff\uff00-\uffef]|\\u[3-9][0-9a-f]{3}")


def is_placeholder(value: str) -> bool:
    """Return whether `value` is a template or documentation substitute for a secret."""
    return bool(_PLACEHOLDER.search(value) or _INTERPOLATION.search(value))


def is_secret_value(value: str, kind: str, syntax: Syntax) -> bool:
    """Return whether `value`, given for a name of `kind` in `syntax`, is a likely secret."""
    value = value[:MAX_SAMPLE_CHARS]
    if len(value) < (3 if kind == PASSWORD else 16 if kind == KEY else 6):
        return False
    if syntax is not Syntax.CODE and kind != KEY and is_generated_password(value):
        return True
    if (
        value.lower().rstrip("?*&") in _RESERVED_WORDS
        or value != value.strip()
        or is_placeholder(value)
    ):
        return False
    if _PASSWORD_HASH.match(value) or _LOCATION.search(value) or not split_words(value):
        return False
    if _CHINESE.search(value):
        return kind == PASSWORD and " " not in value and bool(re.search(r"(?<!u)\d{4}", value))
    if " " in value:
        if len(value) >= 20 and value.count(" ") < 5 and len(set(value) & set(punctuation)) >= 8:
            return not re.search(r"[a-z]{4}", value)  # generated from all printable characters
        return kind in (PASSWORD, SECRET) and _is_passphrase(value)
    is_minified_code = syntax not in (Syntax.QUOTED, Syntax.SHELL) and _MINIFIED_CODE.search(value)
    if is_minified_code or _REGEX_SYNTAX.search(value) or _is_reference(value, syntax):
        return False
    if kind != PASSWORD and re.fullmatch(r"0x[0-9a-fA-F]{40}", value):
        return False  # a blockchain address
    if kind == KEY:
        return is_random(value)
    if kind == PASSWORD:
        return _is_password(value, syntax)
    if value.isdigit():
        return kind == SECRET or len(value) >= 12
    if is_random(value):
        return True
    has_digits = bool(re.search(r"\d{2}|[a-z]\d[a-z]|\w[!@#$%^&*]", value))
    if has_digits and not _TECHNICAL_TERM.fullmatch(value):
        return len(value) >= 8
    if kind == SECRET:
        if syntax is Syntax.CONFIG and re.fullmatch(
            r"(?:[a-z]+-){1,2}(?:secrets?|tls|auth)", value
        ):
            return False  # the name of a Kubernetes Secret
        return syntax in (Syntax.QUOTED, Syntax.SHELL, Syntax.CONFIG) and _is_password(
            value, syntax
        )
    return len(value) >= 16 and syntax in (Syntax.QUOTED, Syntax.SHELL) and not _is_name(value)


def is_common_value(value: str) -> bool:
    """Return whether `value` could also occur in text that has no relation to the secret."""
    if len(value) < 6 or value.lower() in COMMON_PASSWORDS or _KEYBOARD_SEQUENCE.fullmatch(value):
        return True
    if re.fullmatch(r"password\d", value):  # also a field name in sign-up forms
        return True
    is_one_word = value.isalpha() and value in (value.lower(), value.upper(), value.title())
    has_word_length = len(value) <= 11 or value.endswith(("tion", "ment", "ing", "ity", "al"))
    return is_one_word and has_word_length and is_pronounceable(value.lower())


def is_generated_password(value: str) -> bool:
    """Return whether `value` mixes letters and symbols at random, and only resembles syntax."""
    if not _GENERATED_SHAPE.fullmatch(value):
        return False
    is_syntax = re.match(r"\$[{(]|\{\{|<.*>$", value) or re.search(r"\.{3}|\*{3}|x{4}", value)
    if is_syntax or _REGEX_SYNTAX.search(value) or _PASSWORD_HASH.match(value):
        return False
    symbols = set(value) & set("!@#$%^&*()[]{}<>|~?+=,;")
    return len(symbols - set("()[]<>{}")) > 0 and len(symbols) > 1 and get_word_ratio(value) < 0.5


def _is_passphrase(value: str) -> bool:
    words = value.lower().split()
    if len(words) > 24 or not value[0].isalnum() or re.search(r"[=(){}<>|]|[:.?]$| [+-]", value):
        return False
    sentence_word_count = sum(word.strip(".,:!") in _SENTENCE_WORDS for word in words)
    if value[0].isupper() and not re.search(r"\d{4}", value):
        return sentence_word_count == 0
    return sentence_word_count <= (len(words) > 2) and len(_RESERVED_WORDS.intersection(words)) < 2


def _is_name(value: str) -> bool:
    """Return whether `value` names a secret, as `DB_PASSWORD` and `api-key` do."""
    words = [word for word in split_words(value) if word not in ("1", "2")]
    is_identifier = re.fullmatch(r"[A-Za-z_#.][A-Za-z_.:/-]*[12]?", value)
    return bool(is_identifier and words and words[-1] in _SECRET_NAME_WORDS)


def _is_reference(value: str, syntax: Syntax) -> bool:
    """Return whether `value` is a variable, type, attribute access or call."""
    match = _EXPRESSION.fullmatch(value)
    if not match:
        return syntax is not Syntax.QUOTED and bool(
            re.match(r"[(\[{]+(?:[a-z_]{3}|\W|$)|--", value)
        )
    path, suffix = match["path"], match["suffix"] or ""
    words = split_words(path)
    is_library_call = suffix[:1] == "(" and re.fullmatch(r"[a-z_]{2,}\d{0,3}(?:\.\w+)+", path)
    if is_library_call and syntax is not Syntax.QUOTED:
        return True
    if re.fullmatch(r"(?:Ed|X|Secp)\d+\w{0,2}(?:[A-Z][a-z]+)+", path):
        return True  # a class that is named after a curve
    if not words or is_random(path) or re.search(r"\d[a-z]", path):
        return False
    has_number = any(
        word.isdigit() and len(word) > 1 and not is_pronounceable(word) for word in words
    )
    if has_number:
        return syntax is not Syntax.QUOTED and words[-1] in ("schema", "type", "array", "field")
    if syntax is not Syntax.CODE and re.fullmatch(r"(?:[A-Z][a-z]+)+\d!?|\w+(?:Pw|Pass)\d", value):
        return False  # a word with the digit that a password policy requires
    if match["sigil"] == "$":
        return path.isalpha() or "_" in path or not path.isalnum()
    if syntax in (Syntax.QUOTED, Syntax.SHELL):
        is_constant = path.isupper() and "_" in path and words[-1] in _IDENTIFIER_WORDS
        has_receiver = bool(re.match(r"(?:os|process|env|config|settings|secrets|var)\.", path))
        is_call = syntax is Syntax.SHELL and suffix in ("(", "[", "()")
        return is_constant or has_receiver or is_call
    if syntax is Syntax.CONFIG and re.fullmatch(r"[a-z]+(?:\.[a-z]+)+", value):
        return not _IDENTIFIER_WORDS.isdisjoint(words) or words[0] in ("self", "this")
    ends_with_number = words[-1].isdigit() and words[-1] not in ("1", "2")
    if ends_with_number and not suffix and syntax is not Syntax.CODE and "." in path:
        return False
    if suffix[:1] in ("(", "[", "<", "{", "|") or match["sigil"] or not path.isidentifier():
        return all(is_pronounceable(word) or word.isalpha() for word in words[:1])
    last_word = next((word for word in reversed(words) if word.isalpha()), "")
    if suffix and syntax is not Syntax.CODE:
        return False
    if last_word in _IDENTIFIER_WORDS and not (words[0] in ("my", "super") and len(words) > 2):
        return True
    return syntax is Syntax.CODE and not any(map(str.isdigit, words))


def _is_password(value: str, syntax: Syntax) -> bool:
    if _TECHNICAL_TERM.fullmatch(value) and not (value[0].isdigit() and value.isalnum()):
        return False
    if value.isdigit():
        return len(value) >= 4
    if _is_name(value) and not (value[-1].isdigit() and not value.islower()):
        words = split_words(value)
        if len(words) == 1:
            is_bare_name = words[0] in _SECRET_NAME_WORDS and value != "secret"
            return syntax is not Syntax.PROSE and not is_bare_name
        is_qualified_name = value.isupper() or re.search(r"[./#:]", value)
        is_literal = syntax is Syntax.QUOTED and not is_qualified_name
        return is_literal or syntax is Syntax.SHELL or words[0] in ("my", "super", "top", "very")
    if syntax is Syntax.PROSE:
        has_other_characters = re.search(r"\d|[a-z][A-Z]|[!@#$%^&*+=~]", value)
        is_compound = len(value) >= 9 and value.islower() and not _ENGLISH_WORD.search(value)
        is_distinctive = has_other_characters or is_compound or is_random(value)
        return value.lower() in COMMON_PASSWORDS or (len(value) >= 6 and bool(is_distinctive))
    return value.lower() not in _SENTENCE_WORDS and not re.match(r"[,;)\]}]|\^.*\$$", value)
