"""Tool calls with the results that DSH logs for them."""

import json

from tests.support.logs import build_step

QUESTION = {
    "id": "rate",
    "question": "Which rate applies?",
    "options": [{"label": "9%", "description": "Reduced"}, {"label": "21%"}],
}


def build_read_call(path, lines=("pass",), first_line=1):
    listing = "".join(f"{number}: {line}\n" for number, line in enumerate(lines, first_line))
    footer = f"(End of file - total {first_line + len(lines) - 1} lines)"
    result = f"<path>{path}</path>\n<type>file</type>\n<content>\n{listing}\n{footer}\n</content>"
    return "read", {"file_path": path}, result


def build_edit_call(path, old_text, new_text, **options):
    arguments = {"file_path": path, "old_string": old_text, "new_string": new_text, **options}
    return "edit", arguments, f"The file {path} has been updated successfully."


def add_story_turn(log, workspace):
    """Add a turn that has one group of 5 reads and 1 search, and one call of each common tool."""
    code = [f"rate_{number} = {number}  # percent" for number in range(40, 400)]
    todos = [
        {"content": "Read the cart", "status": "completed"},
        {"content": "Fix the rate", "status": "in_progress"},
    ]
    reads = [build_read_call(f"src/module_{n}.py", [f"needle_{n} = {n}"]) for n in range(4)]
    answer = {"answers": [{"id": "rate", "selected": ["21%"], "custom": "含税"}]}
    instructions = "<system-reminder>\nUse them.\n\nInstructions from: AGENTS.md\n\nUse tabs."
    return log.add_turn(
        "Fix the tax rate.",
        build_step(reasoning="Start with the cart.", calls=reads[:2]),
        build_step(reasoning="Now the rest.", calls=reads[2:]),
        build_step(calls=[("grep", {"path": "/srv", "pattern": "TAX_RATE"}, "Found 3 matches")]),
        build_step(calls=[build_read_call(f"{workspace}/src/cart.py", code, 40)]),
        build_step("The rate is wrong.", calls=[("todo_write", {"todos": todos}, "Updated.")]),
        build_step(
            calls=[
                (
                    "ask_user_question",
                    {"questions": [QUESTION]},
                    json.dumps(answer, ensure_ascii=False),
                )
            ]
        ),
        build_step(calls=[build_edit_call("src/cart.py", code[2], "if is_food:\n    rate = 21")]),
        build_step(
            calls=[
                (
                    "bash",
                    {"description": "Test", "command": "pytest -q"},
                    "1 failed\n[exit code: 1]",
                )
            ]
        ),
        "The rate is now **21%**.",
        context=[(instructions, {"kind": "agent-instructions"})],
    )
