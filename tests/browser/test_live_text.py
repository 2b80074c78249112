"""Streamed text is split into bounded blocks, so that a frame's cost does not grow with the reply."""

from playwright.sync_api import expect

from tests.browser import actions

MAX_TEXT_CHARS, MAX_CHILD_COUNT = 4500, 30
READ_SHAPE_SCRIPT = """(root) => {
  const elements = [root, ...root.querySelectorAll("*")];
  const leaves = elements.filter((element) => !element.childElementCount);
  return [
    Math.max(...leaves.map((leaf) => leaf.textContent.length)),
    Math.max(...elements.map((element) => element.childElementCount)),
  ];
}"""
PUBLISH_TEXT_SCRIPT = """(segments) => {
  const session = Number(document.querySelector("#transcript").dataset.keyOf);
  segments.forEach((chunks, index) => chunks.forEach((text, piece) => {
    const detail = {type: "text", session, kind: "reasoning", segment: 9e15 + index, piece, text};
    document.body.dispatchEvent(new CustomEvent("desk:event", {detail}));
  }));
}"""


def test_long_streamed_text_stays_complete_in_bounded_blocks(open_page, create_log):
    page = open_page(create_log().add_turn("U1", "A1").url)
    actions.wait_for_scripts(actions.get_composer(page))
    segments = [
        [f"line {number} of a code block\n" for number in range(3000)],
        ["没有换行的长段落。" * 10] * 200,
        *([f"Paragraph {number}.\n"] for number in range(100)),
    ]
    page.evaluate(PUBLISH_TEXT_SCRIPT, segments)
    segment_list = page.locator("#segments")
    assert segment_list.text_content() == "".join(map("".join, segments))
    text_chars, child_count = segment_list.evaluate(READ_SHAPE_SCRIPT)
    assert text_chars < MAX_TEXT_CHARS and child_count < MAX_CHILD_COUNT
    expect(page.get_by_text("Paragraph 99.")).to_be_in_viewport()
