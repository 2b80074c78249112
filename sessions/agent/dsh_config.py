"""Read-only access to the configuration and credentials of the user's DSH installation."""

import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from dotenv import dotenv_values

from config.core.errors import DeskError, gettext_noop
from sessions.log.events import Json

JS_TAG = "tag:yaml.org,2002:js"
BOOLEAN_PATTERN = re.compile("^(?:true|True|TRUE|false|False|FALSE)$")
PROFILES = ("web", "desktop")  # in ascending order of precedence
ACCOUNT_RECORD = "deepseek-account-platform/default"


class JsExpression(str):
    """A `!!js` expression in a patch, which only the runtime evaluates."""


class _Loader(yaml.CSafeLoader):
    pass


class _Dumper(yaml.CSafeDumper):
    pass


# DSH reads YAML 1.2, in which `off` is a string and dates are not parsed.
_Loader.yaml_implicit_resolvers = {
    first_character: [rule for rule in rules if not rule[0].endswith((":bool", ":timestamp"))]
    for first_character, rules in _Loader.yaml_implicit_resolvers.items()
}
_Loader.add_implicit_resolver("tag:yaml.org,2002:bool", BOOLEAN_PATTERN, list("tTfF"))
_Loader.add_constructor(JS_TAG, lambda _, node: JsExpression(node.value))
_Dumper.add_representer(
    JsExpression, lambda dumper, text: dumper.represent_scalar(JS_TAG, str(text))
)


def load_yaml(path: Path) -> Any:
    try:
        return yaml.load(path.read_bytes(), _Loader)
    except FileNotFoundError:
        return None
    except (OSError, yaml.YAMLError) as error:
        # The parser's message is omitted: it quotes the line, which may contain an API key.
        mark = getattr(error, "problem_mark", None)
        raise DeskError(
            gettext_noop("DSH's file %(path)s cannot be read as YAML (line %(line)s)."),
            path=path,
            line=mark.line + 1 if mark else 1,
        ) from None


def dump_yaml(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, allow_unicode=True, sort_keys=False)


@dataclass(frozen=True)
class DshConfig:
    overrides: dict[str, Json]  # row id -> the fields that the user overrode
    inserted_rows: list[Json]  # rows that the user added
    keys: dict[str, str]
    credential_records: dict[str, Json]

    def get_row_config(self, row_id: str) -> Json:
        config = self.overrides.get(row_id, {}).get("config")
        return config if isinstance(config, dict) else {}


def read_dsh_config(home: Path) -> DshConfig:
    # Before version 0.2, DSH stored the settings of all rows in settings.yaml.
    sections = _coerce_dict(load_yaml(home / "settings.yaml"))
    overrides = {name: {"id": name, "config": config} for name, config in sections.items()}
    inserted_by_id: dict[str, Json] = {}
    # A profile outside `PROFILES` may be obsolete, and its base URL must not receive the API key.
    standard_directories = [
        directory for name in PROFILES if (directory := home / "profiles" / name).is_dir()
    ]
    for directory in (
        *(standard_directories or sorted(filter(Path.is_dir, home.glob("profiles/*")))),
        home,
    ):
        for entry in _filter_dicts(load_yaml(directory / "cordis.patch.yml")):
            inserted_by_id |= {
                str(row.get("id", row)): row for row in _filter_dicts(entry.get("insert"))
            }
            if "insert" not in entry and isinstance(row_id := entry.get("id"), str):
                rows_by_id = inserted_by_id if row_id in inserted_by_id else overrides
                rows_by_id[row_id] = rows_by_id.get(row_id, {}) | entry

    credentials = _coerce_dict(load_yaml(home / ".credentials.yaml"))
    stored_keys = _coerce_dict(credentials.get("refs")) if "version" in credentials else credentials
    has_dotenv = (home / ".env").is_file()
    dotenv_text = (home / ".env").read_text("utf-8-sig", errors="replace") if has_dotenv else ""
    keys = dotenv_values(stream=io.StringIO(dotenv_text)) | stored_keys
    # Another vendor's sign-in token is refreshed on use, which would invalidate DSH's copy.
    records = {
        name: record
        for name, record in _coerce_dict(credentials.get("records")).items()
        if name == ACCOUNT_RECORD or _coerce_dict(record).get("kind") == "api-key"
    }
    valid_keys = {name: key for name, key in keys.items() if key and isinstance(key, str)}
    return DshConfig(overrides, list(inserted_by_id.values()), valid_keys, records)


def _coerce_dict(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _filter_dicts(value: Any) -> list[Json]:
    return [entry for entry in value if isinstance(entry, dict)] if isinstance(value, list) else []
