from sessions.catalog import discovery
from sessions.sharing import shares
from tests.support.context_samples import add_sample_turns
from tests.support.edit_pane import EditPane


def test_bar_is_per_user_and_offers_apply_only_to_an_editor(team, create_log):
    log = add_sample_turns(create_log())
    owner, reader = team.create_client("owner"), team.create_client("reader")
    session = discovery.get_visible_session(team.owner, log.id)
    shares.grant_share(team.owner, session, team.reader, can_edit=False)
    EditPane(reader, log.url).stage_change(action="delete-selected", groups="command:pytest")
    query = {"fragment": "staged"}
    bar = reader.get(f"{log.url}context/", query).text
    assert 'value="review"' in bar and 'value="apply"' not in bar
    assert "data-staged=" not in owner.get(f"{log.url}context/", query).text
