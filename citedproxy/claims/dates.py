"""Finds dates and times of day in normalized English, Spanish and Chinese text."""

import re
from collections.abc import Iterator

from citedproxy.claims.facts import (
    ANY_UNIT,
    NO_UNIT,
    Fact,
    Key,
    build_alternatives,
    build_unitless_keys,
)
from citedproxy.claims.numerals import (
    HAN_DIGIT,
    WORD_END,
    WORD_START,
    build_alternation,
    enumerate_words,
    parse_numeral,
)
from citedproxy.claims.quantities import ORDINALS

type PartialDate = tuple[int | None, int | None, int | None]  # year, month, day

_MONTH_NAMES = enumerate_words(
    "january/enero february/febrero march/marzo april/abril mayo june/junio july/julio "
    "august/agosto september/septiembre/setiembre october/octubre november/noviembre "
    "december/diciembre",
    start=1,
)
# These are months only next to a day or a year.
_SHORT_MONTH_NAMES = enumerate_words(
    "jan/ene feb mar apr/abr may jun jul aug/ago sep/sept oct nov dec/dic", start=1
)
_NAMED_NUMBERS = _MONTH_NAMES | _SHORT_MONTH_NAMES | ORDINALS
_SPANISH_NUMBER = (
    r"treinta y uno|treinta|veinte|dieci(?:seis|siete|ocho|nueve)"
    r"|veinti(?:uno|dos|tres|cuatro|cinco|seis|siete|ocho|nueve)"
    r"|un[oa]|dos|tres|cuatro|cinco|seis|siete|ocho|nueve|diez|once|doce|trece|catorce|quince"
)
_ENGLISH_HOUR = "one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"

_START, _END = r"(?<![0-9])(?<![0-9][.,:/])", r"(?![0-9]|[.,:][0-9])"
_MONTH = rf"{WORD_START}(?P<month>{build_alternation(_MONTH_NAMES | _SHORT_MONTH_NAMES)}){WORD_END}"
_DAY_DIGITS = rf"{_START}(?:3[01]|[12][0-9]|0?[1-9])(?![0-9])"
_DAY = rf"{_DAY_DIGITS}|{WORD_START}(?:{build_alternation(ORDINALS)}|{_SPANISH_NUMBER}){WORD_END}"
_ORDINAL_SUFFIX = r"(?:st|nd|rd|th|\.?o)?"
_YEAR = rf"(?P<year>[12][0-9]{{3}}){_END}"
_OPTIONAL_YEAR = rf"(?:\.?,? (?:del? |of )?{_YEAR})?"
_RANGE = r"(?: ?[-–—~] ?| (?:to|and|through|until|al|y|y el|hasta el) )"
_HAN_NUMBER = rf"(?:{_START}[0-9]{{1,2}}|[一二两三四五六七八九十]{{1,3}})"
_HAN_YEAR = rf"(?P<year>[0-9]{{4}}|{HAN_DIGIT}{{4}}) ?年"

_DATE_PATTERNS = tuple(
    re.compile(pattern)
    for pattern in (
        rf"{_START}(?P<year>[12][0-9]{{3}})([-/.])(?P<month>[0-9]{{1,2}})\2"
        r"(?P<day>[0-9]{1,2})(?![0-9])",
        rf"{_START}(?P<day>[0-9]{{1,2}})([-/.])(?P<month_or_day>[0-9]{{1,2}})\2"
        rf"(?P<year>[12][0-9]{{3}}|(?<=/)[0-9]{{2}}){_END}",
        rf"{_START}(?P<year>(?:19|20)[0-9]{{2}})[-/](?P<month>0[1-9]|1[0-2]){_END}",
        rf"{_START}(?P<month>0?[1-9]|1[0-2])/{_YEAR}",
        # Two digits each, because 1/2 and 24/7 are not dates.
        rf"{_START}(?P<day>[0-3][0-9])/(?P<month_or_day>[0-3][0-9])(?!/){_END}",
        rf"(?:{_HAN_YEAR} ?)?(?P<month>{_HAN_NUMBER}) ?月(?: ?(?P<day>{_HAN_NUMBER}) ?[日号]"
        rf"(?: ?[-–—~至到] ?(?P<other_day>{_HAN_NUMBER}) ?[日号])?)?",
        rf"(?:(?P<other_day>{_DAY_DIGITS}){_ORDINAL_SUFFIX}{_RANGE})?(?P<day>{_DAY})"
        rf"{_ORDINAL_SUFFIX}(?: de | of |[ -]){_MONTH}(?!(?<=may) (?:be|not|have) ){_OPTIONAL_YEAR}",
        rf"{_MONTH}\.? (?:the )?(?P<day>{_DAY}){_ORDINAL_SUFFIX}{_END}"
        rf"(?:{_RANGE}(?P<other_day>{_DAY_DIGITS}){_ORDINAL_SUFFIX}{_END})?{_OPTIONAL_YEAR}",
        rf"{_MONTH}\.?,? (?:del? |of )?{_YEAR}",
        rf"{WORD_START}(?P<month>{build_alternation(_MONTH_NAMES)}"
        rf"|(?:(?<=in )|(?<=to )|(?<=from )|(?<=until )|(?<=of ))may){WORD_END}",
    )
)
_MERIDIEM = (
    r" ?(?:(?P<am>a\.? ?m|de la (?:manana|madrugada)|in the morning)"
    rf"|(?P<pm>p\.? ?m|de la (?:tarde|noche)|in the (?:afternoon|evening))){WORD_END}"
)
_HAN_MERIDIEM = r"(?:(?:(?P<am>上午|早上|凌晨)|(?P<pm>下午|晚上|傍晚)) ?)?"
_TIME_PATTERNS = tuple(
    re.compile(pattern)
    for pattern in (
        rf"{_HAN_MERIDIEM}(?P<hour>{_START}[0-9]{{1,2}}):(?P<minute>[0-5][0-9])(?::[0-5][0-9])?"
        rf"(?![0-9])(?! ?[ap]\.? ?m{WORD_END}| de la )",
        rf"(?P<hour>{_START}[0-9]{{1,2}}|{WORD_START}(?:{_ENGLISH_HOUR}|{_SPANISH_NUMBER}))"
        rf"(?:[:.](?P<minute>[0-5][0-9])|(?P<half> y media))?{_MERIDIEM}",
        rf"(?<=las )(?P<hour>[0-9]{{1,2}})\.(?P<minute>[0-5][0-9]){_END}",
        # 一点 also means "a little", and 三点五 is 3.5.
        rf"{_HAN_MERIDIEM}(?!(?<![午晨])一点)(?<![这第])(?P<hour>{_HAN_NUMBER}) ?[点时]"
        rf"(?:(?P<half>半)|(?P<minute>{_HAN_NUMBER}) ?分|(?!{HAN_DIGIT}))",
        rf"{WORD_START}(?:(?P<noon>noon|midday|mediodia)|midnight|medianoche){WORD_END}",
    )
)


def find_dates(text: str) -> Iterator[Fact]:
    """Yield the dates and times in `text`. Of two that overlap, the first is the right one."""
    for pattern in _DATE_PATTERNS:
        for match in pattern.finditer(text):
            if fact := _build_date_fact(match):
                yield fact
    for pattern in _TIME_PATTERNS:
        yield from map(_build_time_fact, pattern.finditer(text))


def _parse_fields(match: re.Match[str], *names: str) -> Iterator[int | None]:
    for value in map(match.groupdict().get, names):
        yield None if value is None else _NAMED_NUMBERS.get(value) or int(parse_numeral(value)[0])


def _build_date_fact(match: re.Match[str]) -> Fact | None:
    year, month, day, other_day, month_or_day = _parse_fields(
        match, "year", "month", "day", "other_day", "month_or_day"
    )
    year = year + 2000 if year is not None and year < 100 else year
    # Each interpretation lists its dates. 03/04/2026 has two interpretations of one date each.
    interpretations: list[list[PartialDate]]
    if month_or_day is not None:
        interpretations = [[(year, month_or_day, day)], [(year, day, month_or_day)]]
    else:
        interpretations = [[(year, month, number) for number in {day, other_day or day}]]
    interpretations = [dates for dates in interpretations if 1 <= (dates[0][1] or 0) <= 12]
    if not interpretations:
        return None
    provided_keys = build_unitless_keys(year) if year else set()
    alternatives: list[frozenset[Key]] = []
    for dates in interpretations:
        for _, month, day in dates:
            provided_keys |= {("date", y, month, d) for y in (year, None) for d in (day, None)}
            provided_keys |= {(ANY_UNIT, day)} if day else set()
            provided_keys |= set() if year else {("date without year", month, day)}
        alternatives.append(frozenset(("date", *date) for date in dates))
        if year:  # a passage can state the year once, apart from its dates
            keys: list[Key] = [("date without year", month, day) for _, month, day in dates]
            alternatives.append(frozenset([*keys, (ANY_UNIT, year)]))
    return Fact(*match.span(), frozenset(provided_keys), tuple(alternatives))


def _build_time_fact(match: re.Match[str]) -> Fact:
    groups = match.groupdict()
    hour, minute = _parse_fields(match, "hour", "minute")
    minute = 30 if groups.get("half") else minute or 0
    if hour is None:
        hours = {12 if groups["noon"] else 0}
    elif groups.get("am") or groups.get("pm"):
        hours = {hour % 12 + 12 * bool(groups["pm"])}
        hours |= {0} if hour == 12 and groups["pm"] in ("晚上", "de la noche") else set()
    else:
        hours = {hour % 24, (hour + 12) % 24} if 0 < hour <= 12 else {hour % 24}
    keys: set[Key] = {("time", hour, minute) for hour in hours}
    # "From 9 to 5" and "de 9 a 18 h" are times too.
    hour_numbers = set() if minute else hours | {hour % 12 or 12 for hour in hours}
    keys |= {("second", hour * 3600) for hour in hours & hour_numbers}
    return Fact(
        *match.span(),
        frozenset(keys | {(ANY_UNIT, number) for number in hour_numbers}),
        build_alternatives(keys | {(NO_UNIT, number) for number in hour_numbers}),
    )
