import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from citedproxy.claims.check import MAX_CLAIM_CHARS, MAX_PASSAGE_CHARS, check_claim
from citedproxy.claims.numerals import normalize_text

EQUIVALENT_EXPRESSIONS = [
    ("1,000.5", "1.000,5", "1000.50", "1 000,5", "１，０００．５"),
    ("25,000", "25k", "twenty-five thousand", "veinticinco mil", "2.5万", "两万五", "2万5千"),
    ("1.2 million", "1,2 millones", "120万", "一百二十万", "un millón doscientos mil"),
    ("$3bn", "tres mil millones de dólares", "30亿美元", "$3,000M"),
    ("one hundred and five", "ciento cinco", "一百零五", "105"),
    ("1.5亿", "15000万", "150 million"),
    ("2.5%", "two point five percent", "dos coma cinco por ciento"),
    ("21 March", "the twenty-first of March", "21/03"),
    ("treinta y dos", "thirty two", "三十二", "32nd"),
    ("two weeks", "14 días", "十四天", "两周", "a 14-day"),
    ("one year", "12 months", "un año", "一年", "365 days"),
    ("18 months", "一年半", "un año y medio", "1.5 years"),
    ("90 minutes", "一个半小时", "one and a half hours", "1,5 horas"),
    ("1.5 kg", "1500 g", "一点五千克", "1,5 kilos"),
    ("20%", "twenty per cent", "veinte por ciento", "百分之二十", "２０％", "两成", "八折"),
    ("15%", "八五折", "8.5折"),
    ("€0.50", "50 cents", "0,50 €"),
    ("3-5万", "30,000 to 50,000"),
    ("1-2 weeks", "de 7 a 14 días"),
    ("March 5, 2026", "5th of March 2026", "5 de marzo de 2026", "2026年3月5日", "2026-03-05"),
    ("Mar. 15, 2026", "15/03/2026", "3/15/26", "二〇二六年三月十五日", "quince de marzo de 2026"),
    ("June 3-5", "del 3 al 5 de junio", "6月3日至5日", "June 3 to June 5"),
    ("May 2026", "mayo de 2026", "2026年5月", "05/2026"),
    ("5:30 p.m.", "17:30", "下午五点半", "las cinco y media de la tarde", "下午5:30"),
    ("9am to 6pm", "9:00-18:00", "de 9 a 18 h", "上午9点至下午6点"),
]


@pytest.mark.parametrize("expressions", EQUIVALENT_EXPRESSIONS, ids=lambda row: ascii(row[0]))
def test_equivalent_expressions_support_each_other(expressions):
    for claim in expressions:
        assert check_claim(claim, ["No figure."]).missing_details, claim
        for passage in expressions:
            assert not check_claim(claim, [passage]).missing_details, (claim, passage)


@pytest.mark.parametrize(
    ("claim", "passage", "expected_details"),
    [
        ("It takes 30 days.", "It takes 300 days, or 30 months.", ("30 days",)),
        ("Version 1.2 costs $15.", "Version 1.25 costs $1.5.", ("1.2", "$15")),
        ("Use 2.4.1.", "Use 2.4.10.", ("2.4.1",)),
        ("It has two keys.", "It has three keys.", ("two",)),
        ("Opens on 5 March 2026.", "Opens on 5 April 2026, ends on 6 March.", ("5 March 2026",)),
        ("Closes at 9 pm.", "Opens at 9 am.", ("9 pm",)),
        ('It is "fully refundable".', "It is partly refundable.", ('"fully refundable"',)),
        ("Cuesta 1.500 euros.", "Cuesta 15.000 euros.", ("1.500 euros",)),
        ("Dice «sin coste».", "El envío es gratis.", ("«sin coste»",)),
        ("保修期为三年，押金５万元。", "保修期为两年，押金5千元。", ("三年", "５万元")),
        ("称为“无理由退货”。", "七天内可以退货。", ("“无理由退货”",)),
        ("About 1.2 million users.", "There are 1,234,567 users.", ()),
        ("About 2 million users.", "There are 1,234,567 users.", ("2 million",)),
        ("One of the two options is cash [1, 2].", "Pay by card or cash.", ()),
        ("Se permiten tres mascotas.", "Máximo dos animales.", ("tres",)),
        ("电话是400-820-8820。", "热线4008208820", ()),
        ("Once paid, you may leave.", "Leave after payment.", ()),
        ("Ten en cuenta que hay una tarifa.", "Se cobra tarifa.", ()),
        ("一般来说，第三方零件十分便宜，万一损坏可一起更换。", "配件便宜，可更换。", ()),
        ("周一至周五营业。", "工作日营业。", ()),
        ("It says “Keep the … receipt.”", "keep the original\r\nreceipt, please", ()),
        ("The owner's and the users' rights.", "Rights.", ()),
        ("Due on 5 March 2026.", "Calendar for 2026. Due on March 5.", ()),
        ("Wait 30 minutes for 50% off.", "Wait half an hour and pay half.", ()),
    ],
)
def test_missing_details_are_reported_as_written(claim, passage, expected_details):
    assert check_claim(claim, [passage]).missing_details == expected_details


def test_claim_is_checked_against_all_passages_and_titles():
    claim, passages = "In 2026, 8 euros and 90 days.", ["It is 8 euros.", "It is 90 days."]
    assert check_claim(claim, passages[:1]).missing_details == ("2026", "90 days")
    assert check_claim(claim, passages, ["prices-2026.md"]).missing_details == ()
    assert check_claim(claim, [passages[0], ""]).missing_details == ()


@pytest.mark.parametrize(
    ("claim", "sentences"),
    [
        (
            "A repair takes two weeks.",
            ["Repairs cost $9. ", "Dr. Li repairs in 14 days.", " Call."],
        ),
        ("El envío cuesta 8 euros.", ["Abrimos hoy. ", "Los envios cuestan 8,00 €.", " ¿Dudas?"]),
        ("退货期限是七天。", ["保修期是一年。", "商品可在7天内退货。", "运费自理。"]),
        ("Bring a receipt.", ["Rules\r\n- No pets\r\n", "- A receipt is\r\nneeded", "\r\n- Pay"]),
    ],
)
def test_best_sentence_is_found(claim, sentences):
    passage = "".join(sentences)
    (start, end), unrelated_range = check_claim(claim, [passage, "Zebra."]).best_sentences
    assert (passage[start:end], unrelated_range) == (sentences[1], None)


FRAGMENTS = [
    "0",
    "1",
    "12",
    "000",
    "2026",
    ".",
    ",",
    ":",
    "/",
    "-",
    " ",
    "\n",
    "万",
    "十",
    "两",
    "〇",
    "点",
    "半",
    "折",
    "月",
    "年",
    "日",
    "千克",
    "mil",
    "ciento",
    " y ",
    "one",
    " point ",
    "hundred",
    " and ",
    "may",
    " de ",
    "marzo",
    "veintena",
    "pm",
    "m",
    "k",
    "$",
    "%",
    '"',
    "“",
    "”",
    "İ",
    "ﬁ",
    "²",
    "５",
    "，",
    "٣",
    "\x00",
]


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join))
def test_any_text_supports_itself(text):
    assert len(normalize_text(text)) == len(text)
    assert check_claim(text, [text]).missing_details == ()


@pytest.mark.parametrize("unit", ["9", "1,", "万", "one ", "“", "约1 ", "A. ", "5 may "])
def test_repetitive_text_at_the_length_limits_is_checked_quickly(unit):
    start_time = time.process_time()
    check_claim((unit * 9999)[:MAX_CLAIM_CHARS], [(unit * 19999)[:MAX_PASSAGE_CHARS]])
    assert check_claim("7 days", [unit * 10**6]) == ((), (None,))
    assert time.process_time() - start_time < 2


def test_benchmark_prints_false_alarms_and_detections(tmp_path):
    path = tmp_path / "cases.jsonl"
    rows = [("8 days", True), ("9 days", True), ("7 days", False)]
    path.write_text(
        "\n".join(
            json.dumps({"language": "en", "claim": claim, "passage": "8", "is_supported": label})
            for claim, label in rows
        )
    )
    script = Path(__file__).parents[2] / "benchmarks/claim_check.py"
    output = subprocess.check_output([sys.executable, script, path, "--verbose"], text=True)
    assert output.splitlines()[1].split() == ["en", "1/2", "(50%)", "1/1", "(100%)"]
    assert "False alarm ['9 days']" in output
