from quotes import citations


def test_marks_reveal_only_visible_sessions(team, create_log):
    log = create_log().add_turn("U1", "Take the lock.")
    passage = citations.Passage(1, 1, 9, 13, citations.build_anchor(1, 1), log.id, "lock")
    fork_log = create_log(parentSession=log.id).write_title("Classified")
    fork_log.add_turn(citations.encode_message([passage], "Why?", "en"), "Because.")
    team.update_index()
    team.share_session(log, "reader")

    def get_marks(role):
        return team.create_client(role).get(f"{log.url}quote/?start=0&end=9").text

    assert "Classified" in get_marks("owner")
    assert "<a" not in get_marks("reader")
    team.share_session(fork_log, "reader")
    assert fork_log.id in get_marks("reader")
