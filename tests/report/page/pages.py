"""A store with hostile texts, and visits to its report in a browser that has no network."""

from contextlib import contextmanager

import numpy as np
import pandas as pd

from probestats import stores

HOSTILE = [
    "</script><script>window.ran = 1</script>",
    '<img src=x onerror="window.ran = 1"><!-- <script>',
    '<b>bold</b><br><a href="#x">link</a> &lt; %{x} $x^2$ 北京 Crème',
]
SET, COLUMN, LAYERS = "<i>set</i></script>", "<u>kind</u>", [2, 5, 9]
MOODS = ["<s>annoyed</s>", "pleased"]
N = 60
#: Rows of ``SET`` whose activations are those of the other class, the worst first.
MISPLACED = [7, 20]
PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}


def hostile_store():
    """Layer 5 holds the label best."""
    rows = np.arange(2 * N)
    table = pd.DataFrame(
        {
            "text": [f"{HOSTILE[k % 3]} #{k}." for k in rows],
            "label": rows % 2,
            "group": rows // 2,
            "dataset": np.where(rows < N, SET, "other"),
            "mood": np.take(MOODS, rows % 2),
            "label_column": "mood",
            COLUMN: [HOSTILE[k % 3] for k in rows],
            "size": np.where(rows == 3, np.nan, rows / 7),
            "many": [f"v{k % 30}" for k in rows],
        }
    )
    side = rows % 2 - 0.5
    side[MISPLACED] *= [-2, -1]
    x = np.random.default_rng(0).standard_normal((2 * N, 3, 8))
    x[:, :, 0] += np.outer(side, [0.5, 9, 1.5])
    return stores.from_arrays(x, table, layers=LAYERS, model=HOSTILE[0])


@contextmanager
def visit(browser, path, *, errors=None, fragment="", **device):
    """Open a report. It may ask for nothing, run no user's text, and log only into ``errors``."""
    device.setdefault("viewport", {"width": 1200, "height": 1000})
    with browser.new_context(offline=True, **device) as context:
        page, requests, logged = context.new_page(), [], [] if errors is None else errors
        page.set_default_timeout(60_000)
        page.on("console", lambda line: line.type == "error" and logged.append(line.text))
        page.on("pageerror", lambda error: logged.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri() + fragment)
        page.wait_for_selector("body[data-ready]")
        yield page
        assert page.evaluate("window.ran") is None
        assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [
            path.as_uri()
        ]
        assert errors is not None or logged == []


def trace(page, number=0):
    return page.evaluate(f"document.getElementById('explorer-plot').data[{number}]")


def column(page, heading):
    """The cells of one column of the table of statements."""
    selector = "td:first-child" if heading == "statement" else f"td[data-name='{heading}']"
    return page.locator(f"#statements-table tbody {selector}").all_text_contents()


def saved(page, link):
    """Click, and return the name and the bytes of the file that the browser saves."""
    with page.expect_download() as download:
        link.click()
    return download.value.suggested_filename, download.value.path().read_bytes()
