"""Test secrets, and a search for them that shares no code with the product."""

import base64
import hashlib
import io

import zstandard

from sessions.log import layout

KEY = "sk-Zq7Lw2Xn9Rb4Tk8Vm3Yc6Hd1Jf5Gp"
OTHER_KEY = "ghp_8Bn3Kx7Wq1Ze5Ru9Ty2Mo6Ia4Sd0Lc"
PEM_LINES = [base64.b64encode(hashlib.sha384(bytes([n])).digest()).decode() for n in range(4)]
PEM = "\n".join(["-----BEGIN PRIVATE KEY-----", *PEM_LINES, "Qw==", "-----END PRIVATE KEY-----"])
FRAGMENT_CHARS = 10


def find_fragments(content, *secrets):
    """Return every substring of FRAGMENT_CHARS characters of `secrets` that `content` has."""
    text = content.decode(errors="replace") if isinstance(content, bytes) else str(content)
    return sorted(
        fragment
        for secret in secrets or (KEY, *PEM_LINES)
        for offset in range(len(secret) - FRAGMENT_CHARS + 1)
        if (fragment := secret[offset : offset + FRAGMENT_CHARS]) in text
    )


def read_log_bytes(home, session_id):
    path = layout.find_log(home, session_id)
    content = path.read_bytes()
    if path.suffix != ".zstd":
        return content
    decompressor = zstandard.ZstdDecompressor()
    return decompressor.stream_reader(io.BytesIO(content), read_across_frames=True).readall()


def store_file(home, name, content):
    """Store `content` as DSH stores an attached file, and return its block."""
    digest = hashlib.sha256(content).hexdigest()
    file = home / "attachments" / "v1" / "files" / digest[:2] / digest / name
    file.parent.mkdir(parents=True)
    file.write_bytes(content)
    attachment = {"attachmentId": f"sha256:{digest}", "name": name, "bytes": len(content)}
    return {"type": "file", "attachment": attachment}


def post_fork(client, url, **fields):
    """Post the fork form of the session at `url`, and return the new session's id."""
    response = client.post(f"{url}fork/", fields)
    assert response.status_code == 302, response.text
    return response.url.split("/")[-2]
