"""Saves and deletes model endpoints, with an audit entry for each change."""

from django.db import IntegrityError, transaction
from django.forms.models import model_to_dict

from config.accounts.models import User, record_audit_entry
from config.core.errors import DeskError, gettext_noop
from sessions.models import Endpoint


def get_endpoint(name: str) -> Endpoint:
    """Return the stored endpoint `name`, or an unsaved one with default values."""
    return Endpoint.objects.filter(name=name).first() or Endpoint(name=name)


def save_endpoint(user: User, endpoint: Endpoint) -> None:
    old_values, new_values = model_to_dict(get_endpoint(endpoint.name)), model_to_dict(endpoint)
    changed_fields = [name for name, value in new_values.items() if value != old_values[name]]
    if not changed_fields:
        return
    action = "changed a model's settings" if endpoint.pk else "added a model endpoint"
    try:
        with transaction.atomic():
            endpoint.save()
            record_audit_entry(user, action, f"{endpoint.name}: {', '.join(changed_fields)}")
    except IntegrityError:  # a concurrent request added the name after validation
        raise DeskError(
            gettext_noop("A provider named “%(name)s” already exists. Choose another name."),
            name=endpoint.name,
        ) from None


@transaction.atomic
def delete_endpoint(user: User, name: str) -> None:
    if Endpoint.objects.filter(name=name).delete()[0]:
        record_audit_entry(user, "removed a model endpoint", name)
