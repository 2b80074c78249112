"""The common representation of figures, dates and times."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from fractions import Fraction

type Key = tuple[Hashable, ...]

ANY_UNIT, NO_UNIT = "any unit", "no unit"


@dataclass(frozen=True, slots=True)
class Fact:
    """A figure, date or time at `text[start:end]`, as comparable keys.

    In a passage, it supplies `provided_keys`. In a claim, it is supported if the passages supply
    all the keys of any one of `alternatives`, or if it has no alternatives.
    """

    start: int
    end: int
    provided_keys: frozenset[Key]
    alternatives: tuple[frozenset[Key], ...]
    is_approximate: bool = False
    # If set, the fact is checked only if a passage supplies this key.
    precondition: Key | None = None


def build_alternatives(keys: Iterable[Key]) -> tuple[frozenset[Key], ...]:
    """Return alternatives that any one of `keys` satisfies."""
    return tuple(frozenset({key}) for key in keys)


def build_unitless_keys(*values: Fraction | int) -> set[Key]:
    return {(unit, value) for value in values for unit in (ANY_UNIT, NO_UNIT)}
