"""Reports the claim check's false alarms and detections on labelled claims, by language.

Each line of the file is {"language": "en", "claim": "...", "passage": "...", "is_supported": true}.
"""

import argparse
import json
from pathlib import Path
from typing import NamedTuple

from citedproxy.claims.check import check_claim

DEFAULT_PATH = Path(__file__).parents[1] / "tests/data/claims/cases.jsonl"


class Result(NamedTuple):
    language: str
    claim: str
    passage: str
    is_supported: bool
    missing_details: tuple[str, ...]


def check_cases(path: Path) -> list[Result]:
    with path.open(encoding="utf-8-sig") as lines:
        cases = [json.loads(line) for line in lines if line.strip()]
    return [
        Result(
            case["language"],
            case["claim"],
            case["passage"],
            case["is_supported"],
            check_claim(case["claim"], [case["passage"]]).missing_details,
        )
        for case in cases
    ]


def format_flagged_share(results: list[Result], *, is_supported: bool) -> str:
    flags = [bool(row.missing_details) for row in results if row.is_supported == is_supported]
    return f"{sum(flags)}/{len(flags)} ({sum(flags) / len(flags):.0%})" if flags else "0/0"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", type=Path, default=DEFAULT_PATH)
    parser.add_argument("--verbose", action="store_true", help="list each false alarm and miss")
    arguments = parser.parse_args()
    if not arguments.path.is_file():
        parser.error(f"Invalid path {str(arguments.path)!r}: expected a JSONL file.")
    results = check_cases(arguments.path)
    print(f"{'Language':<10}{'False alarms':<16}Detections")
    for language in [*sorted({row.language for row in results}), "all"]:
        rows = [row for row in results if language in (row.language, "all")]
        false_alarms = format_flagged_share(rows, is_supported=True)
        print(f"{language:<10}{false_alarms:<16}{format_flagged_share(rows, is_supported=False)}")
    for row in results if arguments.verbose else ():
        if row.is_supported == bool(row.missing_details):
            outcome = f"False alarm {list(row.missing_details)}" if row.is_supported else "Miss"
            print(f"\n{outcome} ({row.language})\n  claim:   {row.claim}\n  passage: {row.passage}")


if __name__ == "__main__":
    main()
