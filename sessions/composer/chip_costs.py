"""Estimates the tokens that a chip adds to the next request, calibrated like the context meter."""

from django.utils.translation import get_language

from config.accounts.models import User
from quotes import citations, snapshot_message, tokens
from quotes.models import Snapshot
from quotes.snapshot_message import CodeSnippet
from sessions.composer import code_quotes
from sessions.composer.chips import Chip, CodeChip, FileChip, PassageChip
from sessions.log.measure import IMAGE_TOKENS, estimate_tokens
from sessions.log.outline import Outline
from sessions.log.reader import Log
from sessions.models import Upload

# DSH sends an attachment that is not an image as a note with its name and path, not its content.
FILE_NOTE_TOKENS = 100


def estimate_passage_tokens(outline: Outline, chip: PassageChip) -> int:
    citation = citations.format_citation(chip.passage, _get_prompt_language())
    return outline.calibrate_tokens(estimate_tokens(citation))


def estimate_chip_tokens(user: User, log: Log, chips: tuple[Chip, ...]) -> list[int]:
    """Return the estimate for each of `chips`, with at most one query for each type of chip."""
    snapshot_ids = [chip.id for chip in chips if isinstance(chip, CodeChip)]
    upload_ids = [chip.id for chip in chips if isinstance(chip, FileChip)]
    snapshots = Snapshot.objects.filter_by_owner(user).filter(token__in=snapshot_ids)
    snippets = {row.token: CodeSnippet(row.header, row.code) for row in snapshots}
    images = Upload.objects.filter(owner=user, pk__in=upload_ids).exclude(media_type="")
    image_ids = set(images.values_list("pk", flat=True))

    def estimate_chip(chip: Chip) -> int:
        match chip:
            case PassageChip():
                return estimate_passage_tokens(log.outline, chip)
            case CodeChip():
                snippet = snippets.get(chip.id) or code_quotes.find_snapshot(user, log, chip.id)
                token_count = _estimate_snapshot_tokens(chip, snippet)
            case FileChip():
                token_count = IMAGE_TOKENS if chip.id in image_ids else FILE_NOTE_TOKENS
        return log.outline.calibrate_tokens(token_count)

    return [estimate_chip(chip) for chip in chips]


def _estimate_snapshot_tokens(chip: CodeChip, snippet: CodeSnippet | None) -> int:
    section = snapshot_message.format_snapshot_message(
        [tokens.SnapshotToken(chip.id, chip.header, 0, 0)],
        {chip.id: snippet} if snippet else {},
        _get_prompt_language(),
    )
    return estimate_tokens(f"{chip.token} {section}")


def _get_prompt_language() -> str:
    return "zh" if (get_language() or "").startswith("zh") else "en"
