"""Helpers that compare the composer's warning with the errors of the writing commands."""

import html
import re


def get_composer_warning(owner_client, url):
    """Return the composer's warning as a browser shows it after loading `url`."""
    page = owner_client.get(url).text
    markup = page.partition('id="send-error"')[2].partition("<textarea")[0]
    if fragment_url := re.search(r'hx-get="([^"]*/writability/)"', page):
        markup = owner_client.get(fragment_url[1]).text or markup
    match = re.search(r'class="notice.*?<p[^>]*>(.*?)</p>', markup, re.DOTALL)
    return html.unescape(match[1]) if match else ""


def get_command_error(cli, *arguments):
    try:
        cli(*arguments)
    except SystemExit as error:
        return str(error)
    return ""


def run_writes(cli, session_id):
    """Return the errors of an edit and of a send."""
    item_id = cli.find_item_id(session_id, "U1")
    edit_error = get_command_error(cli, "edit", session_id, item_id, "--text", "U1 edited")
    return edit_error, get_command_error(cli, "send", session_id, "U2")
