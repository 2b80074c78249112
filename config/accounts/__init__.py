"""Users, tokens, sign-in and the audit trail."""
