"""Parses a bash script into simple commands whose words are all literal.

Only an allowlist of syntax is accepted, so a construct that is not listed here needs approval.
"""

import re
import shlex
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache

lazy import tree_sitter
lazy import tree_sitter_bash

type Words = tuple[str, ...]

MAX_SCRIPT_CHARS = 10_000
LIST_NODE_TYPES = frozenset({"program", "list", "pipeline", "redirected_statement"})
SEPARATOR_NODE_TYPES = frozenset({"&&", "||", "|", ";"})
# These redirections read and write no file.
REDIRECTION_PATTERN = re.compile(r"[12]?>&[12]|[12&]?>[ ]?/dev/null")
UNQUOTED_TEXT = r"[\w@%+=:,./*?\[\]~^-]"
QUOTED_TEXT = r"""'[^']*'|"(?:[^"$`\\]|\\[^"$`\\\n])*\""""
WORD_PATTERN = re.compile(f"(?:{UNQUOTED_TEXT}|{QUOTED_TEXT})+")
GLOB_PATTERN = re.compile(r"[*?[]")
PROGRAM_PATTERN = re.compile(r"[\w.+/@:-]+")
PLAIN_WORD_PATTERN = re.compile(r"[\w@%+=:,./-]+")
CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")
RESERVED_WORDS = frozenset(
    {"case", "coproc", "do", "done", "elif", "else", "esac", "fi", "for", "function", "if", "in"}
    | {"select", "then", "time", "until", "while"}
)
# These builtins take a variable name, and run a substitution in its subscript even if it is quoted.
VARIABLE_BUILTINS = frozenset({"getopts", "let", "mapfile", "read", "readarray", "wait"})
VARIABLE_OPTION_BUILTINS = frozenset({"printf", "test"})  # only after the option `-v`


def parse_script(script: str) -> list[Words] | None:
    """Return the commands that `script` runs, or None if it could do anything else."""
    if len(script) > MAX_SCRIPT_CHARS or CONTROL_CHARACTER_PATTERN.search(script):
        return None
    source = script.encode()
    root = tree_sitter.Parser(_get_language()).parse(source).root_node
    if root.has_error:
        return None
    commands: list[Words] = []
    offset = 0
    for node in _iterate_statements(root):
        gap, text = (
            source[offset : node.start_byte],
            source[node.start_byte : node.end_byte].decode(),
        )
        offset = node.end_byte
        if gap.strip(b" \t\n"):  # such as a line continuation
            return None
        if node.type == "command" and (words := _split_words(text)):
            commands.append(words)
        elif node.type == "file_redirect":
            if not gap or b"\n" in gap or not REDIRECTION_PATTERN.fullmatch(text):
                return None
        elif node.type not in SEPARATOR_NODE_TYPES:
            return None
    return commands if commands and not source[offset:].strip(b" \t\n") else None


def find_glob_words(script: str) -> set[str]:
    """Return the words that bash may expand to file names. `parse_script` must accept `script`."""
    return {
        shlex.split(word)[0]
        for word in WORD_PATTERN.findall(script)
        if GLOB_PATTERN.search(re.sub(QUOTED_TEXT, "", word))
    }


def join_words(words: Words) -> str:
    """The inverse of `parse_script`. `shlex.join` would quote a program whose name is not ASCII."""
    return " ".join(
        word if PLAIN_WORD_PATTERN.fullmatch(word) else shlex.quote(word) for word in words
    )


@cache
def _get_language() -> tree_sitter.Language:
    return tree_sitter.Language(tree_sitter_bash.language())


def _iterate_statements(root: tree_sitter.Node) -> Iterator[tree_sitter.Node]:
    """Yield the commands, operators and redirections below `root`, in source order."""
    stack = [root]
    while stack:
        node = stack.pop()
        if node.type in LIST_NODE_TYPES:
            stack.extend(reversed(node.children))
        else:
            yield node


def _split_words(command: str) -> Words | None:
    """Return the words of `command`, unless it has an expansion, an assignment or an operator."""
    quoted_words = WORD_PATTERN.findall(command)
    if WORD_PATTERN.sub("", command).strip(" \t") or not quoted_words:
        return None
    if not PROGRAM_PATTERN.fullmatch(quoted_words[0]) or quoted_words[0] in RESERVED_WORDS:
        return None
    words = tuple(shlex.split(command))
    return None if _takes_variable_name(words) else words


def _takes_variable_name(words: Words) -> bool:
    if words[0] in VARIABLE_OPTION_BUILTINS:
        return any(word.startswith("-v") or fnmatchcase("-v", word) for word in words)
    return words[0] in VARIABLE_BUILTINS
