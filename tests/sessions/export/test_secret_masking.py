"""Secret masking through the export command, the export URLs and the scan before a push."""

import json
import re
import struct
import zlib
from hashlib import sha256

import pytest

from config.accounts.models import AuditEntry
from sessions.log import layout
from sessions.sharing.log_scan import find_new_secrets
from tests.sessions.export.secret_cases import HEX, MIXED
from tests.support.exports import export_message_texts
from tests.support.images import PNG
from tests.support.logs import build_step, build_text_blocks

LEAKS = {
    "OPENAI_KEY={}": HEX,
    "SMTP_PASSWORD={}": "Tr0ub4dor$3xyz",
    "REDIS_PASSWORD={}": "Zx9&kLm2pQ",
    "DB_PASSWORD={}": "correcthorseBattery",
    "数据库密码：{}": "Hx7kP2mQ9z",
    "API 密钥: {}": HEX[::-1],
    "Server=db;Uid=sa;Pwd={};": "Wq4nB8xz",
    "tool --password {}": "Jd83kWp0",
    'setx API_KEY "{}"': MIXED[3:35],
    "<password>{}</password>": "Vb6tR1yu",
    "a {}": "LTAI" + MIXED[:20],
    "b {}": "AKID" + MIXED[:32],
    "c {}": "npm_" + MIXED[:36],
    "d {}": "gsk_" + MIXED[:52],
    "e {}": "xai-" + MIXED[:80],
}


def attach_file(home, content):
    digest = sha256(content).hexdigest()
    path = home / "attachments" / "v1" / "files" / digest[:2] / digest / "notes.txt"
    path.parent.mkdir(parents=True)
    path.write_bytes(content)
    return {"type": "file", "attachment": {"attachmentId": f"sha256:{digest}", "name": path.name}}


def test_export_and_push_find_each_syntax(cli, create_log):
    """Each value in LEAKS is masked by `export`, and reported by the scan before a push."""
    log = create_log()
    for template, value in LEAKS.items():
        log.add_turn(template.format(value))
    assert export_message_texts(cli, log) == [template.format("[masked]") for template in LEAKS]
    secrets = find_new_secrets(log.path, 0, log.path.stat().st_size, [])
    assert {secret.value for secret in secrets} == set(LEAKS.values())


def test_a_common_word_is_masked_only_where_it_is_the_password(cli, create_log):
    """Type names and other occurrences of `postgres` stay unmasked."""
    listing = (
        '1: POSTGRES_PASSWORD: "postgres"\n2: image: postgres:17\n'
        "3: function sign(token: Uint8Array, secret: Base64String) {\n"
        "4:   const out = new Uint8Array(32);"
    )
    reply = "Pass a Uint8Array, then restart postgres (the postgresql service)."
    log = create_log().write_title("Restart postgres")
    log.add_turn("Why?", build_step(calls=[("read", {"file_path": "notes.txt"}, listing)]), reply)
    assert export_message_texts(cli, log)[-2:] == [
        listing.replace('"postgres"', '"[masked]"'),
        reply,
    ]
    assert cli("export", log.id).startswith("# Restart postgres")


def test_a_title_from_a_multiline_prompt_hides_a_common_password(cli, create_log):
    log = create_log().add_turn("db:\n  password: sunshine\n  port: 5432")
    assert "sunshine" not in cli("export", log.id)


def test_the_command_unmasks_one_finding(cli, create_log):
    log = (
        create_log().add_turn("Go").add_turn("PASSWORD=Hx7kP2mQ9z\nTOKEN=" + HEX, "Use Hx7kP2mQ9z")
    )
    cli("export", log.id)
    finding_id = re.search(r"Hx…z ×2 \[(\w+)\]", cli.stderr)[1]
    expected = ["Go", "PASSWORD=Hx7kP2mQ9z\nTOKEN=[masked]", "Use Hx7kP2mQ9z"]
    assert export_message_texts(cli, log, "--unmask", finding_id) == expected
    assert "Unmasked Password Hx…z" in cli.stderr

    other_log = create_log().add_turn("PASSWORD=Hx7kP2mQ9z")
    for invalid_id in (finding_id, "Hx7kP2mQ9z"):
        with pytest.raises(SystemExit, match="Invalid --unmask") as error:
            cli("export", other_log.id, "--unmask", invalid_id)
        assert invalid_id not in str(error.value)


def test_a_download_unmasks_by_an_id_that_does_not_reveal_the_secret(owner_client, create_log):
    log = create_log().add_turn("Go").add_turn("PASSWORD=Hx7kP2mQ9z\nTOKEN=" + HEX)
    preview = owner_client.get(log.url + "export/preview/").text
    assert "Hx7kP2mQ9z" not in preview
    password_id, _ = re.findall(r'name="unmask" value="(\w+)"', preview)
    export_text = owner_client.get(log.url + "export/", {"unmask": [password_id, "unknown"]}).text
    assert "Hx7kP2mQ9z" in export_text and HEX not in export_text
    assert "Hx7kP2mQ9z" not in json.dumps(list(AuditEntry.objects.values()), default=str)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_an_attached_file_identifies_a_secret(cli, create_log, home, encoding):
    attachment = attach_file(home, "数据库密码：Hx7kP2mQ9z\r\n".encode(encoding))
    log = create_log().add_turn([*build_text_blocks("Read"), attachment], "I used Hx7kP2mQ9z")
    assert export_message_texts(cli, log)[-1] == "I used [masked]"
    secrets = find_new_secrets(log.path, 0, 0, [layout.find_attachment_file(home, attachment)])
    assert [secret.value for secret in secrets] == ["Hx7kP2mQ9z"]


def test_html_omits_an_image_with_a_secret_in_its_metadata(cli, create_log, home):
    chunk = b"tEXtComment\0API_KEY=" + HEX.encode()
    chunk = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    content = PNG[:-12] + chunk + PNG[-12:]
    path = layout.get_image_path(home, digest := sha256(content).hexdigest())
    path.parent.mkdir(parents=True)
    path.write_bytes(content)
    image = {"type": "image", "attachment": {"attachmentId": f"sha256:{digest}", "name": "a.png"}}
    log = create_log().add_turn([*build_text_blocks("Look"), image])
    export_text = cli("export", log.id, "--format", "html")
    assert "a.png" in export_text and "data:image/png" not in export_text
    assert "data:image/png" in cli("export", log.id, "--format", "html", "--keep-secrets")
