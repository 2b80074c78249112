"""The export use case, which the download view and the `export` command share."""

from collections.abc import Collection
from dataclasses import dataclass

from config.accounts.models import User, record_audit_entry
from config.core.errors import DeskError, gettext_noop
from config.core.text import sanitize_text
from sessions.catalog.logs import open_log
from sessions.export.builder import build_export
from sessions.export.formats import DEFAULT_FORMAT, get_format
from sessions.export.masking import ExportFinding
from sessions.log.turn_range import parse_turn_range
from sessions.models import Session


@dataclass(frozen=True, slots=True)
class ExportOptions:
    format_name: str = DEFAULT_FORMAT
    raw_turn_range: str = ""  # such as "3", "2-5" or "4-"; empty for all turns
    keep_secrets: bool = False
    unmasked_ids: Collection[str] = ()


@dataclass(frozen=True, slots=True)
class ExportFile:
    name: str
    media_type: str
    content: str
    findings: list[ExportFinding]


def validate_options(session: Session, options: ExportOptions) -> None:
    """Raise the DeskError that `export_session` would for an invalid format or turn range."""
    get_format(options.format_name)
    parse_turn_range(options.raw_turn_range, open_log(session).outline.turn_count)


def export_session(
    user: User, session: Session, options: ExportOptions, *, reject_unknown_ids: bool = False
) -> ExportFile:
    """Render `session` as `user` sees it, and record an audit entry.

    An id in `options.unmasked_ids` that matches no finding is ignored, unless `reject_unknown_ids`.
    """
    export_format = get_format(options.format_name)
    document, findings = build_export(
        user,
        session,
        options.raw_turn_range,
        keep_secrets=options.keep_secrets,
        unmasked_ids=options.unmasked_ids,
    )
    unknown_ids = set(options.unmasked_ids) - {finding.id for finding in findings}
    if unknown_ids and reject_unknown_ids and not options.keep_secrets:
        # The value is omitted because it may be the secret itself.
        raise DeskError(
            gettext_noop(
                "Invalid --unmask: expected the id of a finding in this export. "
                "Run the command without --unmask to list the ids."
            )
        )
    content = sanitize_text(export_format.render_document(document))
    record_audit_entry(user, "exported", session.audit_reference)
    file_name = export_format.build_file_name(document)
    return ExportFile(file_name, export_format.media_type, content, findings)
