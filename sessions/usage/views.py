from itertools import islice
from urllib.parse import urlencode

from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.utils.translation import gettext as _
from django.views.decorators.http import require_GET, require_http_methods

from config.accounts.decorators import administrator_required
from config.accounts.middleware import AuthenticatedRequest
from config.accounts.models import User
from config.settings_forms import render_section
from sessions.catalog.listing import build_workspace_labels
from sessions.models import Price
from sessions.usage.built_in_prices import BUILT_IN_PRICES
from sessions.usage.charts import Chart, DataPoint, build_chart
from sessions.usage.forms import (
    MAX_ROWS,
    AddPriceForm,
    EditPriceForm,
    PriceActionForm,
    PriceForm,
    UsageQueryForm,
)
from sessions.usage.periods import Period
from sessions.usage.prices import delete_price, get_price_histories, save_price
from sessions.usage.report import (
    UsageReport,
    build_report,
    count_unread_sessions,
    get_default_period,
    get_usage_period,
    get_visible_usage,
)

PRESET_DAYS = (7, 30, 90, 365)


@require_GET
def show_usage(request: AuthenticatedRequest) -> HttpResponse:
    form, today = UsageQueryForm(request.GET), timezone.localdate()
    filters, metric, limit = form.get_filters(), form.get_metric(), form.get_row_limit()
    # Counted first, so that totals are never shown as final if indexing ends during the request.
    unread_count = count_unread_sessions(request.user)
    usage = get_visible_usage(request.user, **filters)
    usage_period = get_usage_period(usage)
    requested_period = form.get_period(usage_period or Period(today, today))
    period = requested_period or get_default_period(usage_period, today)
    usage_report = build_report(request.user, usage, period, metric, limit)
    base_params = filters | {"measure": metric}
    has_more = (
        usage_report.has_more_sessions
        or max(len(usage_report.workspaces), len(usage_report.models)) > limit
    )
    presets = [(day_count, Period.from_last_day(today, day_count)) for day_count in PRESET_DAYS]
    if usage_period:
        presets.append((0, usage_period))
    context = {
        "period": period,
        "unread_count": unread_count,
        "total": usage_report.total,
        "unpriced_models": sorted(usage_report.total.unpriced_models),
        "filters": filters,
        "metric": metric,
        "usage_period": usage_period,
        "presets": [
            (day_count, _build_query_string(base_params, preset), preset == period)
            for day_count, preset in presets
        ],
        "next_limit": min(limit * 4, MAX_ROWS) if has_more and limit < MAX_ROWS else None,
    }
    return render(
        request, "usage/page.html", context | _build_charts(usage_report, base_params, limit)
    )


def _build_query_string(base_params: dict[str, str], period: Period, **extra_params: str) -> str:
    return f"?from={period.first_day}&to={period.last_day}&{urlencode(base_params | extra_params)}"


def _build_charts(
    usage_report: UsageReport, base_params: dict[str, str], limit: int
) -> dict[str, Chart]:
    def build_filter_url(period: Period = usage_report.period, **filters: str) -> str:
        return f"{_build_query_string(base_params, period, **filters)}#sessions"

    workspace_labels = build_workspace_labels(usage_report.workspaces)
    points_by_chart = {
        "time_series": [
            DataPoint(label, build_filter_url(bucket), totals)
            for label, bucket, totals in usage_report.time_series
        ],
        "workspaces": [
            DataPoint(
                workspace_labels[cwd] or _("No workspace"),
                build_filter_url(workspace=cwd),
                totals,
                cwd,
            )
            for cwd, totals in islice(usage_report.workspaces.items(), limit)
        ],
        "models": [
            DataPoint(model or _("Unknown model"), build_filter_url(model=model), totals)
            for model, totals in islice(usage_report.models.items(), limit)
        ],
        "sessions": [
            DataPoint(
                str(row.session),
                row.session.get_absolute_url(),
                row.totals,
                row.session.cwd,
                row.subagent_count,
            )
            for row in usage_report.sessions
        ],
    }
    return {
        name: build_chart(points, base_params["measure"])
        for name, points in points_by_chart.items()
    }


@require_http_methods(["GET", "POST"])
@administrator_required
def manage_prices(request: AuthenticatedRequest) -> HttpResponse:
    action, submitted_form = PriceActionForm(request.POST), None
    model, price_id = action.model_name, action.stored_price_id
    if action.is_removal:
        submitted_form = _remove_price(request.user, model, price_id)
    elif request.method == "POST":
        submitted_form = _submit_price(
            request.user,
            AddPriceForm(request.POST)
            if action.is_addition
            else EditPriceForm(request.POST, Price(pk=price_id, model=model)),
            price_id,
        )
    histories = get_price_histories()
    forms_by_id: dict[str, EditPriceForm] = {
        form.element_id: form
        for history in histories.values()
        for form in (EditPriceForm(None, price) for price in _select_editable_prices(history))
    }
    add_form = submitted_form if isinstance(submitted_form, AddPriceForm) else None
    if isinstance(submitted_form, EditPriceForm):
        forms_by_id[submitted_form.element_id] = submitted_form
    used_models = (
        get_visible_usage(request.user).exclude(model="").values_list("model", flat=True).distinct()
    )
    unpriced_models = sorted(set(used_models) - histories.keys())
    context = {
        "price_forms": [
            (form.price, form, histories.get(form.price.model)) for form in forms_by_id.values()
        ],
        "add_form": add_form or AddPriceForm(None, next(iter(unpriced_models), "")),
        "is_addition": action.is_addition,
        "built_in_prices": BUILT_IN_PRICES,
        "unpriced_models": unpriced_models,
    }
    return render_section(request, "usage/prices.html", context, submitted_form)


def _select_editable_prices(history: list[Price]) -> list[Price]:
    """Return the stored prices of `history`, or else its latest built-in price."""
    return [price for price in history if price.pk] or history[-1:]


@transaction.atomic
def _submit_price(user: User, form: PriceForm, price_id: int | None) -> PriceForm:
    """Save `form` if it is valid. Return the form to show, which is unbound after a save."""
    if not form.is_valid():
        return form
    form = EditPriceForm(None, save_price(user, form.cleaned_data, price_id))
    form.result = _("Saved.")
    return form


def _remove_price(user: User, model: str, price_id: int | None) -> PriceForm | None:
    """Delete a price of `model`. Return the form of its latest remaining price, if it has one."""
    delete_price(user, model, price_id)
    if not (history := get_price_histories().get(model)):
        return None
    form = EditPriceForm(None, history[-1])
    form.result = _("Removed.")
    return form
