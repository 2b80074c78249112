import pytest

from config.core.errors import TooLargeError
from sessions.editing.omissions import find_omissions
from sessions.editing.removed_keys import find_removed_key
from sessions.editing.summary_prompt import SourceText, build_summary_prompt
from sessions.log.measure import estimate_tokens

SOURCE = r"""1. Fix src/cart.py and C:\shop\tax.ts, e.g. `discount` in apply_coupon().
2. Keep MAX_RETRIES at 3, the port at 8080, and 1,500ms for getTotal. See .env.
请修改config.yaml，超时设为30秒，见「说明.md」。"""


def test_omissions_list_files_identifiers_and_numbers_once():
    assert find_omissions(f"{SOURCE}\n{SOURCE}", "Nothing.") == (
        ["src/cart.py", r"C:\shop\tax.ts", ".env", "config.yaml", "说明.md"],
        ["discount", "apply_coupon", "MAX_RETRIES", "getTotal"],
        ["3", "8080", "1,500ms", "30"],
    )


def test_summary_must_contain_the_whole_term():
    summary = (
        "cart.py, shop/tax.ts, .env, config.yaml和说明.md: discount, cart.apply_coupon, "
        "MAX_RETRIES_LIMIT, getTotal(), 80801, 1500 ms, 30."
    )
    assert find_omissions(SOURCE, summary).terms == ["MAX_RETRIES", "3", "8080"]
    assert find_omissions(SOURCE, SOURCE).terms == []


def test_prompt_shortens_tool_output_to_fit_and_never_a_prompt():
    sources = [SourceText("user", "U " * 500), SourceText("tool_result", f"A{'x' * 50_000}Z")]
    prompt = build_summary_prompt(sources, "Be brief", 2000)
    assert estimate_tokens(prompt) <= 2000
    assert all(text in prompt for text in ("U " * 500, "Axx", "xxZ", "Be brief"))
    with pytest.raises(TooLargeError, match="fewer turns"):
        build_summary_prompt(sources, "", 200)


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_key"),
    [
        ("Use sk-a1b2c3, or sk-a1b2c3.", "Use , or .", "sk-a1b2c3"),
        ("Use hunter22 now", "Use now", "hunter22"),
        ("Please do it", "do it", None),
        ("Use port 808080", "Use 9090", None),
    ],
)
def test_removed_key_is_derived_from_an_edit(old_text, new_text, expected_key):
    assert find_removed_key(old_text, new_text) == expected_key
