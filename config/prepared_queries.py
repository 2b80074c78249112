"""Queries that are compiled once, because Django takes longer to build one than to execute it."""

import json
from collections.abc import Callable, Collection, Hashable
from copy import copy
from functools import lru_cache, wraps
from typing import Any, Self, override
from weakref import WeakKeyDictionary

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Expression, F, Lookup, Model, QuerySet

MAX_INTEGER = 2**63 - 1  # the databases reject a larger parameter
MAX_VARIANTS = 32  # of one query
MAX_STATEMENTS = 100  # on one connection; each distinct LIMIT is another statement

# For each of psycopg's connections, the names of its prepared statements, by their SQL.
_statement_names: WeakKeyDictionary[Any, dict[str, str]] = WeakKeyDictionary()


class Parameter(Expression):
    """The placeholder for the positional argument `index` of a prepared query."""

    def __init__(self, index: int) -> None:
        super().__init__()
        self.index = index

    @property
    def pk(self) -> Self:
        """An argument that is a model instance is bound as its primary key."""
        return self

    @override
    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, tuple[Any, ...]]:
        return "%s", (self,)


class AnyOf(Lookup):
    """Replaces `field_name__in=values` in a prepared query. `values` is a single parameter.

    It must be a required condition: a query that has an empty collection is not executed.
    """

    def __init__(self, field_name: str, values: Collection[int | str]) -> None:
        super().__init__(F(field_name), values)

    @override
    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, tuple[Any, ...]]:
        column, _params = compiler.compile(self.lhs)
        if connection.vendor == "postgresql":
            return f"{column} = ANY(%s)", (self.rhs,)
        return f"{column} IN (SELECT value FROM json_each(%s))", (self.rhs,)


def prepare_query[**P, R](
    build: Callable[P, QuerySet[Any, R]], read_settings: Callable[[], Hashable] = lambda: None
) -> Callable[P, list[R]]:
    """Return a function that executes the queryset of `build`, and returns its rows.

    `build` receives a `Parameter` for each positional argument, so it may only use these as filter
    values. They can be integers, strings, model instances or, for `AnyOf`, collections. `build` is
    called again for other keyword arguments, or another result of `read_settings`.
    """

    @lru_cache(maxsize=MAX_VARIANTS)
    def compile_query(
        argument_count: int, _settings: Hashable, options: frozendict[str, Any]
    ) -> Any:
        queryset = build(*map(Parameter, range(argument_count)), **options)  # type: ignore[arg-type]
        compiler = queryset.query.get_compiler(DEFAULT_DB_ALIAS)
        return queryset, compiler, *compiler.as_sql()

    @wraps(build)
    def fetch_rows(*args: P.args, **kwargs: P.kwargs) -> list[R]:
        if any(isinstance(item, list | set | dict) and not item for item in args):
            return []
        queryset, compiler, sql, params = compile_query(
            len(args), read_settings(), frozendict(kwargs)
        )
        connection = connections[DEFAULT_DB_ALIAS]
        values = [_adapt_argument(argument, connection.vendor) for argument in args]
        params = [values[item.index] if isinstance(item, Parameter) else item for item in params]
        if connection.vendor == "postgresql":
            sql = _prepare_statement(connection, sql, len(params))
        # A queryset builds its rows from the state that `as_sql` left in its compiler.
        queryset, compiler = queryset.all(), copy(compiler)
        compiler.connection, compiler.as_sql = connection, lambda: (sql, params)
        queryset.query.get_compiler = lambda *_args, **_kwargs: compiler
        return list(queryset)

    return fetch_rows


def _prepare_statement(connection: Any, sql: str, parameter_count: int) -> str:
    """Return the SQL that executes `sql` as a prepared statement, whose plan PostgreSQL can reuse.

    psycopg prepares statements only with server-side binding, which Django turns off by default.
    """
    connection.ensure_connection()
    names = _statement_names.setdefault(connection.connection, {})
    if sql not in names:
        if len(names) >= MAX_STATEMENTS:
            return sql
        name = f"desk_{len(names)}"
        numbered_sql = sql % tuple(f"${index + 1}" for index in range(parameter_count))
        with connection.wrap_database_errors:
            connection.connection.execute(f"PREPARE {name} AS {numbered_sql}")
        names[sql] = name
    placeholders = ", ".join(["%s"] * parameter_count)
    return f"EXECUTE {names[sql]}({placeholders})" if placeholders else f"EXECUTE {names[sql]}"


def _adapt_argument(argument: Any, vendor: str) -> object:
    if isinstance(argument, Model):
        return argument.pk
    if isinstance(argument, int):
        return min(argument, MAX_INTEGER)
    if isinstance(argument, str):
        return argument
    return list(argument) if vendor == "postgresql" else json.dumps(list(argument))
