"""The one-pass prefix search equals a search for each prefix."""

import random
import re

from sessions.export.detection.prefixes import PrefixSet, iterate_matches

PREFIXES = ["pass", "passw", "ss", "a", "密码", "用", "用户名"]
FRAGMENTS = [*PREFIXES, "s", "p", "?", " ", "é", "😀", "\ud83d", "密", "\0"]


def test_offsets_and_matches_equal_those_of_a_regex():
    generator, prefix_set = random.Random(1), PrefixSet(PREFIXES)
    for _ in range(300):
        text = "".join(generator.choices(FRAGMENTS, k=30))
        offsets = prefix_set.find_offsets(text)
        for prefix in PREFIXES:
            assert offsets[prefix] == [m.start() for m in re.finditer(f"(?={prefix})", text)]
            pattern = re.compile(rf"{prefix}\w{{2}}")
            spans = [match.span() for match in iterate_matches(pattern, offsets[prefix], text)]
            assert spans == [match.span() for match in pattern.finditer(text)]
