"""The rule matcher. Real bash judges the generated commands."""

import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from config.core.errors import DeskError
from sessions.agent.agent_requests import AgentRequest
from sessions.agent.approval_rules import find_covering_rules, parse_rule, suggest_rules
from sessions.agent.shell_commands import parse_script

FRAGMENTS = [
    *[
        "pytest",
        " pytest ",
        "pytest -x",
        "other",
        " other",
        " out",
        "-x",
        " ",
        " ",
        "\t",
        "测试",
        "a=b",
    ],
    *[
        ";",
        "&&",
        "||",
        "|",
        "|&",
        "&",
        "\n",
        "\r\n",
        "\\\n",
        "\\",
        "#",
        "!",
        ";;",
        "\u3000",
        "\xa0",
    ],
    *[">", ">>", "<", "<<", "<<<", ">|", "&>", "2>", "<>", ">&", " 2>&1", " >/dev/null", "1", "-"],
    *["$(", "`", "<(", ">(", "(", ")", "{", "}", "${", "$((", "$", "$'", "[", "]", "[[", "*", "~"],
    *[
        "'",
        '"',
        "'a b'",
        '"a b"',
        '"\\""',
        '"\\n"',
        "'\\'",
        "'\n'",
        "$(other)",
        "`other`",
        '"$(other)"',
    ],
]


def build_request(workspace, tool, **args):
    return AgentRequest(request_id="1", session_id="s", name=tool, args=args, cwd=str(workspace))


def is_approved(workspace, rule_texts, tool, **args):
    rules = [parse_rule(text) for text in rule_texts]
    request = build_request(workspace, tool, **args)
    return bool(find_covering_rules(rules, request, workspace, [workspace / "keys"]))


@pytest.mark.skipif(not shutil.which("bash"), reason="bash is not installed")
def test_approved_command_runs_only_the_approved_program_and_writes_nothing(tmp_path):
    workspace, trace_path = tmp_path / "workspace", tmp_path / "trace"
    workspace.mkdir()
    # With an empty PATH, bash calls this function for every program.
    prelude = f'PATH=; command_not_found_handle() {{ printf "%s\\0" "$1" >>{trace_path}; return $STATUS; }}'
    approved_commands = set()

    @settings(max_examples=1500, derandomize=True, deadline=None, database=None)
    @given(st.lists(st.sampled_from(FRAGMENTS), max_size=6))
    def collect_commands(fragments):
        if is_approved(
            workspace, ["bash(pytest *)"], "bash", command=f"pytest {''.join(fragments)}"
        ):
            approved_commands.add(f"pytest {''.join(fragments)}")

    collect_commands()
    assert len(approved_commands) > 100
    for command in approved_commands:
        trace_path.write_bytes(b"")
        for status in "01":
            subprocess.run(
                [shutil.which("bash"), "-c", f"{prelude}\n{command}\nwait"],
                cwd=workspace,
                env={"STATUS": status},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=20,
            )
        assert set(trace_path.read_text().split("\0")) <= {"pytest", ""}, command
        assert list(workspace.iterdir()) == [], command


@pytest.mark.parametrize(
    ("command", "is_expected"),
    [
        ("pytest", True),
        ("pytest -k 'a or b' tests/test_*.py::test_x[1] 2>&1", True),
        ('pytest -k "测试 and not slow" 2>/dev/null && git status', True),
        ("cd tests && pytest -x", True),
        ("pytest; git status --short", False),
        ("pytester", False),
        ("pytest | tee out", False),
        ("pytest > out", False),
        ("pytest >/dev/null out", False),
        ("pytest $(other)", False),
        ("pytest $HOME", False),
        ("pytest &", False),
        ("LD_PRELOAD=x pytest", False),
        ("cd .. && pytest", False),
        ("cd /tmp && pytest", False),
        ("pytest --junitxml=.git/config", False),
        ("pytest --junitxml=.g'i't/config", False),
        ("pytest .g*/hooks", False),
        ("pytest keys/token", False),
        ("pytest k?ys/token", False),
        ("pytest --config=keys/token", False),
        ("pytest && printf 'a[%s]' 1 && test -f a", True),
        ("printf -v 'a[$(other)]' 1", False),
        ("test ! -v 'a[$(other)]'", False),
        ("./运行.sh 测试", True),
        ("pytest 'unclosed", False),
        ("pytest " + "x " * 6000, False),
    ],
    ids=lambda value: str(value)[:40],
)
def test_command_rules(workspace, command, is_expected):
    (workspace / "keys").mkdir()
    prefix_rules = [f"bash({program} *)" for program in ("printf", "test", "./运行.sh")]
    rules = ["Bash(pytest:*)", "bash(git status)", *prefix_rules]
    assert is_approved(workspace, rules, "bash", command=command) is is_expected
    assert not is_approved(workspace, rules, "pwsh", command=command)


def test_no_rule_covers_the_sandbox_git_or_agent_configuration(workspace, tmp_path):
    (workspace / ".git").mkdir()
    (workspace / "notes.md").touch()
    (workspace / "AGENTS.md").symlink_to("notes.md")
    (workspace / "link").symlink_to(".git")
    (workspace / "outside").symlink_to(tmp_path)
    for path in ("cart.py", "新/文件.py", ".gitignore", ".github/ci.yml", str(workspace / "a")):
        assert is_approved(workspace, ["write"], "write", file_path=path), path
    for path in (
        *(".git/config", "sub/.GIT./hooks/x", "sub\\.git\\x", "link/config", "GIT~1/config"),
        *("agents.md", "sub/CLAUDE.local.md", "notes.md", ".agents/skills/a/SKILL.md"),
        *("outside/x", "../x", "~/x", str(tmp_path / "x"), "keys/token"),
    ):
        assert not is_approved(workspace, ["write"], "write", file_path=path), path
    assert is_approved(workspace, ["bash"], "bash", command="echo $(date) > out")
    assert not is_approved(workspace, ["bash"], "bash", command="echo x >.git/config")
    assert not is_approved(workspace, ["bash"], "bash", command="ls", workdir="link")
    assert not is_approved(workspace, ["bash"], "bash", command="ls", sandbox_permissions="x")


@pytest.mark.parametrize(
    ("command", "expected_patterns"),
    [
        ("pytest -x tests | tail -5", ["pytest *", "tail *"]),
        ("uv run pytest -x", ["uv run pytest *"]),
        ("python3 -m pytest -x", ["python3 -m pytest *"]),
        ("git diff --stat", ["git diff *"]),
        ("git -c a=b diff", ["git -c a=b diff"]),
        ("python -c 'print(1)'", ["python -c 'print(1)'"]),
        ("sudo ls", ["sudo ls"]),
        ("rm out.txt", ["rm out.txt"]),
        ("./运行.sh -x", ["./运行.sh *"]),
        ("stdbuf -oL pytest", ["stdbuf -oL pytest"]),
        ("read name", []),
        ("pytest > out", []),
    ],
)
def test_suggested_rules_are_narrow_and_cover_their_command(workspace, command, expected_patterns):
    rules = suggest_rules(build_request(workspace, "bash", command=command), workspace, [])
    assert [rule.pattern for rule in rules] == expected_patterns
    assert is_approved(workspace, map(str, rules), "bash", command=command) is bool(rules)


@pytest.mark.parametrize("text", ["", "bash(", "bash(a | b)", "bash(*)", "pwsh(ls *)", "a b"])
def test_invalid_rule_is_named_in_the_error(text):
    with pytest.raises(DeskError, match="is not a rule"):
        parse_rule(text)


def test_long_chain_is_parsed_without_recursion():
    assert parse_script("a&&" * 3000 + "a") == [("a",)] * 3001
