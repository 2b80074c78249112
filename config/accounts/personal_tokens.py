"""Personal tokens, which authenticate `push`, `pull` and scripts in team mode."""

from django.db.models import QuerySet

from config.accounts.models import Token, User, record_audit_entry


def list_tokens(user: User) -> QuerySet[Token]:
    return user.tokens.filter(kind=Token.Kind.PERSONAL)


def create_token(user: User, name: str) -> str:
    """Create a personal token for `user`, and return its secret."""
    secret = Token.objects.issue_token(user, Token.Kind.PERSONAL, name)
    record_audit_entry(user, "made a token", name)
    return secret
