"""The table of statements in a browser, and its links with the explorer."""

import numpy as np
import pytest
from analysis_cases import any_targets
from pages import MISPLACED, MOODS, PHONE, SET, N, column, trace, visit
from playwright.sync_api import expect

from probestats import analysis, report


def numbers(page):
    return [int(text.rpartition("#")[2][:-1]) for text in column(page, "statement")]


def test_the_worst_errors_come_first_with_their_out_of_fold_scores(page, probes):
    scores = np.concatenate([probe["score"].sel(layer=5) for probe in probes])
    shown = numbers(page)
    assert shown[:2] == MISPLACED
    assert list(map(float, column(page, "score"))) == pytest.approx(scores[shown], rel=5e-3)
    assert column(page, "actual")[:2] == column(page, "predicted")[1::-1] == MOODS[::-1]
    expect(page.locator("#statements-key")).to_contain_text(f"Wrong: 2 of {2 * N}")


def test_search_needs_every_word_in_any_case_and_without_accents(page):
    page.get_by_label("Search").fill("CREME #11")
    assert sorted(numbers(page)) == [11, 110, 113, 116, 119]
    page.get_by_label("Data set", exact=False).first.select_option(label=SET)
    assert numbers(page) == [11]
    page.get_by_label("Search").fill(".*")
    expect(page.locator("#statements-status")).to_have_text("No statement matches.")


def test_the_keyboard_sorts_and_turns_pages(page, probes):
    scores = np.concatenate([probe["score"].sel(layer=5) for probe in probes])
    heading = page.locator("#statements-table th").get_by_role("button", name="score")
    heading.press("Enter")
    assert numbers(page) == np.argsort(-scores)[:15].tolist()
    page.keyboard.press("Space")
    expect(page.locator("th[aria-sort=ascending]")).to_have_text("score")
    page.get_by_role("button", name="Next").press("Enter")
    assert numbers(page) == np.argsort(scores)[15:30].tolist()


def test_the_keyboard_goes_from_a_row_to_its_point_and_from_the_next_point_to_its_row(page):
    page.get_by_label("Search").fill("#7.")
    page.locator("#statements-table tbody button").press("Enter")
    expect(page.locator("#explorer-plot")).to_be_focused()
    expect(page.locator("#explorer-chosen")).to_contain_text("#7.")
    (before,) = trace(page, 1)["x"]

    page.keyboard.press("ArrowRight")
    expect(page.locator("#explorer-chosen")).not_to_contain_text("#7.")
    everything = sorted(trace(page)["x"])
    assert trace(page, 1)["x"] == [everything[(everything.index(before) + 1) % N]]
    text = page.locator("#explorer-chosen strong").text_content()
    page.keyboard.press("Enter")
    expect(page.locator("#statements-table [aria-current] button")).to_be_focused()
    expect(page.locator("#statements-table [aria-current] button")).to_have_text(text)


def test_a_finger_does_the_same(browser, path):
    with visit(browser, path, **PHONE) as page:
        page.locator("#statements-table tbody button").first.tap()
        expect(page.locator("#explorer-chosen")).to_contain_text("#7.")
        expect(page.locator("#explorer-plot")).to_be_in_viewport()

        points = np.transpose([trace(page)[axis] for axis in "xy"])
        room = np.sort(np.linalg.norm(points[:, None] - points, axis=2))[:, 1]
        other = int(np.where(points[:, 0] == trace(page, 1)["x"], 0, room).argmax())
        page.locator(".point").nth(other).tap(force=True)
        expect(page.locator("#explorer-chosen")).not_to_contain_text("#7.")
        assert trace(page, 1)["x"] == [points[other, 0]]
        expect(page.get_by_role("tooltip")).to_be_hidden()

        text = page.locator("#explorer-chosen strong").text_content()
        page.get_by_role("button", name="Find it in the table").tap()
        expect(page.locator("#statements-table [aria-current] button")).to_have_text(text)
        expect(page.locator("#statements-table [aria-current]")).to_be_in_viewport()


def test_numbers_and_classes_have_their_own_columns(browser, tmp_path):
    options = {"layers": 1, "n_resamples": 0, "baselines": False}
    size, colour = (analysis.probe(any_targets(), target=t, **options) for t in ("size", "colour"))
    with visit(browser, report.write([size, colour], tmp_path / "r.html")) as page:
        error = abs(size["score"].squeeze() - size["target"])
        assert column(page, "statement")[0] == size["text"][error.argmax(...)].item()
        assert float(column(page, "error")[0]) == pytest.approx(error.max().item(), rel=5e-3)
        page.get_by_label("Probe").select_option(index=1)
        actual, predicted = (column(page, name)[0] for name in ("actual", "predicted"))
        assert actual != predicted
        assert {actual, predicted} <= set(colour["class_name"].values)
