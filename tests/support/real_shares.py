"""Generates a coding session whose context has the composition measured on real sessions."""

import random

from sessions.log import layout
from sessions.log.measure import estimate_tokens
from tests.support import dsh_runtime
from tests.support.logs import LogFile, build_step

# Of the whole request. The remainder is the tool definitions, the system prompt and the prompts.
REAL_SHARES = {"tool_result": 0.59, "reasoning": 0.18, "tool_call": 0.11, "assistant": 0.09}
TOKENS_PER_STEP = 1400
FINAL_ANSWER_SHARE = 0.7  # of the replies; the remainder accompanies tool calls
TOOL_WEIGHTS = {"read": 36, "bash": 30, "grep": 10, "edit": 17, "write": 7}
WORDS = (  # noqa: SIM905
    "order total stock price cart refund invoice customer reserve lock queue retry cache index "
    "return if for in not None self value count update validate discount shipping payment"
).split()
PATHS = [f"src/{package}/{name}.py" for package in ("api", "core", "jobs") for name in WORDS[:14]]


def add_real_share_turns(log, token_count=250_000, turn_count=8, seed=0):
    """Append turns of about `token_count` tokens to `log`. Return the prompts and final answers."""
    rng = random.Random(seed)
    step_count = max(1, token_count // TOKENS_PER_STEP // turn_count)
    prompts, answers = [], []
    for turn in range(1, turn_count + 1):
        budgets = {kind: token_count * share / turn_count for kind, share in REAL_SHARES.items()}
        calls = _generate_calls(rng, step_count + step_count // 4, budgets)
        thinking_sizes = _split_tokens(rng, budgets["reasoning"], [1] * (step_count + 1))
        comment_sizes = _split_tokens(
            rng, budgets["assistant"] * (1 - FINAL_ANSWER_SHARE), [1] * step_count
        )
        steps = [
            build_step(
                _generate_text(rng, comment_sizes[index]),
                _generate_text(rng, thinking_sizes[index]),
                calls[index::step_count],
            )
            for index in range(step_count)
        ]
        prompts.append(f"Task {turn}: 修复 {_generate_text(rng, 50)}")
        answer_size = budgets["assistant"] * FINAL_ANSWER_SHARE
        answers.append(f"Answer {turn}: {_generate_text(rng, answer_size)}")
        final_step = build_step(answers[-1], _generate_text(rng, thinking_sizes[-1]))
        log.add_turn(prompts[-1], *steps, final_step)
    return prompts, answers


def record_first_turn(home, workspace):
    """Return a log that stock DSH started, so that it has the real system prompt and tools."""
    session_id = dsh_runtime.record_session(
        home, workspace, ("Hello", {"text": "Hello", "reasoning": "A greeting."})
    )
    return LogFile.open_existing(layout.find_log(home, session_id))


def _generate_calls(rng, call_count, budgets):
    names = ["read", "write"]
    names += rng.choices(list(TOOL_WEIGHTS), list(TOOL_WEIGHTS.values()), k=max(0, call_count - 2))
    rng.shuffle(names)
    result_weights = [{"read": 3, "bash": 1.5, "grep": 1}.get(name, 0) for name in names]
    argument_weights = [{"write": 4, "edit": 1}.get(name, 0) for name in names]
    # A call and its result each take about 20 tokens apart from their generated text.
    result_sizes = _split_tokens(rng, budgets["tool_result"] - 20 * len(names), result_weights)
    argument_sizes = _split_tokens(rng, budgets["tool_call"] - 20 * len(names), argument_weights)
    return [
        _generate_call(rng, name, argument_size + result_size)
        for name, argument_size, result_size in zip(
            names, argument_sizes, result_sizes, strict=True
        )
    ]


def _generate_call(rng, name, token_count):
    path = rng.choice(PATHS)
    match name:
        case "read":
            # Seeded by the path, so that two reads of one file agree on their common lines.
            lines = _generate_text(random.Random(path), token_count * 0.92).splitlines()
            return name, {"file_path": path}, build_listing(path, lines)
        case "edit":
            old_text, new_text = (_generate_text(rng, token_count / 2) for _ in range(2))
            arguments = {"file_path": path, "old_string": old_text, "new_string": new_text}
            return name, arguments, f"The file {path} has been updated successfully."
        case "write":
            arguments = {"file_path": path, "content": _generate_text(rng, token_count)}
            return name, arguments, f"<path>{path}</path>\n<content>\nCreated file\n</content>"
        case "grep":
            return name, {"pattern": rng.choice(WORDS)}, _generate_text(rng, token_count)
    status = "\n[exit code: 1]" if rng.random() < 0.2 else ""
    arguments = {"command": f"pytest -q tests/test_{rng.choice(WORDS)}.py", "description": "Test"}
    return name, arguments, _generate_text(rng, token_count) + status


def build_listing(path, lines, first_line=1):
    """Return the result of a `read` of `lines`, in DSH's format."""
    body = "\n".join(f"{number}: {line}" for number, line in enumerate(lines, first_line))
    footer = f"(End of file - total {first_line + len(lines) - 1} lines)"
    return f"<path>{path}</path>\n<type>file</type>\n<content>\n{body}\n\n{footer}\n</content>"


def _split_tokens(rng, token_count, weights):
    """Split `token_count` by `weights`, each scaled by a heavy-tailed random factor."""
    weights = [weight * rng.lognormvariate(0, 0.8) for weight in weights]
    return [token_count * weight / sum(weights) for weight in weights]


def _generate_text(rng, token_count):
    lines = []
    remaining_count = token_count - estimate_tokens("")
    while remaining_count > 6 or not lines:
        lines.append(" ".join(rng.choices(WORDS, k=7)))
        remaining_count -= (len(lines[-1]) + 1) * 0.27
    return "\n".join(lines)
