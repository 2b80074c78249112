"""Finds figures and their units in normalized text, so that 2 weeks can equal 14 días."""

import re
from collections.abc import Iterator
from fractions import Fraction

from citedproxy.claims.facts import (
    ANY_UNIT,
    NO_UNIT,
    Fact,
    Key,
    build_alternatives,
    build_unitless_keys,
)
from citedproxy.claims.numerals import (
    NUMERAL,
    WORD_END,
    WORD_START,
    build_alternation,
    enumerate_words,
    parse_numeral,
)

DAY_SECONDS = 86_400
MAX_COUNTED_NUMBER = 3  # a reply can count up to this many items that a passage only lists
MAX_SMALL_COUNT = 12
SMALL_COUNT_KEY = ("small count",)

_UNIT_DEFINITIONS: dict[str, dict[str, int | Fraction]] = {
    "second seconds segundo segundos 秒": {"second": 1},
    "minute minutes min minuto minutos 分钟": {"second": 60},
    "hour hours h hrs hora horas 小时 个小时": {"second": 3600},
    "day days dia dias 天 日": {"second": DAY_SECONDS},
    "week weeks semana semanas 周 星期 个星期": {"second": 7 * DAY_SECONDS},
    "month months mes meses 个月": {"month": 1, "second": 30 * DAY_SECONDS},
    "year years ano anos 年 周年 岁 周岁": {"month": 12, "second": 365 * DAY_SECONDS},
    "decade decades decada decadas": {"month": 120},
    "g gram grams gramo gramos 克": {"gram": 1},
    "kg kilo kilos kilogram kilograms kilogramo kilogramos 公斤 千克": {"gram": 1000},
    "ton tons tonne tonnes tonelada toneladas 吨": {"gram": 10**6},
    "mm millimeters millimetres milimetros 毫米": {"millimeter": 1},
    "cm centimeters centimetres centimetros 厘米": {"millimeter": 10},
    "m meter meters metre metres metro metros 米": {"millimeter": 1000},
    "km kilometer kilometers kilometre kilometres kilometro kilometros 公里 千米": {
        "millimeter": 10**6
    },
    "ml milliliters millilitres mililitros 毫升": {"milliliter": 1},
    "l liter liters litre litres litro litros 升": {"milliliter": 1000},
    "% percent per_cent por_ciento": {"percent": 1},
    "€ $ £ ¥ eur usd euro euros dollar dollars dolar dolares peso pesos yuan 元 块 美元 欧元": {
        "money": 1
    },
    "cent cents centimos centavos": {"money": Fraction(1, 100)},
}
_UNITS = frozendict(
    (name.replace("_", " "), factors)
    for names, factors in _UNIT_DEFINITIONS.items()
    for name in names.split()
)
_SUFFIX_SCALES = frozendict({"k": 10**3, "m": 10**6, "bn": 10**9})
ORDINALS = frozendict(
    enumerate_words(
        "first/primer/primero/primera second/segundo/segunda third/tercer/tercero/tercera "
        "fourth/cuarto/cuarta fifth/quinto/quinta sixth/sexto/sexta seventh/septimo/septima "
        "eighth/octavo/octava ninth/noveno/novena tenth/decimo/decima eleventh twelfth thirteenth "
        "fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth "
        "twenty-first twenty-second twenty-third twenty-fourth twenty-fifth twenty-sixth "
        "twenty-seventh twenty-eighth twenty-ninth thirtieth thirty-first",
        start=1,
    )
)
# Expressions that imply a figure. They can support a claim's figure, but are not checked.
_IMPLICIT_FIGURE_DEFINITIONS: dict[str, list[Key]] = {
    "single once unico unica": [(ANY_UNIT, 1)],
    "twice": [(ANY_UNIT, 2), SMALL_COUNT_KEY],
    "double both pair couple doble ambos ambas par 双": [(ANY_UNIT, 2)],
    "half mitad medio media ½ 半": [("percent", 50), (ANY_UNIT, Fraction(1, 2))],
    "quarter cuarta_parte 四分之一": [("percent", 25), ("month", 3)],
    "free gratis gratuito gratuita 免费": [("money", 0)],
    "full completo integro 全额": [("percent", 100)],
    "half_an_hour half_hour half-hour media_hora 半小时 半个小时": [("second", 1800)],
    "quarter_of_an_hour cuarto_de_hora 一刻钟": [("second", 900)],
    "hour_and_a_half hora_y_media": [("second", 5400)],
    "year_and_a_half ano_y_medio": [("month", 18)],
    "half_a_year medio_ano semestre semestral 半年": [("month", 6)],
    "quarterly trimestre trimestral 季度": [("month", 3)],
    "a_minute": [("second", 60)],
    "an_hour hourly per_hour 每小时": [("second", 3600)],
    "a_day daily per_day diario diaria al_dia 每天 每日": [("second", DAY_SECONDS)],
    "a_week weekly per_week semanal 每周": [("second", 7 * DAY_SECONDS)],
    "fortnight": [("second", 14 * DAY_SECONDS)],
    "quincena 半个月": [("second", 15 * DAY_SECONDS)],
    "a_month monthly per_month mensual al_mes 每月": [("month", 1), ("second", 30 * DAY_SECONDS)],
    "a_year annual annually yearly per_year first_year anual primer_ano al_ano 每年 首年": [
        ("month", 12),
        ("second", 365 * DAY_SECONDS),
    ],
    "a_decade": [("month", 120)],
    "half_a_million medio_millon": [(ANY_UNIT, 500_000), (NO_UNIT, 500_000)],
}
_IMPLICIT_FIGURES = frozendict(
    {word: frozenset(build_unitless_keys(value)) for word, value in ORDINALS.items()}
    | {
        name.replace("_", " "): frozenset(keys)
        for names, keys in _IMPLICIT_FIGURE_DEFINITIONS.items()
        for name in names.split()
    }
)
_IMPLICIT_FIGURE = re.compile(
    rf"(?:{WORD_START}|(?![a-z])){build_alternation(_IMPLICIT_FIGURES)}(?:(?<![a-z])|{WORD_END})"
)

_HALF = r" and a half| y medi[oa]|½|个?半"
_QUANTITY = re.compile(
    rf"(?P<prefix>百分之|[€$£¥] ?)?(?P<numeral>{NUMERAL})"
    rf"(?:(?P<suffix_scale>k|bn){WORD_END})?(?P<half>{_HALF})?"
    r"(?:(?:[ -]| de |[多余])?(?:(?:business|working|calendar|full) |个?(?:工作|自然))?"
    rf"(?P<unit>{build_alternation([*_UNITS, '折', '成'])})(?:(?<![a-z])|{WORD_END})"
    rf"(?P<unit_half>{_HALF})?)?"
)
_RANGE_SEPARATOR = re.compile(r" ?[-–—~至到或] ?| (?:to|and|or|a|y|o) ")
_APPROXIMATION_PREFIX = re.compile(
    r"(?:\b(?:about|around|approximately|approx\.|roughly|nearly|almost|unos|unas|casi"
    r"|aproximadamente|alrededor del?|cerca del?)|[约近~≈]|约为|大概) ?\Z"
)
_LOWER_BOUND_PREFIX = re.compile(r"(?:\b(?:over|more than|mas de)|超过|逾) ?\Z")
_APPROXIMATION_SUFFIX = re.compile(r".{0,3}左右|[多余]")
_MEASURE_WORD = re.compile("[个件次位名人台张本份条项种家层倍页套只辆箱包瓶晚门座间岁度级号期款笔]")
_NOUN = re.compile(r"[ -]?([a-z]{3}|[\u4e00-\u9fff]{1,2})")
# Number words that are not numbers here, and references to the sources themselves.
_NON_FIGURE = re.compile(
    r"(?:周|星期|礼拜)[一二三四五六](?![次天个小])|万一|千万(?=[不别要])|第三方|十分(?![钟之])|零件"
    r"|有一天|一年四季|[五十]一(?=期间|假|长假|劳动|国庆)|双十[一二]|[几数上][十百千万]+"
    r"|\bten en\b|\b(?:position|passage|source|pasaje|fuente) [0-9]+|\[[0-9, –-]{1,40}\]"
)


def find_quantities(text: str) -> Iterator[Fact]:
    text = _NON_FIGURE.sub(lambda match: "\0" * len(match[0]), text)
    matches = list(_QUANTITY.finditer(text))
    for match, next_match in zip(matches, [*matches[1:], None], strict=False):
        is_range = next_match and _RANGE_SEPARATOR.fullmatch(text, match.end(), next_match.start())
        yield _build_fact(match, next_match if is_range else None)
    for match in _IMPLICIT_FIGURE.finditer(text):
        yield Fact(*match.span(), _IMPLICIT_FIGURES[match[0]], ())


def _get_unit(match: re.Match[str]) -> str | None:
    if prefix := match["prefix"]:
        return "%" if prefix == "百分之" else prefix.strip()
    return match["unit"]


def _parse_values(match: re.Match[str]) -> list[Fraction]:
    scale = _SUFFIX_SCALES.get(match["suffix_scale"], 1)
    half = Fraction(1, 2) if match["half"] or match["unit_half"] else 0
    return [(value + half) * scale for value in parse_numeral(match["numeral"])]


def _convert_to_base_units(values: list[Fraction], unit: str | None) -> set[Key]:
    if unit == "折":  # 八折 and 85折 are 80% and 85% of the price
        percentages = [value * 10 if value < 10 else value for value in values]
        return {("percent", share) for value in percentages for share in (value, 100 - value)}
    factors = {"percent": 10} if unit == "成" else _UNITS.get(unit or "", {})
    keys: set[Key] = {
        (name, value * factor) for value in values for name, factor in factors.items()
    }
    return keys | {("second", 365 * DAY_SECONDS)} if ("month", 12) in keys else keys


def _build_fact(match: re.Match[str], range_end: re.Match[str] | None) -> Fact:
    """Return the fact of `match`. If it starts a range, `range_end` can have its unit and scale."""
    text, numeral, unit = match.string, match["numeral"], _get_unit(match)
    values = _parse_values(match)
    if unit == "折" and len(numeral) == 2 and numeral.isalpha():  # 八五折
        values = [parse_numeral(numeral[0])[0] * 10 + parse_numeral(numeral[1])[0]]
    if not values:  # a version or a list
        parts = [int(part) for part in re.findall("[0-9]+", numeral)]
        keys = build_unitless_keys(*parts) if "," in numeral else {("version", numeral)}
        required_keys = frozenset(key for key in keys if key[0] != NO_UNIT)
        return Fact(*match.span(), frozenset(keys), (required_keys,))
    if match["unit"] == "m":  # meters or millions
        values += [value * _SUFFIX_SCALES["m"] for value in values]
    if range_end and not match["unit"] and (scale := _get_trailing_scale(range_end["numeral"])):
        values += [value * scale for value in values]
    is_year = unit == "年" and 1900 < values[0] < 2200
    is_day_of_month = unit == "日" and match.end("numeral") == match.start("unit")
    has_unit = bool(unit) and unit != "m" and not (is_year or is_day_of_month)

    keys = _convert_to_base_units(values, unit or (range_end and _get_unit(range_end)))
    provided_keys = keys | {(ANY_UNIT, value) for value in values}
    provided_keys |= set() if has_unit else build_unitless_keys(*values)
    accepted_keys = keys | {(NO_UNIT if has_unit else ANY_UNIT, value) for value in values}
    alternatives = build_alternatives(accepted_keys)
    if re.fullmatch("[0-9]+( [0-9]+)+", numeral):  # 10 500 can also be two numbers
        parts = [int(part) for part in numeral.split()]
        provided_keys |= build_unitless_keys(*parts)
        alternatives += (frozenset((ANY_UNIT, part) for part in parts),)

    noun = _NOUN.match(text, match.end())
    noun_key = ("counted noun", noun and noun[1])
    precondition: Key | None = None
    if not numeral[0].isdigit() and (not unit or unit in "成块克升"):
        is_han = not numeral.isascii()
        if is_han and len(numeral) == 1 and not _MEASURE_WORD.match(text, match.end()):
            alternatives = alternatives if unit and numeral != "一" else ()  # 一般, 四川
        elif values[0] <= 1 or numeral == "once":
            precondition = noun_key
        elif values[0] <= MAX_COUNTED_NUMBER:
            precondition = SMALL_COUNT_KEY
    if (
        noun
        and not unit
        and alternatives
        and 1 < values[0] <= MAX_SMALL_COUNT
        and numeral != "once"
    ):
        provided_keys.add(SMALL_COUNT_KEY)
    if noun and numeral not in ("un", "una", "一", "once"):  # these are also articles or adverbs
        provided_keys.add(noun_key)
    is_approximate = _is_approximate(match, values[0])
    return Fact(*match.span(), frozenset(provided_keys), alternatives, is_approximate, precondition)


def _get_trailing_scale(numeral: str) -> Fraction | None:
    """Return 10,000 for 5万 and 1,000,000 for 5 million, or None if `numeral` has no scale."""
    match = re.fullmatch(r"[0-9.,]+ ?([^0-9., ][^0-9]*)", numeral)
    return parse_numeral(match[1])[0] if match else None


def _is_approximate(match: re.Match[str], value: Fraction) -> bool:
    prefix = match.string[max(match.start() - 20, 0) : match.start()]
    return bool(
        _APPROXIMATION_PREFIX.search(prefix)
        or _APPROXIMATION_SUFFIX.match(match.string, match.end("numeral"))
        or (value >= 1000 and _LOWER_BOUND_PREFIX.search(prefix))
    )
