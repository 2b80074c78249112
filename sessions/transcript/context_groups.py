"""Groups the items of the next request by file, command, tool or kind."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, get_args

from msgspec import Struct

from config.core.sized_cache import SizedCache
from sessions.editing.stale_reads import READ_TOOLS, WRITE_TOOLS, find_stale_reads, normalize_path
from sessions.log.outline import Item, ItemKind, Outline
from sessions.log.reader import Log
from sessions.markdown.tool_calls import SHELL_TOOLS

MAX_CACHED_ROWS = 30_000
KIND_KEYS: frozendict[str, str] = frozendict({kind: f"kind:{kind}" for kind in get_args(ItemKind)})
FILE_TOOLS = READ_TOOLS | WRITE_TOOLS
# For these programs, the next word says what runs: `git diff`, `npm test`.
SUBCOMMAND_PROGRAMS = frozenset(
    {"cargo", "docker", "dotnet", "gh", "git", "go", "kubectl", "npm", "pip", "pnpm", "uv", "yarn"}
)
# A change of directory, a variable assignment or a launcher, before the program's name.
_COMMAND_PREFIX = re.compile(
    r"""(?:(?:cd|Set-Location)\s[^;&]*(?:&&|;)\s*|\$env:[^;]*;\s*|\w+=\S*\s+"""
    r"""|(?:sudo|time|npx|uvx|&|(?:uv|poetry)\srun|(?:python3?|py)\s-m)\s+(?!-))*"""
)
_PROGRAM = re.compile(r"""("[^"]*"|'[^']*'|[^\s;|&]+)\s*([a-z][\w-]*)?""")


class ContextRow(Struct, frozen=True, gc=False):  # built several times faster than a NamedTuple
    """A message, or a tool call with its result."""

    item: Item  # the call, if it has one
    result: Item | None

    @property
    def text_item(self) -> Item:
        return self.result or self.item

    @property
    def items(self) -> tuple[Item, ...]:
        return (self.item, self.result) if self.result else (self.item,)

    @property
    def token_count(self) -> int:
        return self.item.token_count + (self.result.token_count if self.result else 0)


@dataclass(slots=True)
class ContextGroup:
    category: str  # "file", "command", "tool" or "kind"
    name: str
    rows: list[ContextRow]  # in context order
    token_count: int  # uncalibrated

    @property
    def key(self) -> str:
        return f"{self.category}:{self.name}"


class GroupedContext(NamedTuple):
    rows: list[ContextRow]  # in context order
    groups: dict[str, ContextGroup]  # by key, largest first
    duplicate_ids: frozenset[str]  # of results that a later result repeats
    superseded_ids: frozenset[str]  # of other reads whose lines were read again
    stale_ids: frozenset[str]  # of reads whose file a later tool call changed


# By log generation. An entry is replaced when its log grows, since it refers to the old items.
_cache = SizedCache[str, tuple[int, GroupedContext]](MAX_CACHED_ROWS)


def get_grouped_context(log: Log) -> GroupedContext:
    """Return the groups of `log`. The result is cached: callers must not mutate it."""
    outline = log.outline
    if (entry := _cache.get_value(outline.generation)) and entry[0] == outline.end_offset:
        return entry[1]
    context = _group_context(log)
    _cache.put_value(outline.generation, (outline.end_offset, context), len(context.rows) + 1)
    return context


def build_rows(outline: Outline, items: Iterable[Item]) -> list[ContextRow]:
    """Return a row for each of `items`. A tool call and its result share one row."""
    rows: dict[str, ContextRow] = {}
    for item in items:
        if item.kind == "tool_call":
            rows[item.id] = ContextRow(item, outline.items.get(item.paired_item_id))
        elif item.kind != "tool_result" or not item.paired_item_id:
            rows[item.id] = ContextRow(item, None)
        elif item.paired_item_id not in rows:
            rows[item.paired_item_id] = ContextRow(outline.items[item.paired_item_id], item)
    return list(rows.values())


def get_group_key(outline: Outline, item: Item) -> str:
    if item.kind != "tool_call":
        return KIND_KEYS[item.kind]
    if item.name in FILE_TOOLS and item.label:
        return f"file:{normalize_path(item.label, outline.get_cwd_before(item.turn))}"
    if item.name in SHELL_TOOLS and (program := extract_program_name(item.label)):
        return f"command:{program}"
    return f"tool:{item.name}"


@lru_cache(maxsize=4096)
def extract_program_name(command: str) -> str:
    """Return the program that `command` runs, such as "pytest" or "git diff"; "" if it has none."""
    prefix = _COMMAND_PREFIX.match(command := command.lstrip("( "))
    if not (match := _PROGRAM.match(command, prefix.end() if prefix else 0)):
        return ""
    program = re.split(r"[/\\]", match[1].strip("\"'"))[-1].removesuffix(".exe")
    return f"{program} {match[2]}" if program in SUBCOMMAND_PROGRAMS and match[2] else program


def _group_context(log: Log) -> GroupedContext:
    outline = log.outline
    items = list(outline.iter_context())
    rows = build_rows(outline, items)
    rows_by_key: dict[str, list[ContextRow]] = defaultdict(list)
    for row in rows:
        item = row.item
        is_call = item.kind == "tool_call"
        rows_by_key[get_group_key(outline, item) if is_call else KIND_KEYS[item.kind]].append(row)
    groups = []
    for key, group_rows in rows_by_key.items():
        category, _, name = key.partition(":")
        token_count = sum([row.item.token_count for row in group_rows])
        token_count += sum([row.result.token_count for row in group_rows if row.result])
        groups.append(ContextGroup(category, name, group_rows, token_count))
    sorted_groups = sorted(groups, key=lambda group: -group.token_count)
    reads = find_stale_reads(log, context_items=items)
    return GroupedContext(
        rows,
        {group.key: group for group in sorted_groups},
        duplicate_ids=frozenset(i for i, read in reads.items() if read.reason == "duplicate"),
        superseded_ids=frozenset(
            i for i, read in reads.items() if read.reason == "superseded" and not read.is_changed
        ),
        stale_ids=frozenset(i for i, read in reads.items() if read.is_changed),
    )
