"""Size, count and rate limits on input. docs/limits.md lists the same values."""

KB = 1024
MB = 1024 * KB

MAX_LOG_BYTES = 2048 * MB  # on disk, and again once decompressed
MAX_FRAME_BYTES = 512 * MB  # one decompressed write; DSH stores all that a fork inherits in one
MAX_ROW_BYTES = 128 * MB
MAX_MARKDOWN_DEPTH = 40  # deeper structure is flattened
MAX_HIGHLIGHTED_CHARS = 400_000  # longer code is not highlighted
MAX_MESSAGE_CHARS = 2_000_000
MAX_SNAPSHOT_CHARS = 512 * KB
MAX_ATTACHMENT_BYTES = 20 * MB
MAX_ATTACHMENTS_PER_MESSAGE = 20
MAX_HEADER_BYTES = 256 * KB  # of a request's incomplete header section
MAX_REQUEST_BYTES = 64 * MB
MAX_FORM_BYTES = 10 * MB  # excluding uploads; fits MAX_MESSAGE_CHARS in any writing system
MAX_INCOMING_BYTES = 4096 * MB  # pushed but uncommitted data, per user
MAX_PULL_BYTES = 512 * MB  # attachments may take half of it
MAX_QUEUED_MESSAGES = 20
MAX_SAVED_PROMPTS, MAX_SAVED_PROMPT_CHARS = 100, 20_000  # per user, and per prompt
MAX_WORKSPACE_FILE_BYTES = 2 * MB
MAX_QUERY_CHARS = 500
MAX_CITED_REPLY_BYTES = 2 * MB
MAX_SIGN_IN_FAILURES = 5  # per username and IP address, within the cool-off period
SIGN_IN_COOL_OFF_MINUTES = 15
MAX_REQUESTS_PER_MINUTE = 1200  # per user, in team mode
MAX_STREAMS, MAX_STREAMS_PER_USER = 400, 12
