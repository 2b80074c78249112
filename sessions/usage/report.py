"""Reports usage by date, workspace, model and session."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date
from heapq import nlargest

from django.db.models import Case, Max, Min, QuerySet, When
from django.utils import timezone

from config.accounts.models import User
from sessions.models import Session, Usage
from sessions.usage.aggregation import UsageAggregator, build_interval_index
from sessions.usage.periods import Period
from sessions.usage.totals import UsageTotals

DEFAULT_DAYS = 30


@dataclass(frozen=True, slots=True)
class SessionUsage:
    session: Session
    totals: UsageTotals  # includes the subagents
    subagent_count: int  # of those that have usage


@dataclass(frozen=True, slots=True)
class UsageReport:
    period: Period
    total: UsageTotals
    time_series: list[tuple[str, Period, UsageTotals]]
    workspaces: dict[str, UsageTotals]
    models: dict[str, UsageTotals]
    sessions: list[SessionUsage]
    has_more_sessions: bool


def get_visible_usage(
    user: User, workspace: str | None = None, model: str | None = None
) -> QuerySet[Usage]:
    sessions = Session.objects.visible_to(user)
    sessions = sessions if workspace is None else sessions.filter(cwd=workspace)
    usage = Usage.objects.filter(session__in=sessions.values("pk"))
    return usage if model is None else usage.filter(model=model)


def get_usage_period(usage: QuerySet[Usage]) -> Period | None:
    bounds = usage.aggregate(first=Min("period_start"), last=Max("period_start"))
    if bounds["first"] is None:
        return None
    return Period(timezone.localdate(bounds["first"]), timezone.localdate(bounds["last"]))


def get_default_period(usage_period: Period | None, today: date) -> Period:
    """Return the DEFAULT_DAYS up to `today`, or up to `usage_period.last_day` if those have no usage."""
    recent_period = Period.from_last_day(today, DEFAULT_DAYS)
    if usage_period and not (
        recent_period.first_day <= usage_period.last_day and usage_period.first_day <= today
    ):
        return Period.from_last_day(usage_period.last_day, DEFAULT_DAYS)
    return recent_period


def count_unread_sessions(user: User) -> int:
    """Return the number of sessions of `user` whose usage has not been read from the log yet."""
    sessions = Session.objects.visible_to(user)
    return sessions.filter(metadata_signature="").exclude(file_signature="").count()


def get_session_usage(user: User, session: Session) -> SessionUsage:
    """Return the usage of `session` and of its subagents at any depth, over all time."""
    pks = [session.pk, *session.get_subagent_pks()]
    aggregator = UsageAggregator()
    rows = aggregator.sum_usage(get_visible_usage(user).filter(session__in=pks), "session")
    totals = aggregator.group_totals(rows, lambda row: None)[None]
    return SessionUsage(session, totals, len({row[0] for row in rows} - {session.pk}))


def build_report(
    user: User, usage: QuerySet[Usage], period: Period, metric: str, max_sessions: int
) -> UsageReport:
    time_zone = timezone.get_current_timezone()
    start, end = period.get_datetime_range(time_zone)
    usage = usage.filter(period_start__gte=start, period_start__lt=end)
    aggregator = UsageAggregator(start, end)

    buckets = list(period.iterate_buckets())
    starts = [bucket.get_datetime_range(time_zone)[0] for _, bucket in buckets]
    bucket_rows = aggregator.sum_usage(
        usage.annotate(bucket=build_interval_index(starts)), "bucket"
    )
    totals_by_bucket = aggregator.group_totals(bucket_rows, lambda row: row[0])

    session_rows = aggregator.sum_usage(usage, "session")
    cwds, root_pks = _read_workspaces_and_roots(user)
    totals_by_cwd: dict[str, UsageTotals] = defaultdict(UsageTotals)
    totals_by_root: dict[int, UsageTotals] = defaultdict(UsageTotals)
    for (cwd, root_pk), totals in aggregator.group_totals(
        session_rows, lambda row: (cwds.get(row[0], ""), root_pks.get(row[0], row[0]))
    ).items():
        totals_by_cwd[cwd].add_totals(totals)
        totals_by_root[root_pk].add_totals(totals)
    subagent_pks = {row[0] for row in session_rows} & root_pks.keys()
    subagent_counts = Counter(root_pks[pk] for pk in subagent_pks)
    sessions = _list_top_sessions(totals_by_root, subagent_counts, metric, max_sessions + 1)
    return UsageReport(
        period=period,
        total=aggregator.group_totals(bucket_rows, lambda row: None)[None],
        time_series=[
            (label, bucket, totals_by_bucket[index])
            for index, (label, bucket) in enumerate(buckets)
        ],
        workspaces=_sort_by_metric(totals_by_cwd, metric),
        models=_sort_by_metric(aggregator.group_totals(bucket_rows, lambda row: row[1]), metric),
        sessions=sessions[:max_sessions],
        has_more_sessions=len(sessions) > max_sessions,
    )


def _list_top_sessions(
    totals: dict[int, UsageTotals], subagent_counts: Counter[int], metric: str, max_count: int
) -> list[SessionUsage]:
    """Return the sessions with the highest `metric` in `totals`, which is keyed by pk."""
    listed_pks = nlargest(max_count, totals, key=lambda pk: (totals[pk].get_metric(metric), pk))
    sessions = Session.objects.select_related("home").in_bulk(listed_pks)
    return [SessionUsage(sessions[pk], totals[pk], subagent_counts[pk]) for pk in listed_pks]


def _read_workspaces_and_roots(user: User) -> tuple[dict[int, str], dict[int, int]]:
    """Return the `cwd` of each session that `user` can read, and each subagent's root, by pk."""
    sessions = Session.objects.visible_to(user)
    rows = list(sessions.values_list("pk", "cwd", Case(When(is_subagent=True, then="parent"))))
    cwds = {pk: cwd for pk, cwd, _ in rows}
    return cwds, _map_subagents_to_roots({pk: parent for pk, _, parent in rows if parent in cwds})


def _map_subagents_to_roots(parent_pks: dict[int, int]) -> dict[int, int]:
    """Map each key of `parent_pks` to its first ancestor that is no key. Empties `parent_pks`."""
    root_pks: dict[int, int] = {}
    for pk in list(parent_pks):
        path = []
        while pk in parent_pks:  # popping ends a cycle, which logs can contain
            path.append(pk)
            pk = parent_pks.pop(pk)
        root_pk = root_pks.get(pk, pk)
        root_pks.update((path_pk, root_pk) for path_pk in path if path_pk != root_pk)
    return root_pks


def _sort_by_metric(totals: dict[str, UsageTotals], metric: str) -> dict[str, UsageTotals]:
    return dict(sorted(totals.items(), key=lambda pair: (-pair[1].get_metric(metric), pair[0])))
