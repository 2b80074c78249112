"""Parses numerals: digits with any separators, and English, Spanish and Chinese number words.

Every pattern and function expects the output of `normalize_text`.
"""

import re
import unicodedata
from collections.abc import Iterable
from fractions import Fraction


def enumerate_words(words: str, start: int = 0, step: int = 1) -> dict[str, int]:
    """Map each of `words` to the next value. A slash separates words of the same value."""
    return {
        word: start + index * step
        for index, synonyms in enumerate(words.split())
        for word in synonyms.split("/")
    }


def build_alternation(words: Iterable[str]) -> str:
    return f"(?:{'|'.join(map(re.escape, sorted(words, key=len, reverse=True)))})"


_CARDINALS = frozendict(
    enumerate_words(
        "zero/cero one/un/uno/una two/dos three/tres four/cuatro five/cinco six/seis seven/siete "
        "eight/ocho nine/nueve ten/diez eleven/once twelve/doce thirteen/trece fourteen/catorce "
        "fifteen/quince sixteen/dieciseis seventeen/diecisiete eighteen/dieciocho "
        "nineteen/diecinueve twenty/veinte veintiun/veintiuno/veintiuna veintidos veintitres "
        "veinticuatro veinticinco veintiseis veintisiete veintiocho veintinueve"
    )
    | enumerate_words(
        "thirty/treinta forty/cuarenta fifty/cincuenta sixty/sesenta seventy/setenta "
        "eighty/ochenta ninety/noventa cien/ciento",
        start=30,
        step=10,
    )
    | {
        stem + ending: value
        for stem, value in enumerate_words(
            "doscient trescient cuatrocient quinient seiscient setecient ochocient novecient",
            start=200,
            step=100,
        ).items()
        for ending in ("os", "as")
    }
)
_SCALES = frozendict(
    dict.fromkeys(("dozen", "docena", "docenas"), 12)
    | {"hundred": 100, "thousand": 10**3, "mil": 10**3, "billion": 10**9}
    | dict.fromkeys(("million", "millon", "millones"), 10**6)
    | dict.fromkeys(("trillion", "billon", "billones"), 10**12)
)
_HAN_DIGITS = frozendict(
    enumerate_words("零/〇 一/壹 二/两/兩/贰 三/叁 四/肆 五/伍 六/陆 七/柒 八/捌 九/玖")
)
_HAN_SCALES = frozendict(
    {"十": 10, "拾": 10, "百": 100, "佰": 100, "千": 1000, "仟": 1000}
    | {"万": 10**4, "萬": 10**4, "亿": 10**8, "億": 10**8}
)

WORD_START, WORD_END = "(?<![a-z])", "(?![a-z])"
HAN_DIGIT = f"[{''.join(_HAN_DIGITS)}]"
_HAN_SCALE = f"(?:[{''.join(_HAN_SCALES)}](?!克|米|瓦|卡|分之))"  # 千克 is a unit
_SCALE = build_alternation(_SCALES) + WORD_END
_WORD = build_alternation(_CARDINALS | _SCALES) + WORD_END
_BELOW_TEN = build_alternation(word for word in _CARDINALS if _CARDINALS[word] < 10) + WORD_END
_TENS = build_alternation(word for word in _CARDINALS if _CARDINALS[word] in range(20, 91, 10))
_BELOW_HUNDRED = f"(?:{_TENS}(?:[ -]| y ){_BELOW_TEN}|{_WORD})"
# A scale word or a word for hundreds can precede any smaller number.
_CONTINUATION = (
    r"(?:(?<=hundred)|(?<=thousand)|(?<=illion))(?: and)?"
    r"|(?<=mil)|(?<=millon)|(?<=millones)|(?<=ciento)|(?<=ient[oa]s)"
)
_DIGITS = (
    r"[0-9]{1,3}(?:[ '’][0-9]{3}(?![0-9])){1,5}(?:[.,][0-9]{1,18})?"
    r"|[0-9]{1,18}(?:[.,][0-9]{1,18}){0,6}"
)
NUMERAL = (
    rf"(?:(?:{_DIGITS}) ?{_HAN_SCALE}{{1,2}}){{1,4}}(?:[0-9]{{1,4}})?"
    rf"|(?:{_DIGITS})(?:[ -]?{_SCALE}){{0,2}}"
    rf"|(?:{HAN_DIGIT}|{_HAN_SCALE}){{1,20}}(?:点{HAN_DIGIT}{{1,6}}{_HAN_SCALE}{{0,2}})?"
    rf"|{WORD_START}(?=[a-z]){_BELOW_HUNDRED}"
    rf"(?:[ -]{_SCALE}|(?:{_CONTINUATION}) {_BELOW_HUNDRED}){{0,12}}"
    rf"(?: (?:point|coma)(?: {_BELOW_TEN}){{1,6}}(?: {_SCALE})?)?"
)
_TOKEN = re.compile(rf"{_DIGITS}|[a-z]+|(?:{HAN_DIGIT})*点{HAN_DIGIT}+|\w")
_UNNORMALIZED_CHARACTER = re.compile(r"[^\x20-\x7e\u4e00-\u9fff]")
_FULL_WIDTH_SEPARATOR = re.compile("(?<=[０-９])，(?=[０-９]{3})")
_HAN_DIGIT_TABLE = str.maketrans({"点": "."} | {k: str(v) for k, v in _HAN_DIGITS.items()})


def normalize_text(text: str) -> str:
    """Return `text` in lower case, without accents or full-width forms, at the same offsets."""
    return _UNNORMALIZED_CHARACTER.sub(
        _normalize_character, _FULL_WIDTH_SEPARATOR.sub(",", text)
    ).lower()


def _normalize_character(match: re.Match[str]) -> str:
    if match[0] in "，…½²³":  # 100，200 is two numbers, and m² has none
        return match[0]
    return " " if match[0].isspace() else unicodedata.normalize("NFKD", match[0])[0]


def parse_numeral(numeral: str) -> list[Fraction]:
    """Return the possible values of a match of NUMERAL: 1.500 has two, and 1.2.3 has none."""
    if re.fullmatch(f"{HAN_DIGIT}{{3,}}", numeral):  # a year, digit by digit
        return [Fraction(numeral.translate(_HAN_DIGIT_TABLE))]
    tokens = [token for token in _TOKEN.findall(numeral) if token not in ("and", "y")]
    if point := next((token for token in tokens if token in ("point", "coma")), None):
        index = tokens.index(point)
        decimals = "".join(str(_CARDINALS.get(token, "")) for token in tokens[index + 1 :])
        value = _add_tokens(tokens[:index], Fraction(0)) + Fraction(f"0.{decimals}")
        return [value * _SCALES.get(tokens[-1], 1)]
    first_values = _parse_digits(tokens[0]) if tokens[0][0] in "0123456789" else [Fraction(0)]
    return [_add_tokens(tokens, first_value) for first_value in first_values]


def _parse_digits(digits: str) -> list[Fraction]:
    digits = re.sub("[ '’]", "", digits)
    values = []
    for grouping, decimal in (",.", ".,"):
        pattern = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{grouping}][0-9]{{3}})+)(?:[{decimal}][0-9]+)?"
        if re.fullmatch(pattern, digits) and not re.fullmatch(f"[0-9]+[{decimal}]000", digits):
            values.append(Fraction(digits.replace(grouping, "").replace(decimal, ".")))
    return list(dict.fromkeys(values))


def _add_tokens(tokens: list[str], first_value: Fraction) -> Fraction:
    """Return the value of `tokens`. `first_value` is that of `tokens[0]`, if it has digits."""
    terms: list[Fraction] = []
    for index, token in enumerate(tokens):
        if scale := _SCALES.get(token) or _HAN_SCALES.get(token):
            # The digits before a scale can exceed it, as in 15000万.
            multiplier = terms.pop() if index == 1 else Fraction(0)
            while terms and terms[-1] < scale:
                multiplier += terms.pop()
            terms.append((multiplier or Fraction(1)) * scale)
        elif token in _CARDINALS:
            terms.append(Fraction(_CARDINALS[token]))
        elif token[0] in "0123456789":
            terms.append(next(iter(_parse_digits(token)), first_value) if index else first_value)
        else:
            terms.append(Fraction(token.translate(_HAN_DIGIT_TABLE)))
    # A last digit directly after a scale has the next lower scale: 两万五 is 25,000.
    if len(tokens) > 1 and len(tokens[-1]) == 1 and tokens[-1] not in _HAN_SCALES:
        terms[-1] *= Fraction(_HAN_SCALES.get(tokens[-2], 10), 10)
    return sum(terms, Fraction(0))
