"""The popover and the badge of a code chip, which compare its snapshot with the workspace file."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from config.accounts.middleware import AuthenticatedRequest
from quotes.forms import SnapshotForm, StatusForm
from quotes.origins import Origin
from quotes.snapshot_message import CodeSnippet
from quotes.sources import SnapshotStatus

MAX_POPOVER_CHARS = 40_000
MAX_DIFF_LINES = 400


class DiffLine(Protocol):
    @property
    def sign(self) -> str: ...

    @property
    def text(self) -> str: ...


@dataclass(frozen=True, slots=True)
class ResolvedSnapshot:
    snippet: CodeSnippet
    origin: Origin | None = None
    status: SnapshotStatus | None = None  # None if it must not be compared with the workspace
    get_diff: Callable[[], Sequence[DiffLine]] = tuple


# Called with the user, the snapshot ids, and the captured URL parameters as keyword arguments.
# It checks the user's access, and omits the snapshots that do not exist.
type SnapshotResolver = Callable[..., Mapping[str, ResolvedSnapshot]]


@dataclass(frozen=True, slots=True)
class PopoverContext:
    snippet: CodeSnippet
    omitted_char_count: int
    status: SnapshotStatus | None
    diff: Sequence[DiffLine]
    omitted_diff_line_count: int


@require_safe
def show_snapshot(
    request: AuthenticatedRequest, resolve_snapshots: SnapshotResolver, **url_kwargs: Any
) -> HttpResponse:
    snapshot_id = SnapshotForm(request.GET).get_cleaned_data()["id"]
    snapshot = resolve_snapshots(request.user, [snapshot_id], **url_kwargs).get(snapshot_id)
    popover = build_popover_context(snapshot) if snapshot else None
    return render(request, "quotes/popover.html", {"popover": popover})


@require_safe
def list_statuses(
    request: AuthenticatedRequest, resolve_snapshots: SnapshotResolver, **url_kwargs: Any
) -> HttpResponse:
    """Render the badge of each snapshot `id`."""
    snapshot_ids = StatusForm(request.GET).get_cleaned_data()["id"]
    snapshots = resolve_snapshots(request.user, snapshot_ids, **url_kwargs)
    context = {"snapshots": [(each, snapshots.get(each)) for each in snapshot_ids]}
    return render(request, "quotes/statuses.html", context)


def build_popover_context(snapshot: ResolvedSnapshot) -> PopoverContext:
    header, code, diff = snapshot.snippet.header, snapshot.snippet.code, snapshot.get_diff()
    return PopoverContext(
        snippet=CodeSnippet(header, code[:MAX_POPOVER_CHARS]),
        omitted_char_count=max(0, len(code) - MAX_POPOVER_CHARS),
        status=snapshot.status,
        diff=diff[:MAX_DIFF_LINES],
        omitted_diff_line_count=max(0, len(diff) - MAX_DIFF_LINES),
    )
