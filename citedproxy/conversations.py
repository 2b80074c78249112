"""A user's own searches and questions, as opposed to the agent's tool calls."""

from django.db import connection as database

from citedproxy import connection
from citedproxy.models import Exchange, Thread
from citedproxy.schemas import AskReply, CitedError, Passage
from config.accounts.models import User
from config.core.errors import gettext_noop
lazy from citedproxy import client, transport  # httpx is slow to import

SEARCH_PASSAGE_COUNT = 8


def list_exchanges(user: User, max_count: int) -> list[tuple[str, AskReply]]:
    """Return the latest `max_count` questions of `user` with their replies, newest first."""
    exchanges = Exchange.objects.filter(thread__user=user).order_by("-pk")[:max_count]
    return [(exchange.question, AskReply.model_validate(exchange.reply)) for exchange in exchanges]


def search_passages(query: str) -> tuple[Passage, ...]:
    config = _get_enabled_config()
    _release_database_connection()
    return client.search_passages(config, query, SEARCH_PASSAGE_COUNT).passages


def ask_question(user: User, question: str) -> AskReply:
    """Ask `question` in the thread of `user`, and store the exchange."""
    config = _get_enabled_config()
    thread, _created = Thread.objects.get_or_create(user=user)
    _release_database_connection()
    reply = client.ask_question(config, question, thread.cited_id)
    thread.exchanges.create(question=question, reply=reply.model_dump(mode="json"))
    return reply


def delete_thread(user: User) -> None:
    Thread.objects.filter(user=user).delete()


def _get_enabled_config() -> transport.ConnectionConfig:
    if not connection.is_enabled():
        raise CitedError(gettext_noop("Cited is off. An administrator can turn it on in Settings."))
    return connection.get_connection_config()


def _release_database_connection() -> None:
    """Return the connection to the pool, so that a stalled call to Cited does not occupy it."""
    if not database.in_atomic_block:
        database.close()
