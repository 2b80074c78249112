"""Drives the Context pane over HTTP, posting only what its pages contain."""

import html
import re


class EditPane:
    """One browser tab. `page` is the last pane that it received."""

    def __init__(self, client, session_url):
        self.client, self.url, self.page = client, session_url, ""

    def load_page(self, **query):
        self.page = self.client.get(f"{self.url}edit/", query).text
        return self

    def open_editor(self, item):
        self.page = self.client.get(f"{self.url}editor/", {"item": item}).text
        return self

    def post_form(self, path, expected_status=200, **fields):
        response = self.client.post(self.url + path, fields)
        self.page = response.text
        assert expected_status in (None, response.status_code), self.get_error()
        return response

    def stage_change(self, expected_status=200, **fields):
        return self.post_form("edit/stage/", expected_status, **fields)

    def apply_in_place(self, expected_status=200):
        return self.post_form("edit/apply/", expected_status, **self.get_fields("revision"))

    def apply_in_fork(self, expected_status=302):
        return self.post_form("fork/", expected_status, staged=1, **self.get_fields("revision"))

    def get_fields(self, *names):
        inputs = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', self.page)
        return {name: html.unescape(value) for name, value in inputs if name in names}

    def get_error(self):
        alert = re.search(r'role="alert">(.*?)</p>', self.page, re.DOTALL)
        return html.unescape(alert[1]) if alert else ""

    def get_residual_matches(self):
        """Return the marked text of each residual match, and the values of their checkboxes."""
        page = self.client.get(f"{self.url}edit/leftovers/").text
        texts = [html.unescape(text) for text in re.findall("<mark>(.*?)</mark>", page)]
        return texts, re.findall(r'name="match" value="(\w+)"', page)


def get_fork_id(response):
    return response.url.split("/")[-2]
