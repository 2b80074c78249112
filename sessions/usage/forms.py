from contextlib import suppress
from datetime import date, datetime
from typing import Any

from django import forms
from django.forms.models import model_to_dict
from django.http import QueryDict
from django.utils.http import urlsafe_base64_encode
from django.utils.translation import gettext_lazy as _

from config.core.errors import DeskError, gettext_noop
from config.core.text import sanitize_text
from config.forms import ButtonField, ParameterForm, SanitizedTextField
from config.settings_forms import SettingsForm
from sessions.models import Price
from sessions.usage.periods import Period

VALID_YEARS = range(1969, 6000)  # covers every valid log timestamp in any time zone
DATE_FIELDS = ("from", "to")
DEFAULT_ROWS = 15
MAX_ROWS = 900  # the primary keys are parameters of one SQL query
MAX_PRICE = 1_000_000


class UsageQueryForm(forms.Form):
    """The query parameters of the usage page. An invalid `measure` or `limit` gets its default."""

    workspace = forms.Field(required=False)
    model = forms.Field(required=False)
    measure = forms.ChoiceField(choices=Price.Currency.choices)
    limit = forms.IntegerField(min_value=1)

    def __init__(self, data: QueryDict) -> None:
        super().__init__(data)
        # `from` is a Python keyword, so it cannot be declared in the class body.
        self.fields |= {name: forms.Field(required=False) for name in DATE_FIELDS}
        self.full_clean()

    def get_filters(self) -> dict[str, str]:
        """Return the `workspace` and `model` that are present. An empty value is also a filter."""
        values = {name: self.cleaned_data[name] for name in ("workspace", "model")}
        return {name: sanitize_text(value) for name, value in values.items() if value is not None}

    def get_metric(self) -> str:
        return str(self.cleaned_data.get("measure", "tokens"))

    def get_row_limit(self) -> int:
        return min(int(self.cleaned_data.get("limit", DEFAULT_ROWS)), MAX_ROWS)

    def get_period(self, usage_period: Period) -> Period | None:
        """Return the requested period, or None. An omitted bound is taken from `usage_period`."""
        first_day, last_day = map(self._parse_date, DATE_FIELDS)
        if first_day and last_day:
            return Period(*sorted((first_day, last_day)))
        if first_day:
            return Period(first_day, max(first_day, usage_period.last_day))
        if last_day:
            return Period(min(usage_period.first_day, last_day), last_day)
        return None

    def _parse_date(self, name: str) -> date | None:
        if not (raw_date := (self.cleaned_data[name] or "").strip()):
            return None
        with suppress(ValueError):
            if (parsed_date := date.fromisoformat(raw_date)).year in VALID_YEARS:
                return parsed_date
        raise DeskError(
            gettext_noop("Invalid date “%(date)s”: expected a date such as 2026-12-31."),
            date=raw_date[:40],
        )


class PriceActionForm(ParameterForm):
    """Identifies the model that a POST to the prices section adds, changes or removes."""

    model = SanitizedTextField()
    remove = SanitizedTextField()  # the model whose price to delete
    price_id = forms.IntegerField(required=False, min_value=1, max_value=2**31 - 1)
    new = ButtonField()  # present if the POST is from the AddPriceForm

    def __init__(self, data: QueryDict) -> None:
        super().__init__(data)
        fields = self.get_cleaned_data()
        self.model_name = (fields["remove"] or fields["model"]).strip()
        self.stored_price_id: int | None = fields["price_id"]
        self.is_removal = "remove" in data
        self.is_addition = fields["new"]


class PriceForm(SettingsForm):
    model = forms.CharField(
        label=_("Model"), max_length=200, widget=forms.TextInput({"list": "unpriced-models"})
    )
    effective_from = forms.DateTimeField(
        label=_("Effective from"),
        required=False,
        widget=forms.DateTimeInput({"type": "datetime-local"}, "%Y-%m-%dT%H:%M"),
    )
    currency = forms.ChoiceField(
        label=_("Currency"),
        choices=[(code, f"{symbol} {code}") for code, symbol in Price.Currency.choices],
    )
    cache_hit = forms.FloatField(label=_("Cache hit"), min_value=0, max_value=MAX_PRICE)
    cache_miss = forms.FloatField(label=_("Cache miss"), min_value=0, max_value=MAX_PRICE)
    output = forms.FloatField(label=_("Output"), min_value=0, max_value=MAX_PRICE)
    half_off_peak = forms.BooleanField(
        label=_("Half price outside 09–12 and 14–18 Beijing time on working days"), required=False
    )

    def clean_effective_from(self) -> datetime | None:
        time: datetime | None = self.cleaned_data["effective_from"]
        if time and time.year not in VALID_YEARS:
            raise forms.ValidationError(self.fields["effective_from"].error_messages["invalid"])
        return time

    def reject_duplicate(self, excluded_price_id: int | None = None) -> None:
        """Raise ValidationError if another stored price has the form's model and date."""
        if self.errors:
            return
        lookup = {name: self.cleaned_data[name] for name in ("model", "effective_from")}
        if Price.objects.filter(**lookup).exclude(pk=excluded_price_id or 0).exists():
            raise forms.ValidationError(
                _("“%(model)s” already has a price from this date. Change it in the list above."),
                params=lookup,
            )


class EditPriceForm(PriceForm):
    def __init__(self, data: QueryDict | None, price: Price) -> None:
        element_id = f"price-{price.pk or 0}-{urlsafe_base64_encode(price.model.encode())}"
        super().__init__(data, initial=model_to_dict(price), element_id=element_id)
        self.price = price

    def clean(self) -> dict[str, Any]:
        if self.price.pk:
            self.reject_duplicate(self.price.pk)
        return self.cleaned_data


class AddPriceForm(PriceForm):
    def __init__(self, data: QueryDict | None, suggested_model: str = "") -> None:
        super().__init__(data, initial={"model": suggested_model}, element_id="add-price")

    def clean(self) -> dict[str, Any]:
        self.reject_duplicate()
        return self.cleaned_data
