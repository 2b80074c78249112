from pathlib import Path

from benchmarks.claim_check import check_cases


def test_claim_check_keeps_its_documented_accuracy():
    results = check_cases(Path(__file__).parents[1] / "data" / "claims" / "cases.jsonl")
    false_alarms = [r.claim for r in results if r.is_supported and r.missing_details]
    misses = [r.claim for r in results if not r.is_supported and not r.missing_details]
    assert len(results) >= 60
    assert len(false_alarms) <= 1 and misses == []
