"""Compares random rewinds with an independent model. Set REWIND_SEQUENCES=300 for the full trial."""

import os
import random
import shlex
from collections import Counter
from dataclasses import dataclass, field

import pytest

from tests.support.agent import build_edit, build_read
from tests.support.rewinds import AgentSession, build_write, read_workspace

SEQUENCE_COUNT = int(os.environ.get("REWIND_SEQUENCES", "4"))
SEQUENCES_PER_TEST, OPERATION_COUNT = 20, 10
BOM = b"\xef\xbb\xbf"
IGNORED_PATH = "build/settings.ini"
INITIAL_FILES = {
    "crlf.txt": b"first\r\nMARK\r\nlast\r\n",
    "bom.cs": BOM + b"using A;\r\nMARK\n",
    "image.bin": bytes(range(256)),
    "文档/说明 书.md": "# 标题\nMARK".encode(),
    "vendor/lib/main.c": b"MARK\n",
    "vendor/lib/.git/HEAD": b"ref: refs/heads/main\n",
    ".git/HEAD": b"ref: refs/heads/main\n",
    ".gitignore": b"build/\n",
    IGNORED_PATH: b"MARK\n",
}
PATHS = [
    "crlf.txt",
    "bom.cs",
    "image.bin",
    "文档/说明 书.md",
    "vendor/lib/main.c",
    "new/deep/新.txt",
]


def read_contents(workspace):
    return {
        path: (content, mode == "link")
        for path, (content, mode) in read_workspace(workspace).items()
    }


@dataclass(eq=False)
class RewindModel:
    turns: set  # the deleted turns
    files: dict  # path -> [before, after, turns, is_undone] of its latest rewind, undo or redo


@dataclass
class SessionModel:
    agent: AgentSession
    changes: dict = field(default_factory=dict)  # turn -> {path: (before, after)}
    active: list = field(default_factory=list)
    undone: list = field(default_factory=list)

    def get_deleted_turns(self):
        return {turn for rewind in self.active for turn in rewind.turns}

    def get_reverted_changes(self):
        return {
            (turn, path)
            for rewind in self.active + self.undone
            for path, (_, _, turns, is_undone) in rewind.files.items()
            for turn in turns
            if not is_undone
        }


class Sequence:
    def __init__(self, seed, workspace, agents, counts):
        self.random, self.workspace, self.counts = random.Random(seed), workspace, counts
        self.sessions = [SessionModel(agent) for agent in agents]
        self.files = read_contents(workspace)

    def generate_content(self):
        line = f"内容 {self.random.random()}".encode()
        return (
            self.random.choice([b"%b\nMARK\n", b"%b\r\nMARK\r\n", BOM + b"%b", b"\0\xff%b"]) % line
        )

    def edit_as_user(self):
        path = self.workspace / self.random.choice([*PATHS, IGNORED_PATH, "notes.txt"])
        path.unlink(missing_ok=True)
        if self.random.random() < 0.8:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.generate_content())
        self.files = read_contents(self.workspace)
        self.counts["user edit"] += 1

    def build_tool_calls(self):
        path = self.random.choice([*PATHS, IGNORED_PATH])
        content, is_link = self.files.get(path, (b"", False))
        if is_link or b"\0" in content:
            return self.build_shell_calls()
        self.counts["tool edit"] += 1
        text = f"工具 {self.random.random()}\nMARK"
        call = build_edit(path, "MARK", text) if b"MARK" in content else build_write(path, text)
        return [build_read(path), call] if path in self.files else [call]

    def build_shell_calls(self):
        commands = []
        for _ in range(self.random.randint(1, 3)):
            path, other_path = map(shlex.quote, self.random.sample(PATHS, 2))
            escaped_content = "".join(f"\\x{byte:02x}" for byte in self.generate_content())
            write_command = f"rm -f {path}; printf '{escaped_content}' > {path}"
            commands.append(
                self.random.choice(
                    [
                        *[write_command] * 3,
                        f"rm -f {path}",
                        f"mv {other_path} {path}",
                        f"ln -sfn missing-{self.random.random()} {path}",
                    ]
                )
            )
        self.counts["shell edit"] += 1
        return ["; ".join(["mkdir -p new/deep 文档", *commands])]

    def run_turn(self, session):
        turn, before = len(session.changes) + 2, self.files
        calls = self.random.choice([self.build_tool_calls, self.build_shell_calls])()
        session.agent.run_turn(f"Prompt {turn}.", *calls)
        after = self.files = read_contents(self.workspace)
        session.changes[turn] = {
            path: (before.get(path), after.get(path))
            for path in before.keys() | after.keys()
            if before.get(path) != after.get(path)
        }

    def run_command(self, command, arguments, chains):
        """Return the new version of each restored path, or None if the command must fail.

        `chains` has the (before, after) pairs to take back for each path, oldest first.
        """
        targets = {path: chain[0][0] for path, chain in chains.items()}
        conflicts = {
            path
            for path, chain in chains.items()
            if self.files.get(path) != targets[path]
            and [after for _, after in chain]
            != [*(before for before, _ in chain[1:]), self.files.get(path)]
        }
        resolution = self.random.choice([None, "keep", "overwrite"])
        if conflicts:
            self.counts[f"conflict: {resolution}"] += 1
        if conflicts and not resolution:
            with pytest.raises(SystemExit) as error:
                command(*arguments)
            assert {path for path in chains if path in str(error.value)} == conflicts
            return None
        if resolution == "keep":
            targets = {path: targets[path] for path in targets.keys() - conflicts}
        command(*arguments, *(["--conflicts", resolution] if resolution else []))
        return targets

    def set_files(self, targets):
        self.files = {path: file for path, file in (self.files | targets).items() if file}

    def rewind_session(self, session):
        first_turn = self.random.choice(list(session.changes))
        scope = self.random.choice([None, None, "files", "conversation"])
        turns = [turn for turn in session.changes if turn >= first_turn]
        reverted_changes, chains, turns_by_path = session.get_reverted_changes(), {}, {}
        for turn in turns if scope != "conversation" else ():
            for path, change in session.changes[turn].items():
                if (turn, path) not in reverted_changes:
                    chains.setdefault(path, []).append(change)
                    turns_by_path.setdefault(path, []).append(turn)
        deleted_turns = set() if scope == "files" else set(turns) - session.get_deleted_turns()
        arguments = [first_turn, *(["--only", scope] if scope else [])]
        try:
            targets = self.run_command(session.agent.rewind_turns, arguments, chains)
        except SystemExit as error:
            assert "nothing to rewind" in str(error)
            assert not deleted_turns
            assert all(
                self.files.get(path) != chain[-1][1] or len(chain) > 1
                for path, chain in chains.items()
            )
            return
        if targets is not None:
            files = {
                path: [self.files.get(path), target, turns_by_path[path], False]
                for path, target in targets.items()
            }
            session.active.append(RewindModel(deleted_turns, files))
            self.set_files(targets)
            self.counts["rewind"] += 1

    def reverse_rewind(self, session, is_redo):
        source, destination = session.active, session.undone
        if is_redo:
            source, destination = destination, source
        files = {path: file for path, file in source[-1].files.items() if file[3] == is_redo}
        chains = {path: [tuple(file[:2])] for path, file in files.items() if file[0] != file[1]}
        targets = self.run_command(session.agent.undo_edit, ["--redo"] * is_redo, chains)
        if targets is not None:
            for path in targets.keys() | (files.keys() - chains.keys()):
                current = self.files.get(path)
                files[path][:] = [current, targets.get(path, current), files[path][2], not is_redo]
            destination.append(source.pop())
            self.set_files(targets)
            self.counts["redo" if is_redo else "undo"] += 1

    def run_operation(self):
        session = self.random.choice([self.sessions[0], *self.sessions, self.sessions[0]])
        operations = [lambda: self.run_turn(session)] * 3 + [self.edit_as_user] * 2
        operations += [lambda: self.rewind_session(session)] * 3 * bool(session.changes)
        operations += [lambda: self.reverse_rewind(session, False)] * 3 * bool(session.active)
        operations += [lambda: self.reverse_rewind(session, True)] * 2 * bool(session.undone)
        self.random.choice(operations)()
        assert read_contents(self.workspace) == self.files
        labels = [
            item.label for item in session.agent.outline.iter_context() if item.kind == "user"
        ]
        retained_turns = sorted(session.changes.keys() - session.get_deleted_turns())
        assert labels == ["Start", *(f"Prompt {turn}." for turn in retained_turns)]


@pytest.mark.parametrize("first_seed", range(0, SEQUENCE_COUNT, SEQUENCES_PER_TEST))
def test_workspace_matches_model(cli, mock_model, create_log, tmp_path, first_seed):
    counts = Counter()
    for seed in range(first_seed, min(first_seed + SEQUENCES_PER_TEST, SEQUENCE_COUNT)):
        workspace = tmp_path / f"workspace-{seed}"
        for path, content in INITIAL_FILES.items():
            (workspace / path).parent.mkdir(parents=True, exist_ok=True)
            (workspace / path).write_bytes(content)
        logs = [create_log(cwd=workspace).add_turn("Start", "Ready") for _ in range(2)]
        sequence = Sequence(
            seed, workspace, [AgentSession(cli, mock_model, log) for log in logs], counts
        )
        print(f"seed {seed}")
        sequence.run_turn(sequence.sessions[0])
        for _ in range(OPERATION_COUNT - 1):
            sequence.run_operation()
    print(dict(counts))
    assert counts["rewind"]
