import pytest
from django.template.loader import render_to_string

from config.template_loader import strip_formatting


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            '<a\n  href="x"\n  {% if a > 1 %}hidden{% endif %}\n>b</a>',
            '<a href="x" {% if a > 1 %}hidden{% endif %}>b</a>',
        ),
        ("<p>\n  a\n  <b>b</b>\n</p>", "<p>a\n<b>b</b></p>"),
        ("a\n{% if b %}\n  b\n{% endif %}\nc", "a\n{% if b %}b\n{% endif %}c"),
        ("{% if a %}a{% endif %}\nb", "{% if a %}a{% endif %}\nb"),
        ("<pre>\n  a\n\n</pre>", "<pre>\n  a\n\n</pre>"),
        ("<textarea>\n{{ text }}</textarea>", "<textarea>\n{{ text }}</textarea>"),
    ],
)
def test_strip_formatting_keeps_only_visible_whitespace(source, expected):
    assert strip_formatting(source) == expected


def test_empty_chip_list_renders_no_whitespace():
    assert render_to_string("sessions/chips.html#editable", {"chips": []}) == ""
