"""Classify a setting, variable, flag or header by the kind of secret that its name implies."""

import re
from functools import lru_cache

from sessions.export.detection.finding import KEY, PASSWORD, SECRET, TOKEN
from sessions.export.detection.words import parse_word_set, split_words

_PASSWORD_WORD = re.compile(
    r"[a-z]*(?:password|passwd|passphrase|pwd)s?|pass(?:code|wort)?|pw|psw|pswd|psk|pin|masterauth"
    r"|(?:db|store|key|require|ssh|user|admin|root|mysql|redis|smtp|mail|ftp|bind|proxy)(?:pass|pw)"
)
_TOKEN_WORD = re.compile(r"[a-z]*token|(?:api|app|access|secret|private|auth|license)keys?")
_KEY_WORD = re.compile(
    r"[a-z]*key|keys|tokens|secrets|auth|authorization|authcode|credentials?|creds|salt|pepper|sk|ak"
    r"|bearer|jwt|cookie|sid|[a-z]*sess(?:ion)?id|sessdata|appcode|hmac|pat"
)
# "API key" and the like hold a credential; any other "key" may be a dictionary key.
_CREDENTIAL_KEY_QUALIFIERS = parse_word_set(
    """api app access account auth admin client consumer private master license encryption encrypt
    signing sign aes hmac jwt subscription service shared security write deploy"""
)
_NON_SECRET_QUALIFIERS = parse_word_set(
    """public pub publishable site cache primary foreign sort partition row object idempotency
    unique dedup dedupe lookup index storage file host map hash hashed group routing translation
    query lock page next continuation cancellation cancel sync resume cursor pagination eos bos pad
    unk sep cls mask start end stop max min num existing has is show use require allow skip enable
    first second render multi single proxy fastcgi uwsgi grpc gpg recv entry item node message record"""
)
# A suffix that selects a variant of the secret, as in PASSWORD_PROD.
_VARIANT_SUFFIXES = parse_word_set(
    """prod production dev development test staging local live old new value val str string text
    plain plaintext raw b base hex confirm confirmation again default v backup primary secondary"""
)
# A suffix that names an attribute of the secret, as in PASSWORD_FILE.
_ATTRIBUTE_SUFFIXES = parse_word_set(
    """id ids name names file path dir url uri endpoint hash hashed digest sha md checksum
    fingerprint thumbprint length len size count limit type kind format prefix suffix header field
    label placeholder hint policy pattern regex ref arn env var version expiry expires expiration
    ttl timeout algorithm alg method mode error message address alias store provider encoder chars
    alphabet charset etag uuid guid commit user username account domain host tenant log title"""
)
_CHINESE_KINDS = (
    (re.compile("密码|密碼|口令|授权码"), PASSWORD),
    (re.compile("密钥|秘钥|密匙|私钥|金鑰|密鑰|令牌|凭证|凭据"), TOKEN),
)


@lru_cache(maxsize=8192)
def classify_name(name: str) -> str | None:
    """Return the kind of secret that `name` holds, or None.

    The kinds need increasing evidence from the value: PASSWORD, SECRET, TOKEN, KEY.
    """
    if not name.isascii():
        return next((kind for pattern, kind in _CHINESE_KINDS if pattern.search(name)), None)
    words = [word for word in split_words(name) if not word.isdigit()]
    while len(words) > 1 and words[-1] in _VARIANT_SUFFIXES:
        words.pop()
    if not words or name in ("PASS", "OLDPWD"):
        return KEY if name == "PASS" else None
    if words[-2:] == ["session", "id"] or words == ["signingkey"]:  # Git's is a key id
        return None
    if words[-2:] == ["key", "base"] or words[-2:] == ["key", "data"]:
        return TOKEN
    if kind := _classify_last_word(words):
        return kind
    if words[-1] in _ATTRIBUTE_SUFFIXES:
        return None
    # The suffix is unknown, as in API_KEY_OPENAI, so the value must be random.
    kinds = (_classify_last_word(words[:length]) for length in range(1, len(words)))
    return KEY if any(kind in (PASSWORD, SECRET, TOKEN) for kind in kinds) else None


def _classify_last_word(words: list[str]) -> str | None:
    word, qualifier = words[-1], words[-2] if len(words) > 1 else ""
    is_password = _PASSWORD_WORD.fullmatch(word) or (qualifier, word) == ("pass", "word")
    if is_password and word not in ("pass", "pin"):
        return None if qualifier in ("hashed", "has", "show", "forgot", "is") else PASSWORD
    if qualifier in _NON_SECRET_QUALIFIERS:
        return KEY if qualifier in ("storage", "primary") and len(words) > 2 else None
    if is_password:
        return PASSWORD if word == "pass" else KEY
    if word.endswith("secret") or word == "secretkey" or (qualifier, word) == ("secret", "key"):
        return SECRET
    if _TOKEN_WORD.fullmatch(word):
        return TOKEN
    if word in ("key", "keys") and qualifier in _CREDENTIAL_KEY_QUALIFIERS:
        return TOKEN
    if (qualifier, word) in (("redis", "auth"), ("auth", "code")):
        return PASSWORD if word == "auth" else KEY
    return KEY if _KEY_WORD.fullmatch(word) else None
