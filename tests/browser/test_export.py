import pytest
from playwright.sync_api import expect

from tests.browser.actions import click_button
from tests.support.accessibility import find_serious_violations
from tests.support.exports import KEY, write_sample_log


def download_export(page, directory):
    with page.expect_download() as download_info:
        click_button(page, "Download")
    download_info.value.save_as(path := directory / download_info.value.suggested_filename)
    return path


def test_preview_and_download_reflect_the_form(open_page, create_log, home, tmp_path):
    page = open_page(write_sample_log(create_log, home).url + "?pane=about")
    click_button(page, "Preview masking")
    expect(page.locator("[data-secret]")).to_contain_text("sk-9f…3210")
    assert find_serious_violations(page) == []
    assert KEY not in download_export(page, tmp_path).read_text()

    page.get_by_label("Keep likely secrets unmasked").check()
    expect(page.locator("#export-preview")).to_contain_text("the file will show")
    assert KEY in download_export(page, tmp_path).read_text()

    page.locator("[data-export]").get_by_label("Turns").fill("9")
    expect(page.locator("#export-preview")).to_contain_text("There is no turn 9")
    page.locator("[data-export]").get_by_label("Turns").fill("2")
    expect(page.locator("#export-preview")).to_contain_text("No likely secret")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_html_export_is_self_contained(open_page, create_log, home, tmp_path, scheme):
    page = open_page(write_sample_log(create_log, home).url + "?pane=about", color_scheme=scheme)
    page.get_by_label("Format").select_option("html")
    path = download_export(page, tmp_path)
    assert path.name == "dsh-增值税-VAT.html"

    page, requests = page.context.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    background = {"light": "rgb(255, 255, 255)", "dark": "rgb(23, 24, 28)"}[scheme]
    expect(page.locator("body")).to_have_css("background-color", background)
    expect(page.get_by_alt_text("dot.png")).to_have_js_property("naturalWidth", 1)
    page.get_by_role("link", name="[1]").click()
    expect(page.locator(":target")).to_contain_text("The rate is 21%.")
    assert requests == [path.as_uri()]
    assert find_serious_violations(page) == []


def test_the_preview_unmasks_one_finding(open_page, create_log, tmp_path):
    log = create_log().add_turn("Go").add_turn(f"DB_PASSWORD=Hx7kP2mQ9z\nAPI_KEY={KEY}")
    page = open_page(log.url + "?pane=about")
    click_button(page, "Preview masking")
    checkbox = page.locator("[data-secret]", has_text="Hx…z").get_by_label("Unmask")
    checkbox.check()
    expect(page.locator("#export-summary")).to_contain_text("will be masked: 1")
    expect(page.locator("#export-summary")).to_contain_text("the file will show: 1")
    expect(checkbox).to_be_focused()
    with page.expect_response(lambda response: "format=json" in response.url):
        page.get_by_label("Format").select_option("json")
    export_text = download_export(page, tmp_path).read_text()
    assert "Hx7kP2mQ9z" in export_text and KEY not in export_text
