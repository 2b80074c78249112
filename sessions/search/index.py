"""The tantivy index on disk, with documents for each item and each session title."""

import shutil
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple, Self

import msgspec
import tantivy
from django.conf import settings

from config.core.errors import DeskError, gettext_noop
from config.database import get_writer_lock
from sessions.log.outline import Item
from sessions.models import Session
from sessions.search import tokenizer
from sessions.search.syntax import normalize_path

DIRECTORY = "search-3"  # increment when the schema or the indexed text changes, to force a rebuild
# Maximum writer heap. A smaller batch becomes one segment, and needs no merge.
WRITER_HEAP_BYTES = 128_000_000
# A snippet needs the whole stored document, so a long text is split into overlapping chunks.
CHUNK_CHARS, OVERLAP_CHARS = 64_000, 500
TITLE_KIND = "title"
# Field names are stored in the index: changing one requires a new DIRECTORY.
METADATA_FIELD = "metadata"
CAMEL_CASE_FIELD = "camel_case"
ESCAPED_WORDS_FIELD = "escaped_words"
CHANGED_PATH_FIELD = "changed_path"
POSITION_FIELD = "position"  # the item's 1-based index in the transcript; 0 for a title
CHUNKED_POSITION_FIELD = "chunked_position"  # the same, only for an item with several documents

_open_indexes: dict[Path, tantivy.Index] = {}
_loaded_signatures: dict[Path, tuple[int, int, int]] = {}


class IndexCorruptedError(DeskError):
    status = 503


class DocumentMetadata(msgspec.Struct, frozen=True, gc=False):
    """Identifies the item or title that a document was built from."""

    kind: str
    turn: int = 0
    text_checksum: int = 0
    item_id: str = ""  # empty for a title

    def to_bytes(self) -> bytes:
        return f"{self.kind} {self.turn} {self.text_checksum} {self.item_id}".encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        kind, turn, text_checksum, item_id = data.decode().split(" ", 3)
        return cls(kind, int(turn), int(text_checksum), item_id)


class SearchDocument(msgspec.Struct, frozen=True, gc=False):
    """The field values of a tantivy document. It is picklable, so worker processes can build it."""

    session_pk: int
    time_ms: int
    tags: list[str]
    metadata: bytes  # see DocumentMetadata
    text: str
    camel_case_suffixes: str
    escaped_words: list[str]
    position: int
    is_chunked: bool
    changed_path: str


class ItemText(msgspec.Struct, frozen=True, gc=False):
    """An item with the values that are indexed for it."""

    item: Item
    position: int
    model: str  # of its turn
    text: str
    checksum: int  # of the logged text, like `DisplayEdit.source_checksum`
    changed_path: str  # the absolute path of the file that it changed, or empty


class DeleteOperation(NamedTuple):
    field: Literal["session", "tags"]
    value: int | str


type IndexOperation = SearchDocument | DeleteOperation


@cache
def _build_schema() -> tantivy.Schema:
    schema = tantivy.SchemaBuilder()
    schema.add_unsigned_field("session", indexed=True, fast=True)
    schema.add_unsigned_field("time", fast=True)
    schema.add_text_field("tags", tokenizer_name="raw", index_option="basic")
    schema.add_bytes_field(METADATA_FIELD, stored=True)
    schema.add_text_field("text", stored=True, tokenizer_name="words")
    schema.add_text_field(CAMEL_CASE_FIELD, tokenizer_name="words", index_option="basic")
    schema.add_text_field(ESCAPED_WORDS_FIELD, tokenizer_name="words")
    schema.add_text_field(CHANGED_PATH_FIELD, tokenizer_name="path")
    schema.add_unsigned_field(POSITION_FIELD, fast=True)
    schema.add_unsigned_field(CHUNKED_POSITION_FIELD, fast=True)
    return schema.build()


def open_index() -> tantivy.Index:
    """Return the index. A missing or corrupt one is recreated, and all sessions marked stale."""
    directory = _get_index_directory()
    with suppress(KeyError, FileNotFoundError):
        index, signature = _open_indexes[directory], _read_signature(directory)
        if _loaded_signatures.get(directory) != signature:  # this or another process has committed
            index.reload()
            _loaded_signatures[directory] = signature
        return index
    # Take the writer lock only if opening fails, because an indexer can hold it for minutes.
    index = _open_if_valid(directory) or _open_or_create(directory)
    _open_indexes[directory] = index
    return index


def read_index_version() -> object:
    """Return a hashable value that each commit to the index changes, whichever process makes it."""
    directory = _get_index_directory()
    try:
        return directory, _read_signature(directory)
    except OSError:
        return object()


def _read_signature(directory: Path) -> tuple[int, int, int]:
    # Use stat, not the content: on Windows, a file that Python has open cannot be replaced.
    stat_result = (directory / "meta.json").stat()
    return stat_result.st_ino, stat_result.st_size, stat_result.st_mtime_ns


def _open_handle(directory: Path) -> tantivy.Index:
    index = tantivy.Index.open(str(directory))
    index.register_tokenizer("words", tokenizer.ANALYZER)
    index.register_tokenizer("path", tokenizer.PATH_ANALYZER)
    return index


def _open_if_valid(directory: Path) -> tantivy.Index | None:
    with suppress(IndexCorruptedError), _translate_tantivy_errors():
        return _open_handle(directory)
    return None


def _open_or_create(directory: Path) -> tantivy.Index:
    with get_writer_lock():
        if index := _open_if_valid(directory):  # created by the previous lock holder
            return index
        Session.objects.mark_unindexed()
        # Older versions are deleted too: they would keep text that is later removed from a session.
        for old_directory in list(directory.parent.glob("search-*")):
            shutil.rmtree(old_directory, ignore_errors=True)
        directory.mkdir(parents=True, exist_ok=True)
        tantivy.Index(_build_schema(), str(directory))
        return _open_handle(directory)


@contextmanager
def use_index() -> Iterator[tantivy.Index]:
    """Yield the index. If the block finds it corrupt, recreate it and raise IndexCorruptedError."""
    try:
        with _translate_tantivy_errors():
            yield open_index()
    except IndexCorruptedError:
        with get_writer_lock():
            _open_indexes.pop(_get_index_directory(), None)
            (_get_index_directory() / "meta.json").unlink(missing_ok=True)
        open_index()
        raise


@contextmanager
def _translate_tantivy_errors() -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # tantivy raises only ValueError, or on some corruption a PanicException that no module
        # exports.
        if type(error) is not ValueError and type(error).__name__ != "PanicException":
            raise
        message = gettext_noop("The search index failed, and will be built again: %(reason)s")
        raise IndexCorruptedError(message, reason=str(error)[:200]) from error


def _get_index_directory() -> Path:
    return Path(settings.CACHE_DIR, DIRECTORY)


def build_tag(name: str, value: object) -> str:
    return f"{name}:{value}"[:1000]


def build_item_tag(session_pk: int, item_id: str) -> str:
    return build_tag("item", f"{session_pk}/{item_id}")


def read_metadata(document: tantivy.Document) -> DocumentMetadata:
    return DocumentMetadata.from_bytes(bytes(document[METADATA_FIELD][0]))


def build_item_documents(session: Session, texts: Iterable[ItemText]) -> Iterator[SearchDocument]:
    home_tag, session_pk = build_tag("home", session.home_id), session.pk
    for item, position, model, text, checksum, changed_path in map(msgspec.structs.astuple, texts):
        tags = [
            home_tag,
            build_item_tag(session_pk, item.id),
            f"kind:{item.kind}",
            build_tag("model", model),
        ]
        if item.kind in ("tool_call", "tool_result"):
            tags.append(build_tag("tool", item.name))
        metadata = DocumentMetadata(item.kind, item.turn, checksum, item.id)
        for start in range(0, len(text), CHUNK_CHARS):
            chunk = text[start : start + CHUNK_CHARS + OVERLAP_CHARS]
            yield _build_document(
                session_pk,
                int(item.time),
                tags,
                metadata,
                chunk,
                position=position,
                is_chunked=len(text) > CHUNK_CHARS,
                changed_path=normalize_path(changed_path) if changed_path and not start else "",
            )


def build_title_operations(session: Session) -> Iterator[IndexOperation]:
    yield DeleteOperation("tags", build_item_tag(session.pk, TITLE_KIND))
    tags = [
        build_tag("home", session.home_id),
        build_item_tag(session.pk, TITLE_KIND),
        f"kind:{TITLE_KIND}",
    ]
    time_ms = int(session.updated_at.timestamp() * 1000)
    # An empty title has a document too, so that a filter without words lists its session.
    title = session.name or session.subagent_label or session.title
    yield _build_document(session.pk, time_ms, tags, DocumentMetadata(TITLE_KIND), title)


def _build_document(
    session_pk: int,
    time_ms: int,
    tags: list[str],
    metadata: DocumentMetadata,
    text: str,
    *,
    position: int = 0,
    is_chunked: bool = False,
    changed_path: str = "",
) -> SearchDocument:
    text = unicodedata.normalize("NFC", text)
    return SearchDocument(
        session_pk,
        time_ms,
        tags,
        metadata.to_bytes(),
        tokenizer.separate_cjk(text),
        tokenizer.split_camel_case(text),
        tokenizer.extract_escaped_words(text),
        position,
        is_chunked,
        changed_path,
    )


@contextmanager
def open_writer() -> Iterator[tantivy.IndexWriter]:
    """Yield an index writer, and commit unless the block raises.

    The caller must hold the writer lock, and be inside `use_index()`.
    """
    # Use a new handle: a handle lists the index files once, so it would never delete files that
    # another process wrote later.
    writer = _open_handle(_get_index_directory()).writer(WRITER_HEAP_BYTES, 1)
    try:
        yield writer
        writer.commit()
    finally:
        writer.wait_merging_threads()


def apply_operations(writer: tantivy.IndexWriter, operations: Iterable[IndexOperation]) -> None:
    for operation in operations:
        if isinstance(operation, DeleteOperation):
            # Delete by query: without the schema, delete-by-term treats an int as signed and
            # matches nothing.
            writer.delete_documents_by_query(
                tantivy.Query.term_query(_build_schema(), *operation, "basic")
            )
        else:
            writer.add_document(_to_tantivy_document(operation))


def _to_tantivy_document(source: SearchDocument) -> tantivy.Document:
    document = tantivy.Document()
    document.add_unsigned("session", source.session_pk)
    document.add_unsigned("time", source.time_ms)
    for value in source.tags:
        document.add_text("tags", value)
    document.add_bytes(METADATA_FIELD, source.metadata)
    document.add_text("text", source.text)
    if source.camel_case_suffixes:
        document.add_text(CAMEL_CASE_FIELD, source.camel_case_suffixes)
    for word in source.escaped_words:
        document.add_text(ESCAPED_WORDS_FIELD, word)
    document.add_unsigned(POSITION_FIELD, source.position)
    if source.is_chunked:
        document.add_unsigned(CHUNKED_POSITION_FIELD, source.position)
    if source.changed_path:
        document.add_text(CHANGED_PATH_FIELD, source.changed_path)
    return document
