"""A session whose rows display other text than its log holds, with queries for that text."""

from tests.support.logs import build_step, build_text_blocks

# Each query has one hit, in which only this text is highlighted.
EXPECTED_MATCHES = {
    "MAX_RETRIES": "MAX_RETRIES",
    "FAILED_CASE": "FAILED_CASE",
    "order_total": "order_total",
    '"take the lock"': "take the lock",
    "cafe": "café",
    "strasse": "Straße",
    "naive": "naïve",
    "unbreakable": "unbreakable",
    "排期问题": "排期问题",
    "LedgerName": "LedgerName",
    "NESTED_LIMIT": "NESTED_LIMIT",
    "clipped_output": "clipped_output",
    "clipped_reply": "clipped_reply",
    "clipped_prompt": "clipped_prompt",
    "far_right": "far_right",
    "last_cell": "last_cell",
    "new_value": "new_value",
    "read_me": "read_me",
    '"42"': "42",
    "ubuntu": "Ubuntu",
    "overloaded": "overloaded",
    "invoice.pdf": "invoice.pdf",
    "tool:bash in:result final_line": "final_line",
}
READ_RESULT = (
    "<path>src/cart.py</path>\n<type>file</type>\n<content>\n1: import sys\n2: def read_me():\n\n"
    "(End of file - total 2 lines)\n</content>"
)


def add_sample_turns(log):
    filler = "filler row\n" * 3000
    log.add_turn(
        "Why is the sum wrong? See @⟦代码引用#qabcdefgh⟧cart.py:7-9 too",
        build_step(
            reasoning="The order total is a total.\n\n" * 60 + "So `order_total` is stale.",
            calls=[
                (
                    "write",
                    {"file_path": "src/settings.py", "content": "import os\nMAX_RETRIES = 5"},
                    "Created",
                ),
                ("bash", {"command": "pytest"}, "1 \x1b[31mFAILED\x1b[0m_CASE in checkout"),
                ("read", {"file_path": "src/cart.py"}, READ_RESULT),
                (
                    "edit",
                    {
                        "file_path": "a.py",
                        "old_string": "x\nold_value",
                        "new_string": "x\nnew_value",
                    },
                    "Updated",
                ),
                ("todo_write", {"todos": [{"content": "Ship it", "status": "pending"}]}, "Saved"),
                ("batch", {"steps": [{"code": "import re\nNESTED_LIMIT = 1"}]}, "Done"),
                ("pwsh", {"command": "wsl -l"}, "\0".join("Ubuntu")),
                ("bash", {"command": "cat big.log"}, f"{filler}clipped_output\n{filler}"),
            ],
        ),
        "The lock is the one to take. Then take the **lock** at the caf&eacute; in the Straße, "
        "un**break**able, 排**期**问题, see [the guide](https://hiddenhost.example/) and $\\frac{42}{3}$.",
    )
    log.add_turn(f"{filler}clipped_prompt", f"{filler}\nclipped_reply naïve")
    attachment = {"attachmentId": f"sha256:{'0' * 64}", "name": "invoice.pdf"}
    log.add_turn(
        [*build_text_blocks("Attached"), {"type": "file", "attachment": attachment}],
        f"```python\nvalues = [{'1, ' * 200}far_right, getLedgerName()]\n```\n\n"
        f"|{'heading|' * 30}\n|{'-|' * 30}\n|{'cell|' * 29}last_cell|",
        ending={"kind": "error", "error": {"message": "The server is overloaded", "code": "X"}},
    )
    output = "final_line\n" + "more output\n" * 200
    return log.add_turn(
        "Again", build_step(calls=[("bash", {"command": "echo final_line"}, output)]), "Finished"
    )
