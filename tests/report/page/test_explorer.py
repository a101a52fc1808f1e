"""The explorer in a headless browser that has no network."""

import gzip
import io
import json
from base64 import b64decode

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.image import imread
from pages import COLUMN, HOSTILE, MISPLACED, MOODS, PHONE, SET, N, saved, trace, visit
from playwright.sync_api import expect

from probestats import report
from probestats.report.figures.geometry.aligned_signs import with_aligned_signs
from probestats.report.page.payload import payload
from probestats.report.sections.context import Context


@pytest.fixture(scope="module")
def results(pcas):
    return [with_aligned_signs(result, "label") for result in pcas]


@pytest.fixture
def page(page):
    page.locator("#explorer-plot").scroll_into_view_if_needed()
    frames(page, 2)
    return page


def camera(page):
    """Where the 3-D scene is seen from, as the renderer has it."""
    scene = "document.getElementById('explorer-plot')._fullLayout.scene._scene"
    return pytest.approx(list(page.evaluate(f"{scene}.getCamera().eye").values()), abs=0.01)


def middle(page):
    box = page.locator("#explorer-plot").bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def frames(page, count=1):
    for _ in range(count):
        page.evaluate("new Promise(requestAnimationFrame)")


def turn(page):
    """Go to 3-D and drag the scene; return the new camera."""
    page.select_option("#explorer-dimensions", "3")
    page.wait_for_selector("#explorer-plot canvas")
    page.locator("#explorer-plot").scroll_into_view_if_needed()
    frames(page, 3)
    before, (x, y) = camera(page), middle(page)
    page.mouse.move(x, y)
    page.mouse.down()
    # Plotly's camera moves by the clock, so the scene gets to draw between moves, as under a hand.
    for step in range(1, 5):
        frames(page, 3)
        page.mouse.move(x + 30 * step, y + 10 * step)
    frames(page, 3)
    page.mouse.up()
    frames(page, 10)
    assert camera(page).expected != before
    return camera(page)


def rows_drawn(page, result, layer, tolerance=1e-3):
    """Find the result's row for each point of the plot, and require that there is one."""
    drawn = trace(page)
    points = np.transpose([drawn[axis] for axis in "xyz" if axis in drawn])
    scores = result["score"].sel(layer=layer).to_numpy()[:, : points.shape[1]]
    distances = np.abs(points[:, None] - scores).max(axis=2)
    assert distances.min(axis=1).max() < tolerance
    return distances.argmin(axis=1)


def legend(page):
    return [text[1:] for text in page.locator("#explorer-legend li").all_text_contents()]


def test_the_slider_and_the_basis_draw_the_results_scores(page, results):
    assert sorted(rows_drawn(page, results[0], 5)) == list(range(N))
    page.get_by_label("Layer", exact=True).press("ArrowRight")
    expect(page.locator("#explorer-layer-number")).to_have_text("9")
    assert sorted(rows_drawn(page, results[0], 9)) == list(range(N))

    page.get_by_role("checkbox", name="other").check()
    assert sorted(rows_drawn(page, results[0], 9)) == list(range(2 * N))
    page.get_by_role("checkbox", name="other").uncheck()
    page.select_option("#explorer-basis", label="other")
    assert sorted(rows_drawn(page, results[1], 9)) == list(range(N))
    expect(page.locator("#explorer-status")).to_contain_text("60 statements on the components of o")
    page.get_by_role("checkbox", name=SET).uncheck()
    assert trace(page)["x"] == []

    page.get_by_role("checkbox", name=SET).check()
    page.select_option("#explorer-origin", label="second")
    assert sorted(rows_drawn(page, results[2], 5)) == list(range(N))
    assert page.locator("#explorer-dimensions option").last.evaluate("option => option.disabled")


def test_hover_and_legend_show_markup_as_text(page, results):
    rows, texts = rows_drawn(page, results[0], 5), results[0]["text"].to_numpy()
    page.select_option("#explorer-colour", label=COLUMN)
    assert sorted(legend(page)) == sorted(HOSTILE)
    points = results[0]["score"].sel(layer=5).to_numpy()[rows, :2]
    room = np.sort(np.linalg.norm(points[:, None] - points, axis=2))[:, 1]
    for kind in range(len(HOSTILE)):
        loneliest = int(np.where(rows % 3 == kind, room, 0).argmax())
        page.locator(".point").nth(loneliest).hover(force=True)
        expect(page.locator("#explorer-tip strong")).to_have_text(texts[rows[loneliest]])
        expect(page.get_by_role("tooltip")).to_contain_text(f"{SET} · {COLUMN}: {HOSTILE[kind]}")
    assert page.locator("h1").text_content() == f"'mood' in {HOSTILE[0]} and second"
    assert page.locator("b, i, u, s, img[onerror], a[href='#x']").count() == 0


def test_any_column_colours_the_points(page, results):
    rows = rows_drawn(page, results[0], 5)
    assert legend(page) == MOODS[::-1]
    assert trace(page)["marker"]["color"] == np.where(rows % 2, "#0072B2", "#D55E00").tolist()

    page.select_option("#explorer-colour", label="size")
    colours = pd.to_numeric(pd.Series(trace(page)["marker"]["color"]), errors="coerce")
    np.testing.assert_allclose(colours, results[0]["size"][rows], rtol=1e-6)
    assert legend(page) == ["missing"]

    page.select_option("#explorer-colour", label="many")
    marker, named = trace(page)["marker"], legend(page)[:-1]
    values = results[0]["many"].to_numpy()[rows]
    styles = set(zip(values, marker["color"], marker["symbol"], strict=True))
    assert len({(colour, shape) for value, colour, shape in styles if value in named}) == 21
    assert len(styles) == 30


def test_the_probes_score_and_error_colour_the_points(page, results, probes):
    rows = rows_drawn(page, results[0], 5)
    page.select_option("#explorer-colour", label="the probe's score")
    scores = probes[0]["score"].sel(layer=5)[rows]
    np.testing.assert_allclose(trace(page)["marker"]["color"], scores, rtol=1e-4)
    page.select_option("#explorer-colour", label="the probe's error")
    assert sorted(rows[np.array(trace(page)["marker"]["color"]) == "#D55E00"]) == MISPLACED


def test_ticked_data_sets_differ_in_shape(page, results):
    page.get_by_role("checkbox", name="other").check()
    datasets = results[0]["dataset"].to_numpy()[rows_drawn(page, results[0], 5)]
    shapes = set(zip(datasets, trace(page)["marker"]["symbol"], strict=True))
    assert shapes == {(SET, "circle"), ("other", "diamond-open")}
    assert legend(page)[-2:] == [SET, "other"]


def test_a_tooltip_goes_when_the_points_move_beneath_it(page):
    page.locator(".point").first.hover(force=True)
    expect(page.get_by_role("tooltip")).to_be_visible()
    page.locator("#explorer-layer").evaluate("(one) => one.focus({ preventScroll: true })")
    page.keyboard.press("ArrowRight")
    frames(page, 10)
    assert page.get_by_role("tooltip").is_hidden()


def test_the_camera_stays_when_a_control_changes(page):
    turned = turn(page)
    for change in (
        lambda: page.get_by_label("Layer", exact=True).press("ArrowLeft"),
        lambda: page.select_option("#explorer-colour", label="size"),
        lambda: page.get_by_role("checkbox", name="other").check(),
        lambda: page.select_option("#explorer-basis", label="other"),
        lambda: [page.select_option("#explorer-dimensions", view) for view in "23"],
    ):
        change()
        frames(page, 3)
        assert camera(page).expected == turned


def test_so_does_one_that_a_finger_has_moved(browser, path):
    with visit(browser, path, **PHONE) as page:
        page.select_option("#explorer-dimensions", "3")
        page.wait_for_selector("#explorer-plot canvas")
        page.locator("#explorer-plot").scroll_into_view_if_needed()
        before, (x, y) = camera(page), middle(page)
        device = page.context.new_cdp_session(page)
        for kind, right in [("Start", 0), ("Move", 30), ("Move", 60), ("Move", 90), ("End", None)]:
            touches = [] if right is None else [{"x": x + right, "y": y}]
            device.send(
                "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": touches}
            )
            frames(page, 3)
        frames(page, 10)
        turned = camera(page)
        assert turned.expected != before
        page.select_option("#explorer-colour", label="size")
        frames(page, 3)
        assert camera(page).expected == turned


def test_a_link_opens_the_same_view(browser, path, page):
    page.get_by_role("checkbox", name="other").check()
    page.get_by_label("Layer", exact=True).press("ArrowRight")
    page.select_option("#explorer-colour", label=COLUMN)
    turned = turn(page)
    page.get_by_role("button", name="Copy a link").click()
    fragment = page.evaluate("location.hash")
    with visit(browser, path, fragment=fragment) as other:
        assert trace(other) == trace(page)
        assert camera(other).expected == turned
        expect(other.locator("#explorer-plot")).to_be_in_viewport()
    with visit(browser, path, fragment="#explorer?basis=99&layer=x&camera=1&probe=7") as other:
        assert len(trace(other)["x"]) == N


@pytest.mark.parametrize("view", "23")
def test_a_view_is_saved_as_an_image_with_its_points(page, view):
    page.select_option("#explorer-dimensions", view)
    name, content = saved(page, page.get_by_role("button", name="Save as PNG"))
    picture = imread(io.BytesIO(content))[200:]
    assert name == "explorer_layer_5.png"
    assert (picture[..., 0] - picture[..., 2] > 0.4).sum() > 1000


def test_three_dimensions_draw_and_hover(page, results):
    page.select_option("#explorer-dimensions", "3")
    page.wait_for_selector("#explorer-plot canvas")
    page.get_by_label("Layer", exact=True).press("ArrowLeft")
    assert trace(page)["type"] == "scatter3d"
    assert sorted(rows_drawn(page, results[0], 2)) == list(range(N))
    for place in np.random.default_rng(0).uniform(-50, 50, (400, 2)) + middle(page):
        page.mouse.move(*place)
        frames(page)
        if page.get_by_role("tooltip").is_visible():
            break
    assert page.locator("#explorer-tip strong").text_content() in results[0]["text"]


def test_the_policy_stops_a_script_that_got_into_the_page(browser, path, tmp_path):
    changed, errors = tmp_path / "changed.html", []
    page = path.read_text(encoding="utf-8")
    changed.write_text(page.replace("<h1>", "<script>window.ran = 1</script><h1>", 1), "utf-8")
    with visit(browser, changed, errors=errors):
        assert any("Content Security Policy" in error for error in errors)


def test_a_large_study_is_sampled_to_fit_and_says_so(browser, results, tmp_path):
    """Twelve bases, each applied to twelve data sets of 1,000 statements, in 80 layers."""
    rng, names = np.random.default_rng(0), [f"set{k}" for k in range(12)]
    large = results[0].isel(layer=[0] * 80, statement=np.arange(12_000) % N)
    large = large.assign_coords(
        layer=np.arange(80),
        dataset=("statement", np.repeat(names, 1000)),
        text=("statement", [f"This is statement {k} of a large study." for k in range(12_000)]),
    )
    large["score"] = xr.zeros_like(large["score"]) + rng.standard_normal((12_000, 80, 3), "f4")
    parameters = results[0].attrs["parameters"]
    study = [large.assign_attrs(parameters=parameters | {"basis": [name]}) for name in names]
    path = report.write(study, tmp_path / "large.html")
    assert path.stat().st_size < 15e6
    with visit(browser, path) as page:
        page.get_by_role("checkbox", name="set2").check()
        own = with_aligned_signs(study[0], "label").isel(statement=slice(3000))
        shown = len(rows_drawn(page, own, 40, tolerance=0.02))
        assert 1000 < shown < 2000
        expect(page.locator("#explorer-status")).to_contain_text(f"A random {shown} of 2000")


def test_long_statements_count_towards_the_size(results):
    letters = np.random.default_rng(0).integers(0x4E00, 0x9FFF, (2 * N, 1000))
    texts = ["".join(map(chr, row)) for row in letters]
    wordy = Context([results[0].assign_coords(text=("statement", texts))])
    assert len(payload([], wordy, 10**7).data) > 120_000
    text = payload([], wordy, 100_000).data
    own, other = json.loads(gzip.decompress(b64decode(text)))["explorer"]["blocks"]
    assert len(text) <= 100_000
    assert len(other["rows"]) < len(own["rows"]) == N
