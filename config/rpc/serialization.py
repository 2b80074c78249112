"""Converts annotated values to JSON and back, including model instances and DeskError."""

from functools import cache
from pkgutil import resolve_name
from typing import Any, get_type_hints

from django.db.models import Model
from pydantic import ConfigDict, TypeAdapter
from pydantic_core import CoreSchema, core_schema

from config.core.errors import ConflictError, DeskError, gettext_noop

CONFIG = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


@cache
def get_adapter(annotation: Any) -> TypeAdapter[Any]:
    # Wrapped in a tuple, since pydantic rejects `config` for a model or a dataclass.
    return TypeAdapter(tuple[annotation], config=CONFIG)


def dump_value(annotation: Any, value: Any) -> Any:
    adapter = get_adapter(annotation)
    return adapter.dump_python((value,), mode="json", by_alias=True, warnings=False)[0]


def load_value(annotation: Any, data: Any) -> Any:
    return get_adapter(annotation).validate_python((data,))[0]


def _build_instance_schema(model: type[Model], *_arguments: object) -> CoreSchema:
    def load_instance(pk: Any) -> Model:
        if instance := model._default_manager.filter(pk=pk).first():
            return instance
        raise ConflictError(gettext_noop("That has been deleted meanwhile. Reload the page."))

    serializer = core_schema.plain_serializer_function_ser_schema(lambda instance: instance.pk)
    return core_schema.no_info_plain_validator_function(load_instance, serialization=serializer)


def _dump_error(error: DeskError) -> dict[str, Any]:
    """A subclass must annotate each attribute that is not a JSON value."""
    error_class, attributes = type(error), dict(vars(error))
    hints = get_type_hints(error_class)
    attributes["values"] = {
        name: value if isinstance(value, int | float) else str(value)
        for name, value in error.values.items()
    }
    return {
        "class": f"{error_class.__module__}:{error_class.__qualname__}",
        "attributes": {
            name: dump_value(hints.get(name, Any), value) for name, value in attributes.items()
        },
    }


def _load_error(data: dict[str, Any]) -> DeskError:
    error_class, attributes = resolve_name(data["class"]), data["attributes"]
    # Subclasses have their own constructor parameters, so only DeskError's constructor is called.
    error: DeskError = DeskError.__new__(error_class)
    DeskError.__init__(error, attributes["template"], **attributes["values"])
    hints = get_type_hints(error_class)
    vars(error).update(
        {name: load_value(hints.get(name, Any), v) for name, v in attributes.items()}
    )
    return error


def _build_error_schema(*_arguments: object) -> CoreSchema:
    serializer = core_schema.plain_serializer_function_ser_schema(_dump_error)
    return core_schema.no_info_plain_validator_function(_load_error, serialization=serializer)


# pydantic has no registry of types: this attribute is its only hook for a nested value.
Model.__get_pydantic_core_schema__ = classmethod(_build_instance_schema)  # type: ignore[attr-defined]
DeskError.__get_pydantic_core_schema__ = classmethod(_build_error_schema)  # type: ignore[attr-defined]
