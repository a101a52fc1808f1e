"""The page on a laptop, on a phone, in the dark and on paper, and the files that it holds."""

import io
import re

import numpy as np
import pytest
import tools
from claims import missing_from
from matplotlib.image import imread
from pages import PHONE, saved, visit
from playwright.sync_api import expect


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach((fold) => { fold.open = true; })")


def brightness(locator):
    return np.median(imread(io.BytesIO(locator.screenshot()))[..., :3])


def test_the_first_screen_has_each_question_with_a_verdict(page):
    lines = page.locator(".question > .line")
    assert lines.locator("h2").all_text_contents()[:4] == [
        "Is it readable, and where?",
        "Does it transfer?",
        "Is it just a confound?",
        "Is it causal?",
    ]
    verdicts = [lines.nth(k).locator(".verdict").first.text_content() for k in (0, 1, 3)]
    assert verdicts == ["Yes", "Yes", "Not tested"]
    expect(lines.first).to_contain_text("'mood' (pleased or <s>annoyed</s>) is readable")
    expect(lines.first.locator("dfn").first).to_be_visible()
    expect(lines.nth(3)).to_be_in_viewport(ratio=1)
    expect(page.locator(".block").first).to_be_hidden()


def test_every_number_in_a_sentence_is_in_a_table_beneath_it(page):
    unfold(page)
    questions = page.locator("details.question").all()
    assert len(questions) == 4
    for question in questions:
        tables = "\n".join(question.locator("table").all_inner_texts())
        for sentence in question.locator(".sentence").all_inner_texts():
            assert not missing_from(tables, sentence), sentence


@pytest.mark.parametrize("width", [390, 800])
def test_nothing_scrolls_sideways_and_the_contents_stay_in_reach(browser, path, width):
    with visit(browser, path, **PHONE | {"viewport": {"width": width, "height": 844}}) as page:
        unfold(page)
        too_wide = """(width) => [...document.querySelectorAll("html, main *:not(.stage *)")]
            .filter((one) => one.getBoundingClientRect().right > width + 1
                || (one.scrollWidth > one.clientWidth + 1 && one.matches("html, div, section")))
            .map((one) => one.outerHTML.slice(0, 80))"""
        assert page.evaluate(too_wide, width) == []
        first, second = (one.bounding_box() for one in page.locator(".panels img").all()[:2])
        assert width > 390 or second["y"] >= first["y"] + first["height"] - 1
        page.locator("#methods p").last.scroll_into_view_if_needed()
        page.get_by_role("link", name="Statements").tap()
        expect(page.get_by_label("Search")).to_be_in_viewport()
        expect(page.locator("#unfold")).to_be_in_viewport(ratio=1)


def test_dark_mode_follows_the_system(page):
    parts = [page.locator(name) for name in ("#answers", "#statements", "#explorer-plot")]
    assert min(map(brightness, parts)) > 0.9
    page.emulate_media(color_scheme="dark")
    page.wait_for_function(
        "() => document.getElementById('explorer-plot').layout.font.color > '#e'"
    )
    assert max(map(brightness, parts)) < 0.2
    ink = page.locator(".sentence").first.evaluate("(one) => getComputedStyle(one).color")
    assert min(map(int, re.findall(r"\d+", ink))) > 200


def test_printing_opens_the_answers_and_names_what_it_leaves_out(page, tmp_path):
    def printed():
        page.pdf(path=tmp_path / "r.pdf", format="A4")
        return " ".join(tools.pdf_text(tmp_path / "r.pdf").split())

    def lacking(selector, text):
        numbers = page.locator(f"{selector} .number span").all_text_contents()
        assert len(numbers) > 10
        return [number for number in numbers if number not in text]

    width = "document.querySelector('#explorer-plot svg').width.baseVal.value"
    page.evaluate(f"addEventListener('beforeprint', () => {{ window.widthOnPaper = {width}; }})")
    text = printed()
    assert lacking(".block > .table", text) == []
    assert text.count("not printed") == page.locator("details.numbers").count()
    assert "Rows 1 to 15 of 120." in text
    assert page.locator("details[open]").count() == 0
    # The plot is drawn anew for the paper's width, and then again for the screen's.
    assert page.evaluate("window.widthOnPaper") < 700 < page.evaluate(width)
    assert text.index("PC 1", text.index("Explorer")) < text.index("Methods We studied")
    unfold(page)
    text = printed()
    assert "not printed" not in text
    assert lacking(".numbers", text) == []


def test_each_figure_and_table_has_links_that_save_its_file(page, path):
    unfold(page)
    for exhibit in page.locator("figure, .block .table").all():
        assert exhibit.locator("a[download]").count() == 2
    for suffix, folder in (("pdf", "figures"), ("svg", "figures"), ("tex", "tables")):
        name, content = saved(page, page.locator(f"a[download$='.{suffix}']").first)
        assert content == (path.parent / folder / name).read_bytes()
    _, content = saved(page, page.locator("a[download='statements.csv']"))
    assert len(content.decode().splitlines()) == 121
