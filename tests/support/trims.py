"""Drives the Trim tool over HTTP, posting only what its form contains."""

import re


def fetch_proposal_fields(client, session_url, budget):
    page = client.get(f"{session_url}trim/", {"max_tokens": budget}).text
    hidden_fields = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page))
    return hidden_fields | {"line": re.findall(r'name="line"\s+value="([^"]+)"', page)}


def stage_trim(pane, budget, expected_status=200):
    """Stage the whole proposal for `budget` in the tab `pane`, an `EditPane`."""
    fields = fetch_proposal_fields(pane.client, pane.url, budget)
    return pane.post_form("trim/", expected_status, **fields)
