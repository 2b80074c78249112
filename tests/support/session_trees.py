"""Writes logs of forks and subagents, and reads the rows of a rendered session list."""

import html
import re

_ROW_PATTERN = re.compile(
    r'<h2>(?P<heading>.*?)</h2>|<div class="session-row depth-(?P<depth>\d)">(?P<row>.*?)</div>',
    re.DOTALL,
)


def create_subagent(create_log, parent, session_id=None, label=None, **header):
    log = create_log(session_id, parentSession=parent.id, origin="subagent", **header)
    if label:
        log.write_event("subagent/descriptor", {"mode": "continuable", "label": label})
    return log.add_turn(f"{label} with care", "Done.")


def extract_text(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def extract_rows(response):
    """Return a line for each heading and row. A row is its indented id, and its toggle's label."""
    lines = []
    for match in _ROW_PATTERN.finditer(response.text.partition("<dialog")[0]):
        if match["heading"]:
            lines.append("# " + extract_text(re.sub(r"<span.*", "", match["heading"], flags=re.S)))
        else:
            session_id = re.search(r'data-session="(.*?)"', match["row"])[1]
            toggle_label = extract_text(match["row"].partition("</a>")[2])
            lines.append(f"{'  ' * int(match['depth'])}{session_id} {toggle_label}".rstrip())
    return lines
