"""The session list of a user who can see only part of a tree."""

from tests.support.session_trees import create_subagent, extract_rows


def test_list_counts_and_reveals_only_visible_sessions(team, create_log):
    """I1: neither `expand`, `current` nor a cached fragment shows another user's private session."""
    root = create_log("root").add_turn("U1", "A1")
    create_subagent(create_log, root, "agent", "Audit")
    private_fork = create_log("private", parentSession="root").add_turn("U1", "A1")
    team.share_session(root, "reader")
    team.update_index()
    query = {"expand": team.get_session(root).pk, "current": team.get_session(private_fork).pk}
    for role, expected_rows in [
        ("owner", ["# shop", "root 1 fork · 1 subagent", "  private", "  agent"]),
        ("reader", ["# shop", "root 1 subagent", "  agent"]),
    ]:
        for path in ("/", "/sidebar/"):
            assert extract_rows(team.create_client(role).get(path, query)) == expected_rows
