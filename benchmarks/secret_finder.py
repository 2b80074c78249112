"""Measure the recall and false-positive rate of secret masking on labelled cases.

    python -m benchmarks.secret_finder [CASES.jsonl] [--verbose]

Each row is {"text": "...", "secret": "exact substring"}, or has "secret": null for a look-alike.
"""

import argparse
import json
import re
from dataclasses import dataclass
from pathlib import Path

from config.core.text import strip_ansi_escapes
from sessions.export.secrets import SecretIndex

DEFAULT_CASES_PATH = Path(__file__).parent.parent / "tests/data/secret_finder/cases.jsonl"
LEAKED_RUN_CHARS = 4


@dataclass(frozen=True)
class Case:
    text: str
    secret: str | None


@dataclass(frozen=True)
class Measurement:
    secret_count: int
    look_alike_count: int
    misses: list[Case]
    false_positives: list[Case]

    @property
    def recall(self) -> float:
        return 1 - len(self.misses) / (self.secret_count or 1)

    @property
    def false_positive_rate(self) -> float:
        return len(self.false_positives) / (self.look_alike_count or 1)


def load_cases(path: Path) -> list[Case]:
    cases = []
    for line_number, line in enumerate(path.read_text(encoding="utf-8-sig").split("\n"), 1):
        if not line.strip():
            continue
        row = json.loads(line)
        case = Case(row["text"], row["secret"])
        if case.secret is not None and (not case.secret or case.secret not in case.text):
            raise SystemExit(
                f"{path}:{line_number}: expected `secret` to be a substring of `text`."
            )
        cases.append(case)
    return cases


def mask_text(text: str) -> str:
    return SecretIndex([text]).mask_text(text)[0]


def is_secret_masked(text: str, secret: str) -> bool:
    """Return whether no run of LEAKED_RUN_CHARS characters survives at the secret's location.

    Every occurrence of `secret` must be masked. The exception is a word of at most 13 lowercase
    letters, which needs one: `postgres` may also be a user name or an image name.
    """
    index = SecretIndex([text])
    # The offsets are relative to the text without its colour codes.
    plain_text, secret = strip_ansi_escapes(text), strip_ansi_escapes(secret)
    visibility = bytearray(b"1" * len(plain_text))
    for start, end, _ in index.find_occurrences(text):
        visibility[start:end] = b"0" * (end - start)
    leaked_run = b"1" * min(LEAKED_RUN_CHARS, len(secret))
    results = [
        leaked_run not in visibility[match.start() : match.end()]
        for match in re.finditer(re.escape(secret), plain_text)
    ]
    return any(results) if re.fullmatch("[a-z]{1,13}", secret) else all(results)


def measure_cases(cases: list[Case]) -> Measurement:
    secrets = [case for case in cases if case.secret]
    look_alikes = [case for case in cases if not case.secret]
    return Measurement(
        len(secrets),
        len(look_alikes),
        [case for case in secrets if not is_secret_masked(case.text, case.secret or "")],
        [case for case in look_alikes if mask_text(case.text) != case.text],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", nargs="?", type=Path, default=DEFAULT_CASES_PATH)
    parser.add_argument("--verbose", action="store_true", help="list misses and false positives")
    arguments = parser.parse_args()
    result = measure_cases(load_cases(arguments.path))
    if arguments.verbose:
        for case in result.misses:
            print(f"Miss: {case.secret!r} in {mask_text(case.text)!r}")
        for case in result.false_positives:
            print(f"False positive: {case.text!r} became {mask_text(case.text)!r}")
    found_count = result.secret_count - len(result.misses)
    print(f"Recall: {result.recall:.1%} ({found_count} of {result.secret_count})")
    print(
        f"False-positive rate: {result.false_positive_rate:.1%} "
        f"({len(result.false_positives)} of {result.look_alike_count})"
    )


if __name__ == "__main__":
    main()
