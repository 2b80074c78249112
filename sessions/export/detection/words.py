"""Distinguish natural-language words and identifiers from generated strings."""

import re
from functools import lru_cache

UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_SEGMENT = re.compile(r"[A-Za-z0-9+/]{8,}")
_HEXADECIMAL = re.compile(r"(?=.*[0-9])(?=.*[a-f])[0-9a-f]+", re.IGNORECASE)
_LICENSE_KEY = re.compile(r"(?=.*[0-9])(?=.*[A-Z])[A-Z0-9]{4,6}(?:-[A-Z0-9]{4,6}){3,}")
_UNPRONOUNCEABLE = re.compile(r"^[^aeiouy]+$|[^aeiouy]{6}|q[^ui]|[jvxz][^aeiouyhptc]{2}")
_INNER_NUMBER = re.compile(r"(?<![0-9])[0-9]++[A-Za-z]")
_MAX_SAMPLE_CHARS = 128


def parse_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SHORT_WORDS = parse_word_set(
    """id db by to of in is on or as at my no ok io os js ts py ui ip v 8 16 32 64 128 256 512
    cfg ctx pwd jwt ssl tls ssh src str tmp http https html xml sql smtp csrf pkcs ldap"""
)


def split_words(identifier: str) -> list[str]:
    """Split `identifier` at separators, digits and case changes, and lowercase the words."""
    return [word.lower() for word in _WORD.findall(identifier)]


def is_pronounceable(word: str) -> bool:
    """Return whether the lowercase `word` could be English, pinyin or a common abbreviation."""
    if word in _SHORT_WORDS:
        return True
    return len(word) >= 3 and word.isalpha() and not _UNPRONOUNCEABLE.search(word)


def is_random(value: str) -> bool:
    """Return whether `value` contains a segment that appears to be machine-generated."""
    return _is_sample_random(value[:_MAX_SAMPLE_CHARS])


@lru_cache(maxsize=4096)
def _is_sample_random(sample: str) -> bool:
    if UUID.search(sample) or _LICENSE_KEY.fullmatch(sample):
        return True
    if any(map(_is_segment_random, _SEGMENT.findall(sample))):
        return True
    # Separators can occur anywhere in base64url, and leave no long segment.
    has_mixed_case = sample not in (sample.lower(), sample.upper())
    return has_mixed_case and len(sample) >= 12 and get_word_ratio(sample) < 0.4


def _is_segment_random(segment: str) -> bool:
    if segment.isdigit():
        return len(segment) >= 16
    if _HEXADECIMAL.fullmatch(segment):
        return True
    words = split_words(segment)
    if len(words) >= 6 and len(segment) / len(words) < 3 and "/" not in segment:
        return True
    if len(segment) >= 16 and _has_random_letters(segment):
        return True
    return get_word_ratio(segment) < 0.6


def _has_random_letters(segment: str) -> bool:
    letters = "".join(filter(str.isalpha, segment.lower()))
    # These letters are 27% of the alphabet, and about 5% of English text.
    if sum(map(letters.count, "jkqvwxz")) > len(letters) / 5:
        return True
    if segment not in (segment.lower(), segment.upper()) or "/" in segment:
        return len(_INNER_NUMBER.findall(segment)) >= 3
    has_few_vowels = sum(map(letters.count, "aeiouy")) < len(letters) / 4
    return has_few_vowels or bool(_INNER_NUMBER.search(segment))


def get_word_ratio(text: str) -> float:
    """Return the fraction of the alphanumeric characters of `text` in pronounceable words."""
    words = split_words(text)
    return sum(len(word) for word in words if is_pronounceable(word)) / (sum(map(len, words)) or 1)
