"""Recognizes the shell scripts that only read. A program that is not listed here is not one."""

import re
from collections.abc import Collection
from itertools import dropwhile

from sessions.agent import shell_commands
from sessions.agent.shell_commands import Words

# No argument makes one of these write a file or run another program.
READ_ONLY_PROGRAMS = frozenset(
    {"cat", "head", "tail", "tac", "nl", "wc", "od", "hexdump", "strings", "jq"}
    | {"grep", "egrep", "fgrep", "cut", "tr", "paste", "column", "rev", "diff", "cmp", "comm"}
    | {"ls", "stat", "du", "df", "pwd", "cd", "basename", "dirname", "realpath", "readlink"}
    | {"echo", "printf", "seq", "test", "true", "false", "which", "type", "whoami", "id", "uname"}
    | {"md5sum", "sha1sum", "sha256sum"}
)
# Program -> the options that write a file or run a program. A prefix of a long option counts too.
UNSAFE_OPTIONS = frozendict(
    file=("-C", "--compile", "--preserve-date"),
    rg=("--pre", "--hostname-bin"),
    sort=("-o", "--output", "--compress-program"),
    tree=("-o", "-R"),
)
UNSAFE_FIND_ACTION_PATTERN = re.compile(r"-(?:delete|exec(?!utable$)|ok|fprint|fls)")  # prefixes
FIND_OPERATOR_PATTERN = re.compile(r"(?<= )(?:\\[()]|!)(?= |\Z)")
XARGS_OPTION_PATTERN = re.compile(r"-[0r]+|-n\d+")
# A glob that starts like this could expand to a file whose name is an unsafe option.
UNSAFE_GLOB_PATTERN = re.compile(r"(?!--[\w-]+=)[*?[-]")
UNSAFE_GIT_OPTIONS = ("--output", "--help")
UNSAFE_GIT_GREP_OPTIONS = ("-O", "--open-files-in-pager")
GIT_READ_COMMANDS = frozenset(
    {"status", "log", "show", "diff", "blame", "grep", "shortlog", "describe", "merge-base"}
    | {"ls-files", "ls-tree", "cat-file", "rev-parse", "rev-list", "show-ref", "check-ignore"}
    | {"for-each-ref", "name-rev", "diff-tree", "count-objects"}
)
# The git commands that only read if their arguments match this.
GIT_LIST_PATTERN = re.compile(
    r"branch( (-[arv]+|--(all|remotes|verbose|list|show-current)|--sort=[\w:-]+))*"
    r"( --(list|contains|merged|no-merged)( '?\w[\w./*-]*'?)?)?"
    r"|tag( --sort=[\w:-]+)?( (-l|--list|--contains)( '?\w[\w./*-]*'?)?)?( --sort=[\w:-]+)?"
    r"|remote( -v| --verbose| get-url \w[\w.-]*)?|(stash|worktree) list|stash show( -p| --stat)?"
    r"|submodule status|reflog( -\d+)?|config (-l|--list|(--get )?\w+\.[\w.]+)"
)
_SED_ADDRESS = r"(?:\d+|\$|/(?:[^/\\[\n]|\\.)+/)"  # a `/` in brackets would not end the expression
SED_PRINT_PATTERN = re.compile(rf"(?:{_SED_ADDRESS}(?:,(?:\+\d+|{_SED_ADDRESS}))?p;? ?)+")
VERSIONED_PROGRAMS = frozenset(
    {"git", "python", "python3", "node", "npm", "deno", "uv", "ruby", "java", "gcc", "make"}
)

READ_ONLY_CMDLETS = frozenset(
    {"get-childitem", "get-content", "get-item", "get-location", "get-filehash", "set-location"}
    | {"select-string", "select-object", "sort-object", "measure-object", "group-object"}
    | {"test-path", "resolve-path", "split-path", "join-path", "convertfrom-json"}
    | {"format-list", "format-table", "fl", "ft", "out-string", "write-output", "write-host"}
    | {"where-object", "get-command", "get-date"}
    | {"ls", "dir", "gci", "cat", "type", "gc", "pwd", "cd", "sls", "select", "measure", "echo"}
)
POWERSHELL_PROGRAMS = VERSIONED_PROGRAMS | {"rg"}  # Windows has another `find`, `sort` and `tree`
# PowerShell treats U+2018 to U+201E as quotes. Version 5 does not escape a program's arguments, so
# there a `"` in a string, or a backslash at its end, changes where an argument ends.
_STRING_CHARACTER = r"""[^'"`$\u2018-\u201e\x00-\x1f]"""
_STRING = rf"""'(?:{_STRING_CHARACTER}|\$)*(?<!\\)'|"{_STRING_CHARACTER}*(?<!\\)\""""
_POWERSHELL_WORD = rf"(?:{_STRING}|[\w%+=:./\\*?~^-]++(?:(?<==)(?:{_STRING}))?)"
_POWERSHELL_REDIRECTION = r"2>&1|2>\$null"
_POWERSHELL_COMMAND = (
    rf"[A-Za-z][\w-]*+(?:(?: ++| *+, *+)(?!2>){_POWERSHELL_WORD})*+"
    rf"(?: (?:{_POWERSHELL_REDIRECTION}))?"
)
POWERSHELL_SCRIPT_PATTERN = re.compile(
    rf"{_POWERSHELL_COMMAND}(?: *+(?:[|;]|&&|\r?\n) *+{_POWERSHELL_COMMAND})*+"
)
POWERSHELL_TOKEN_PATTERN = re.compile(
    rf"{_POWERSHELL_REDIRECTION}|(?P<word>{_POWERSHELL_WORD})|(?P<separator>[|;\n]|&&)"
)


def is_read_only_bash(script: str) -> bool:
    # `parse_script` rejects these operators of `find`. To bash they are plain arguments, as `_` is.
    script = FIND_OPERATOR_PATTERN.sub("_", script)
    commands = shell_commands.parse_script(script)
    if commands is None:
        return False
    glob_words = shell_commands.find_glob_words(script)
    return all(_is_read_only_command(words, glob_words) for words in commands)


def is_read_only_powershell(script: str) -> bool:
    """Accept only commands with literal arguments: no variable, script block or redirection."""
    script = script.strip(" \r\n")
    if len(script) > shell_commands.MAX_SCRIPT_CHARS or "--%" in script:
        return False
    if not POWERSHELL_SCRIPT_PATTERN.fullmatch(script):
        return False
    commands: list[list[str]] = [[]]
    for token in POWERSHELL_TOKEN_PATTERN.finditer(script):
        if token["word"]:
            commands[-1].append(token["word"])
        elif token["separator"]:
            commands.append([])
    return all(map(_is_read_only_powershell_command, commands))


def _is_read_only_powershell_command(quoted_words: list[str]) -> bool:
    name, *arguments = (re.sub("['\"]", "", word) for word in quoted_words)
    if name.lower() in READ_ONLY_CMDLETS:
        return True
    # PowerShell can split `-name:value` in two, and expands globs except on Windows.
    if name not in POWERSHELL_PROGRAMS or any(":-" in word for word in arguments):
        return False
    glob_words = {word for word in quoted_words if "*" in word or "?" in word}
    return _is_read_only_command((name, *arguments), glob_words)


def _is_read_only_command(words: Words, glob_words: Collection[str]) -> bool:
    program, arguments = words[0], words[1:]
    if program in READ_ONLY_PROGRAMS:
        return True
    if program in VERSIONED_PROGRAMS and arguments == ("--version",):
        return True
    if any(word in glob_words and UNSAFE_GLOB_PATTERN.match(word) for word in arguments):
        return False
    match program, arguments:
        case "git", _:
            return _is_read_only_git(arguments, glob_words)
        case "find", _:
            return not any(map(UNSAFE_FIND_ACTION_PATTERN.match, arguments))
        case "xargs", _:  # it appends unknown arguments to the program
            operands = dropwhile(XARGS_OPTION_PATTERN.fullmatch, arguments)
            return next(operands, None) in READ_ONLY_PROGRAMS
        case ("command", ("-v", _)) | ("date", ()):
            return True
        case "sed", ("-n", script, *paths):
            has_option = any(path.startswith("-") for path in paths)
            return bool(SED_PRINT_PATTERN.fullmatch(script)) and not has_option
        case "uniq", _:  # its second operand is an output file
            return all(re.fullmatch("-[cdiu]+", word) for word in arguments)
    return program in UNSAFE_OPTIONS and not _has_option(arguments, UNSAFE_OPTIONS[program])


def _is_read_only_git(arguments: Words, glob_words: Collection[str]) -> bool:
    index = 0
    while index < len(arguments) and arguments[index] in ("-C", "--no-pager"):
        index += 2 if arguments[index] == "-C" else 1
    if index >= len(arguments) or any(word in glob_words for word in arguments[:index]):
        return False
    if arguments[index] == "grep" and _has_option(arguments[index:], UNSAFE_GIT_GREP_OPTIONS):
        return False
    if arguments[index] in GIT_READ_COMMANDS:
        return not _has_option(arguments[index:], UNSAFE_GIT_OPTIONS)
    return bool(GIT_LIST_PATTERN.fullmatch(shell_commands.join_words(arguments[index:])))


def _has_option(arguments: Words, options: Collection[str]) -> bool:
    """Return whether a word has one of `options`, even abbreviated or in a group such as `-no`."""
    for word in arguments:
        name = word.partition("=")[0]
        if name.startswith("--"):
            if name != "--" and any(option.startswith(name) for option in options):
                return True
        elif word.startswith("-") and any(f"-{letter}" in options for letter in word[1:]):
            return True
    return False
