"""Preload views, templates, assets and lexers, so that a process's first requests are fast."""

from importlib import import_module

from django.template import Context, Template
from django.template.loader import get_template
from django.urls import get_resolver

from config.assets import encode_asset
from sessions.markdown.render import render_markdown


def warm_up() -> None:
    get_resolver().reverse_dict  # noqa: B018 (imports the views)
    for module_name in ("transcript.composer_context", "transcript.rows", "agent.providers"):
        import_module(f"sessions.{module_name}")
    for name in (
        "session_list",
        "session_groups",
        "session_group",
        "session",
        "rows",
        "changes",
        "composer",
        "search",
        "staged_bar",
        "panes/context",
        "panes/context_list",
        "panes/edit_tools",
        "panes/pane",
        "panes/request_chart",
    ):
        get_template(f"sessions/{name}.html")
    get_template("base.html")
    Template("{% render_icon_sprite %}").render(Context())
    for name in ("css/app.css", "css/session_page.css", "django_htmx/htmx-2.min.js"):
        encode_asset(name, "br")
    for language in ("python", "bash", "js", "json"):
        render_markdown(f"```{language}\nx\n```")
