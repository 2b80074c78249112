"""Helpers for the browser tests of saving and sending drafts."""

from tests.support import dsh_runtime
from tests.support.server import wait_until


def get_prompts(mock_model):
    return [
        dsh_runtime.extract_request_texts(request["body"])[-1]
        for request in mock_model.get_requests("chat")
    ]


def intercept_request(page, pattern, action, **route_options):
    """Run `action`, and return the route of the first request to `pattern`, unanswered."""
    routes = []
    page.route(pattern, lambda route: routes.append(route), **route_options)
    action()
    return wait_until(lambda: page.evaluate("true") and routes)[
        0
    ]  # each call dispatches pending events


def wait_until_saved(page):
    page.wait_for_load_state()
    wait_until(lambda: "desk-draft" not in page.evaluate("Object.keys(localStorage).join()"))
