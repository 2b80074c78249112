from sessions.models.approval_rules import ApprovalRule
from sessions.models.checkpoints import BlobHold, Checkpoint, RevertedChange
from sessions.models.edits import DisplayEdit, StagedChange
from sessions.models.endpoints import Endpoint
from sessions.models.messages import Draft, OutgoingMessage, Upload
from sessions.models.quotes import QuoteIndexState, QuoteReference
from sessions.models.read_marks import ReadMark
from sessions.models.rewinds import Rewind
from sessions.models.run_statuses import RunStatus
from sessions.models.saved_prompts import SavedPrompt
from sessions.models.sessions import (
    HAS_LOG,
    HAS_STALE_INDEX,
    Home,
    Session,
    Share,
    build_flag_filter,
    get_directory_name,
)
from sessions.models.staged_removals import StagedRemoval
from sessions.models.usage import Price, Usage

__all__ = [
    "HAS_LOG",
    "HAS_STALE_INDEX",
    "ApprovalRule",
    "BlobHold",
    "Checkpoint",
    "DisplayEdit",
    "Draft",
    "Endpoint",
    "Home",
    "OutgoingMessage",
    "Price",
    "QuoteIndexState",
    "QuoteReference",
    "ReadMark",
    "RevertedChange",
    "Rewind",
    "RunStatus",
    "SavedPrompt",
    "Session",
    "Share",
    "StagedChange",
    "StagedRemoval",
    "Upload",
    "Usage",
    "build_flag_filter",
    "get_directory_name",
]
