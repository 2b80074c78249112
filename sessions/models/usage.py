"""Token usage and prices."""

from django.db import models

from sessions.models.sessions import Session


class Usage(models.Model):
    """Token usage of a session and model in one half hour, or of one call that is not logged."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="usage")
    period_start = models.DateTimeField(db_index=True)
    is_peak = models.BooleanField()
    model = models.TextField()
    requests = models.IntegerField()
    input = models.BigIntegerField()
    output = models.BigIntegerField()
    cache_read = models.BigIntegerField()
    cache_write = models.BigIntegerField()
    is_logged = models.BooleanField(default=True, db_default=True)  # if so, cached from the log

    def __str__(self) -> str:
        return f"{self.model} {self.period_start}"


class Price(models.Model):
    """Prices per million tokens. From `effective_from`, a row overrides the built-in price."""

    class Currency(models.TextChoices):
        USD = "USD", "$"
        CNY = "CNY", "¥"

    model = models.CharField(max_length=200)
    effective_from = models.DateTimeField(null=True, blank=True)  # null for all earlier usage too
    currency = models.CharField(max_length=3, choices=Currency, default=Currency.USD)
    cache_hit = models.FloatField()
    cache_miss = models.FloatField()
    output = models.FloatField()
    half_off_peak = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["model", "effective_from"], name="unique_price_model_effective_from"
            ),
            models.UniqueConstraint(
                fields=["model"],
                condition=models.Q(effective_from=None),
                name="unique_undated_price_model",
            ),
        ]

    def __str__(self) -> str:
        return self.model
