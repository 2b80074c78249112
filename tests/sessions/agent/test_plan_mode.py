import json
import re
import shlex
import subprocess

import pytest
from django.urls import reverse
from hypothesis import given, settings
from hypothesis import strategies as st

from sessions.agent import plan_policy
from sessions.agent.agent_requests import AgentRequest
from sessions.agent.read_only_commands import is_read_only_bash, is_read_only_powershell
from sessions.agent.run_manager import run_manager
from sessions.catalog.logs import open_log
from sessions.models import ApprovalRule, Session
from tests.support import dsh_runtime
from tests.support.agent import attach_terminal, build_bash, build_call, build_reply, list_results

READ_ONLY_BASH = r"""
ls -la src/*.py
cd src && rg -n 'def (a|b)$' --pretty -g '*.py' . 2>/dev/null | sort -rn | uniq -c | head -5
git -C src --no-pager log --oneline -5 -- '*.py'; git status --short; git branch -av
git diff --text HEAD~1; git stash list; git config --get user.name
find . -name '*.py' -o -type d
sed -n '1,20p;$p' 文档.md
python3 --version
find . \( -name '*.py' -o -executable \) ! -path './.git/*' -print0 | xargs -0 wc -l
rg -n parse --glob=*.py; command -v rg; date
sed -n '/def a(/,/^class \w/p' a.py
git log -SOrder; git branch -a --contains HEAD; git branch --list 'fix/*'; git tag --sort=-creatordate
git remote get-url origin; git config user.name; git reflog -10; git stash show -p
"""
MUTATING_BASH = """
rm a
pytest
./ls
ls > a
ls; touch a
cat $(touch a)
cat <(touch a)
ls | tee a
ls | xargs rm
A=1 ls
ls &
sed -i s/a/b/ a
sed -n 1p a -i
sed -n '1w b' a
sed -n 1p *
sort -no a b
sort --out=a b
sort *
uniq a b
find . -delete
find . -execdir rm '{}' +
find . -fprintf a b
rg --pre=./run a
tree -o a
file -C
git commit -m a
git -c core.pager=./run log
git -C
git diff --output=a
git diff --outp a
git grep -nO./run a
git branch new
git branch -D old
git tag v1
git stash
git reflog expire --all
git config user.name a
python3 -c pass
! rm a
find . ! -name a -delete
ls | xargs -n1 sort
ls | xargs -I cat rm cat
command rm a
date -s tomorrow
sed -n '/a/w b/p' a
git diff --output=*
git branch !
git branch --sort=refname new
git branch --list -D old
git tag --sort=refname v1
git config edit
"""
READ_ONLY_POWERSHELL = r"""
Get-ChildItem -Recurse C:\src -Filter *.py | Select-Object -First 5 Name, Length
get-content 'my 文档.md' -TotalCount 20; git log --format="%h %s" 2>&1
Select-String -Pattern 'a|b; Remove-Item c$' -Path src\*.py
Get-ChildItem -Recurse 2>$null | Where-Object Extension -eq .py | ft
"""
MUTATING_POWERSHELL = r"""
Remove-Item a
Get-Content a > b
Get-Content a | Set-Content b
Get-Content (Remove-Item a)
Get-Content "$(Remove-Item a)"
ls | Sort-Object { Remove-Item $_ }
ls & Remove-Item a
echo 'a’; Remove-Item b; echo ‘c'
git log 'a" "--output=b'
git log 'a'--output=b
git log a,--output=b
git diff --output="a"
git checkout .
sort a /o b
ls 2>$null.txt
ls 2>$null; Remove-Item a
"""


@pytest.mark.parametrize(
    ("is_read_only", "read_only_scripts", "mutating_scripts"),
    [
        (is_read_only_bash, READ_ONLY_BASH, MUTATING_BASH),
        (is_read_only_powershell, READ_ONLY_POWERSHELL, MUTATING_POWERSHELL),
    ],
    ids=["bash", "powershell"],
)
def test_only_read_only_scripts_are_accepted(is_read_only, read_only_scripts, mutating_scripts):
    assert [s for s in read_only_scripts.strip().splitlines() if not is_read_only(s)] == []
    assert [s for s in mutating_scripts.strip().splitlines() if is_read_only(s)] == []
    assert not is_read_only("") and not is_read_only("ls\nrm a")


def test_accepted_bash_script_changes_no_file(tmp_path):
    """The directory has files whose names are options, which a glob can select."""
    for name in ("a", "b", "-i", "-ob", "-delete"):
        (tmp_path / name).write_text(f"z\n{name}\n")
    programs = ["sort", "uniq", "find .", "sed -n 1p", "sed -n", "cat", "echo", "git diff", "tee"]
    words = shlex.split(
        "a b c * ./* -* ?i -o -no --o=c --output -i -delete -fls -- - > >> 2>&1 -c 1p wc --no-index"
    )
    command = st.builds(
        lambda program, arguments: " ".join([program, *arguments]),
        st.sampled_from(programs),
        st.lists(st.sampled_from(words), max_size=3),
    )

    def read_files():
        return {path.name: path.read_text() for path in tmp_path.iterdir()}

    expected_files = read_files()

    @settings(max_examples=150, derandomize=True, database=None, deadline=None)
    @given(st.lists(command, min_size=1, max_size=2).map(" | ".join))
    def check_script(script):
        if is_read_only_bash(script):
            subprocess.run(["bash", "-c", script], cwd=tmp_path, input=b"x", capture_output=True)
            assert read_files() == expected_files

    check_script()


@pytest.mark.parametrize(
    ("tool", "args", "is_refused"),
    [
        ("str_replace_editor", {"command": "view"}, False),
        ("str_replace_editor", {"command": "create"}, True),
        ("pwsh", {"command": "Get-Location"}, False),
        ("pwsh", {"command": "New-Item a"}, True),
        ("bash", {"command": "ls", "sandbox_permissions": "danger-full-access"}, True),
        ("bash", "ls", True),
        ("mcp__tracker__create_issue", {}, True),
        ("run_code", {"code": ""}, True),
        ("web_fetch", {}, False),
    ],
)
def test_tools_are_refused_unless_known_to_be_read_only(tool, args, is_refused):
    request = AgentRequest(request_id="1", session_id="s", name=tool, args=args, is_plan_mode=True)
    assert bool(plan_policy.get_denial_reason(request)) == is_refused
    assert not plan_policy.get_denial_reason(request.model_copy(update={"is_plan_mode": False}))


def test_gate_overrides_rules_and_trusted_tools_in_subagents_and_forks(
    cli, create_log, mock_model, home, workspace, monkeypatch
):
    log = create_log().add_turn("U1", "A1")
    cli("show", log.id)
    session = Session.objects.get(dsh_id=log.id)
    Session.objects.update(permission="no-sandbox")
    run_manager.get_state(session).trusted_tools.update({"write", "bash"})
    ApprovalRule.objects.create(user=cli.user, workspace=str(workspace.resolve()), text="write")
    (workspace / "a.txt").write_text("readable")
    write_call = build_call("write", file_path="new.txt", content="x")
    subagent_results = []

    def reply_as_subagent(request):
        if "Subagent task" not in json.dumps(request["body"]["messages"][0]):
            return None
        subagent_results[:] = list_results(request["body"])
        return {"text": "Refused"} if subagent_results else build_reply(write_call)

    mock_model.responder = reply_as_subagent
    subagent_call = build_call("subagent", description="Helper", prompt="Subagent task")
    calls = write_call, build_bash("touch new.txt"), build_bash("cat a.txt"), subagent_call
    mock_model.enqueue_replies(build_reply(*calls), "Planned")
    cli("send", log.id, "/plan Outline it", "--allow", "bash")
    body = next(r["body"] for r in mock_model.get_requests("chat") if list_results(r["body"])[3:])
    write_result, touch_result, cat_result, _ = list_results(body)
    assert "Outline it" in dsh_runtime.extract_request_texts(body)
    assert "exit_plan_mode" in write_result and "read-only commands" in touch_result
    assert "readable" in cat_result
    assert "plan mode is on" in subagent_results[0] and "exit_plan_mode" not in subagent_results[0]

    fork_id = cli("fork", log.id)
    run_manager.close_runtimes()
    mock_model.enqueue_replies(build_reply(write_call), "Refused")
    cli("send", fork_id, "Write it", "--allow", "write")
    assert not (workspace / "new.txt").exists()
    assert "You are in plan mode" in json.dumps(dsh_runtime.capture_next_request(home, fork_id))

    assert cli("send", fork_id, "/plan off") == "Plan mode is off."
    mock_model.enqueue_replies(build_reply(write_call), "Written")
    cli("send", fork_id, "Write it", "--allow", "write")
    assert (workspace / "new.txt").exists()

    assert attach_terminal(monkeypatch, "approve")
    mock_model.enqueue_replies(build_reply(build_call("exit_plan_mode", plan="# Steps")), "Go")
    cli("send", log.id, "Present it")
    assert "# Steps" in cli.stderr
    assert not open_log(Session.objects.get(dsh_id=log.id)).outline.settings.is_plan_mode


def test_send_runs_a_goal_in_a_preset_until_it_is_complete(
    cli, owner_client, create_log, mock_model
):
    log = create_log(agentPreset="standard").add_turn("U1", "A1")
    assert cli("send", log.id, "/plan") == "Plan mode is on."

    def complete_goal(request):
        results = list_results(request["body"])
        if len(results) != 2:
            return None
        goal_id = re.search(r"goal-[\w-]+", results[1])[0]
        call = build_call("update_goal", goal_id=goal_id, revision=1, action="complete")
        return build_reply(call)

    mock_model.responder = complete_goal
    write_reply = build_reply(build_call("write", file_path="new.txt", content="x"))
    mock_model.enqueue_replies(write_reply, "Round one", build_reply(build_call("get_goal")), "End")
    assert "End" in cli("send", log.id, "/goal Ship it", "--allow", "write")
    assert "plan mode is on" in list_results(mock_model.get_requests("chat")[-1]["body"])[0]
    assert cli("send", log.id, "/goal") == "Goal · Complete · Round 2 of 256\nShip it"
    for url in (log.url, f"/s/{cli('fork', log.id)}/"):
        page = owner_client.get(url).text
        assert 'data-goal-state="complete"' in page and "Round 2 of 256" in page
        assert "goal_round" not in page and "goal_complete" not in page
    page = owner_client.get(f"/s/{cli('fork', log.id, '--before-turn', 3)}/").text
    assert 'data-goal-state="interrupted"' in page and "Round 1 of 256" in page


def test_settings_reject_a_rule_for_an_unknown_tool(owner_client, workspace):
    def add_rule(text):
        fields = {"workspace": workspace, "rule": text}
        return owner_client.post(reverse("approval-rules"), fields).text

    page = add_rule("wirte")
    assert "There is no tool named “wirte”" in page and 'value="wirte"' in page
    add_rule("Write"), add_rule("pwsh")
    assert sorted(ApprovalRule.objects.values_list("text", flat=True)) == ["pwsh", "write"]


def test_send_without_a_terminal_prints_the_plan_and_stays_in_plan_mode(
    cli, create_log, mock_model
):
    log = create_log().add_turn("U1", "A1")
    mock_model.enqueue_replies(build_reply(build_call("exit_plan_mode", plan="# 步骤")), "Shown")
    assert "# 步骤" in cli("send", log.id, "/plan Outline it")
    assert open_log(Session.objects.get(dsh_id=log.id)).outline.settings.is_plan_mode
