"""Updates many rows with one prepared statement. The ORM would compile a query for each row."""

from collections.abc import Sequence

from django.db import DEFAULT_DB_ALIAS, connections

from sessions.models import Session


def save_fields(
    sessions: Sequence[Session], field_names: Sequence[str], match_names: Sequence[str] = ()
) -> None:
    """Save `field_names` of `sessions`, except where a stored value of `match_names` differs."""
    connection, options = connections[DEFAULT_DB_ALIAS], Session._meta
    fields_by_name = {field.name: field for field in options.concrete_fields}
    fields = [fields_by_name[name] for name in (*field_names, "id", *match_names)]
    terms = [f"{connection.ops.quote_name(str(field.column))} = %s" for field in fields]
    assignments, conditions = terms[: len(field_names)], terms[len(field_names) :]
    sql = f"UPDATE {options.db_table} SET {', '.join(assignments)} WHERE {' AND '.join(conditions)}"
    rows = [
        [field.get_db_prep_save(getattr(session, field.attname), connection) for field in fields]
        for session in sessions
    ]
    if rows:
        with connection.cursor() as cursor:
            cursor.executemany(sql, rows)
