"""Two sample sessions in a separate home, to try quoting and editing without DSH or a key."""

import shutil
from pathlib import Path

from django.utils.translation import get_language

from config.accounts.models import User
from sessions.catalog import discovery
from sessions.models import Home, Session
from sessions.search import watcher


def install_samples(user: User) -> Session:
    """Copy missing samples to `user`'s samples home, and return the one in the active language."""
    home = Home.objects.get_or_create_managed(user, Home.Kind.SAMPLES)
    for sample_path in Path(__file__).parent.glob("*.jsonl"):
        log_path = home.directory / "sessions" / "_no-cwd" / sample_path.stem / "session.v4.jsonl"
        if not log_path.exists():
            log_path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(sample_path, log_path)
    discovery.scan_home(home)
    watcher.wake_indexer()
    return home.sessions.get(
        dsh_id="sample-zh" if (get_language() or "").startswith("zh") else "sample-en"
    )
