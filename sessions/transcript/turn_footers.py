"""Loads the changes that a page shows under its turns, in one batch."""

from collections.abc import Callable
from functools import partial

from config.accounts.models import User
from sessions.checkpoints.changes import TurnChanges, list_turn_changes
from sessions.log.reader import Log
from sessions.models import Session


class FooterLoader:
    def __init__(self, user: User, session: Session, log: Log) -> None:
        self._list_changes = partial(list_turn_changes, user, session, log)
        self._pending_turns: set[int] = set()
        self._changes_by_turn: dict[int, TurnChanges] = {}

    def defer_turn(self, turn: int) -> Callable[[], TurnChanges | None]:
        """Return a getter for `turn`. The first call of any getter loads all deferred turns."""
        self._pending_turns.add(turn)
        return partial(self._get_changes, turn)

    def _get_changes(self, turn: int) -> TurnChanges | None:
        if turn in self._pending_turns:
            turns = self._list_changes(min(self._pending_turns), max(self._pending_turns))
            self._changes_by_turn |= {changes.turn: changes for changes in turns}
            self._pending_turns.clear()
        return self._changes_by_turn.get(turn)
