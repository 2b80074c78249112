"""A session with repeated reads, an edited file, commands and a cache miss."""

from tests.support.logs import build_step


def build_source(name, line_count=120):
    return [f"{name}_value_{number} = compute({number})" for number in range(1, line_count + 1)]


def build_read_call(path, lines, first=1, last=None):
    last = last or len(lines)
    body = "\n".join(f"{n}: {lines[n - 1]}" for n in range(first, last + 1))
    footer = (
        f"End of file - total {last} lines"
        if last == len(lines)
        else f"Showing lines {first}-{last} of {len(lines)}. Use offset={last + 1} to continue."
    )
    result = f"<path>{path}</path>\n<type>file</type>\n<content>\n{body}\n\n({footer})\n</content>"
    return "read", {"file_path": path}, result


def build_usage(uncached_tokens, cached_tokens):
    return {"inputTokens": uncached_tokens, "cacheReadTokens": cached_tokens, "outputTokens": 50}


def add_sample_turns(log):
    """Append 3 turns with 6 requests. core.py is stale and util.py is duplicated."""
    core, util = build_source("core"), build_source("util")
    edit_arguments = {"file_path": "src/core.py", "old_string": "core_value_1 ", "new_string": "x "}
    calls_by_prompt = {
        "Why does the total differ?": [
            build_read_call("src/core.py", core),
            build_read_call("util.py", util, 1, 60),
            ("bash", {"command": "uv run pytest -q"}, "FAILED test_total\n" * 90),
        ],
        "Fix it": [
            build_read_call("util.py", util, 1, 60),
            ("edit", edit_arguments, "The file has been updated."),
            ("bash", {"command": "cd src && pytest tests"}, "PASSED test_total\n" * 60),
        ],
        "显示差异": [("bash", {"command": "git diff"}, "+x = compute(1)\n" * 50)],
    }
    usages = [build_usage(300, 2400), build_usage(300, 3500), build_usage(4200, 0)]
    for turn, (prompt, calls) in enumerate(calls_by_prompt.items(), 1):
        step = build_step(reasoning=f"Thinking {turn}", calls=calls)
        log.add_turn(prompt, step, f"Answer {turn}", usage=usages[turn - 1])
    return log
