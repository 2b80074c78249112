"""Stores a user's saved prompts, and fills in their arguments."""

import re
from collections.abc import Callable

from django.db import IntegrityError, transaction
from django.db.models import QuerySet

from config import limits
from config.accounts.models import User
from config.core.errors import ConflictError, DeskError, TooLargeError, gettext_noop
from sessions.composer import commands
from sessions.models import SavedPrompt

ARGUMENTS_PLACEHOLDER = "$ARGUMENTS"
MAX_NAME_CHARS = 40
_NAME_PATTERN = re.compile(rf"\w[\w-]{{0,{MAX_NAME_CHARS - 1}}}")


def list_prompts(user: User) -> QuerySet[SavedPrompt]:
    return SavedPrompt.objects.filter(user=user).order_by("name")


def save_prompt(user: User, name: str, text: str, pk: int | None = None) -> None:
    """Create a prompt, or replace that of `user` with primary key `pk` if it still exists."""
    name = _normalize_name(name)
    if not text.strip():
        raise DeskError(gettext_noop("Write the prompt's text first."))
    if len(text) > limits.MAX_SAVED_PROMPT_CHARS:
        raise TooLargeError(
            gettext_noop("The text is over the limit of %(limit)s characters."),
            limit=limits.MAX_SAVED_PROMPT_CHARS,
        )
    try:
        with transaction.atomic():
            if pk and list_prompts(user).filter(pk=pk).update(name=name, text=text):
                return
            if list_prompts(user).count() >= limits.MAX_SAVED_PROMPTS:
                raise ConflictError(
                    gettext_noop("You can save at most %(limit)s prompts."),
                    limit=limits.MAX_SAVED_PROMPTS,
                )
            SavedPrompt.objects.create(user=user, name=name, text=text)
    except IntegrityError:
        raise ConflictError(
            gettext_noop("You already have a prompt named /%(name)s."), name=name
        ) from None


def delete_prompt(user: User, pk: int) -> None:
    list_prompts(user).filter(pk=pk).delete()


def redact_prompts(user: User, redact_text: Callable[[str], str]) -> None:
    """Remove a secret from the prompts of `user`, which would otherwise send it again."""
    for prompt in list_prompts(user):
        if (text := redact_text(prompt.text)) != prompt.text:
            SavedPrompt.objects.filter(pk=prompt.pk).update(text=text)


def expand_prompt(prompt: SavedPrompt, arguments: str) -> str:
    """Return the text with `arguments` in place of each placeholder, or else at its end."""
    placeholder_count = prompt.text.count(ARGUMENTS_PLACEHOLDER)
    if placeholder_count * len(arguments) > limits.MAX_MESSAGE_CHARS:
        raise TooLargeError(
            gettext_noop("The text is over the limit of %(limit)s characters."),
            limit=limits.MAX_MESSAGE_CHARS,
        )
    if placeholder_count:
        return prompt.text.replace(ARGUMENTS_PLACEHOLDER, arguments)
    return f"{prompt.text.rstrip()}\n\n{arguments}" if arguments else prompt.text


def _normalize_name(raw_name: str) -> str:
    name = raw_name.strip().lstrip(commands.SLASHES).lower()
    if not _NAME_PATTERN.fullmatch(name):
        raise DeskError(
            gettext_noop(
                "Invalid name “%(name)s”: use up to %(limit)s letters, digits, - or _, "
                "with no spaces."
            ),
            name=raw_name[: MAX_NAME_CHARS * 2],
            limit=MAX_NAME_CHARS,
        )
    if name in commands.COMMANDS or name in commands.BLOCKED_COMMANDS:
        raise ConflictError(
            gettext_noop("/%(name)s is a built-in command. Choose another name."), name=name
        )
    return name
