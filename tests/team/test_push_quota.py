"""Each user's pushed data is limited."""

from tests.support.logs import LogFile
from tests.support.push_clients import ProtocolClient


def test_quota_counts_stored_logs_for_each_user(team, cli, tmp_path):
    cli.set_environment(desk_push_quota_mb=1)
    log = LogFile(tmp_path / "laptop", tmp_path, "one", plain=True).add_turn("U1", "x" * 700_000)
    client = ProtocolClient(team.reader)
    assert client.push_log(log.path.read_bytes()).status_code == 200
    response = client.upload_part(b"y" * 700_000)
    assert response.status_code == 413
    assert "quota of 1 MB, of which 0.7 MB" in response.text
    assert ProtocolClient(team.editor).upload_part(b"y" * 700_000).status_code == 200


def test_refused_upload_frees_its_earlier_parts(team, cli):
    cli.set_environment(desk_push_quota_mb=1)
    client, part, digest = ProtocolClient(team.reader), b"y" * 700_000, "0" * 64
    assert client.upload_part(part, digest).status_code == 200
    assert client.client.put(f"/push/parts/{digest}/?offset={len(part)}", part).status_code == 413
    assert client.upload_part(part).status_code == 200
