"""The environment variables that Desk reads. docs/reference.md describes them."""

import os
from pathlib import Path
from types import ModuleType
from typing import Annotated
from urllib.parse import urlsplit

from platformdirs import user_data_path
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, SecretStr, field_validator

DEFAULT_DSH_HOME = "~/.dsh"

ResolvedPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
BooleanFlag = Annotated[
    bool, BeforeValidator(lambda value: str(value).strip().lower() in ("1", "true", "on"))
]


def normalize_dsh_home(value: str, path_module: ModuleType = os.path) -> str:
    """Normalize `value` as DSH does: to an absolute path, with symlinks not resolved.

    On Windows, DSH derives the name of a session's lock from this string. A runtime with a
    different string takes a different lock, and two writers corrupt the log.
    """
    value = value if value.strip() else DEFAULT_DSH_HOME
    if value == "~" or value.startswith(("~/", "~\\")):
        value = path_module.expanduser("~") + path_module.sep + value[2:]
    return str(path_module.abspath(value))


class Environment(BaseModel, str_strip_whitespace=True, validate_default=True):
    dsh_home: Path = Path(DEFAULT_DSH_HOME)  # resolve it before comparing it with another path
    desk_data_dir: ResolvedPath = user_data_path("dsh-desk", appauthor=False)
    desk_token: SecretStr = SecretStr("")
    database_url: SecretStr = SecretStr("")

    desk_public_url: str = ""
    desk_bind: str = "127.0.0.1"
    desk_trusted_proxy: str = "127.0.0.1"
    desk_user_header: str = ""
    desk_push_quota_mb: int = Field(10_240, ge=1)
    desk_readers: int = Field(max(2, min(os.cpu_count() or 0, 4)), ge=1, le=32)
    desk_model_titles: BooleanFlag = True

    deepseek_api_key: SecretStr = SecretStr("")
    deepseek_base_url: str = ""

    cited_url: str = Field("", repr=False)
    cited_mcp_token: SecretStr = SecretStr("")
    cited_timeout_ms: int | None = Field(None, gt=0, le=600_000)

    dsh_code_quote_min_inserted: int = Field(30, gt=0)
    dsh_code_quote_min_single_line_chars: int = 40
    dsh_code_quote_chip_mode: BooleanFlag = True
    dsh_code_quote_data_dir: ResolvedPath | None = None
    desk_snapshot_count: int = Field(10_000, ge=64)
    desk_snapshot_mb: int = Field(256, ge=8)

    desk_checkpoint_file_count: int = Field(100_000, ge=0)  # 0 disables checkpoints
    desk_checkpoint_file_mb: int = Field(20, ge=1)
    desk_checkpoint_mb: int = Field(4096, ge=1)

    @field_validator("dsh_home", mode="before")
    @classmethod
    def _normalize_dsh_home(cls, value: str | Path) -> str:
        return normalize_dsh_home(str(value))

    @field_validator("dsh_code_quote_min_single_line_chars")
    @classmethod
    def _normalize_min_single_line_chars(cls, char_count: int) -> int:
        """Replace a `char_count` below 10 with the default, as dsh-code-quote does."""
        return char_count if char_count >= 10 else 40

    @field_validator("desk_public_url")
    @classmethod
    def _validate_https_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if url and (parts.scheme != "https" or not parts.hostname or parts.port == 0):
            raise ValueError("it must be an https:// address")
        return url.rstrip("/")


def read_environment() -> Environment:
    """Validate the variables that are set and not empty. Their names are case-insensitive.

    pydantic-settings would add 5 MB and a tenth of the start-up time to every process.
    """
    values = {name.lower(): value for name, value in os.environ.items() if value}
    return Environment.model_validate(
        {name: values[name] for name in Environment.model_fields if name in values}
    )
