import numpy as np
import pytest
import tools
from pages import SET, hostile_store, visit
from playwright.sync_api import sync_playwright

from probestats import analysis, report


@pytest.fixture(scope="session")
def pcas():
    store = hostile_store()
    second = store.assign(activations=np.tanh(store["activations"])).sel(layer=[5])
    return [
        analysis.pca(store, basis=[SET]),
        analysis.pca(store, basis=["other"]),
        analysis.pca(second.assign_attrs(model="second"), datasets="other", n_components=2),
    ]


@pytest.fixture(scope="session")
def probes():
    return [analysis.probe(hostile_store(), datasets=n, n_resamples=0) for n in (SET, "other")]


@pytest.fixture(scope="session")
def path(pcas, probes, tmp_path_factory):
    """The report, with its export beside it."""
    folder = tmp_path_factory.mktemp("page")
    results = [*pcas, *probes, analysis.transfer(hostile_store())]
    return report.write(results, folder / "report.html", export=folder)


@pytest.fixture(scope="module")
def browser():
    program = tools.chromium()
    # Software rendering gives a machine without a graphics card the WebGL that 3-D needs.
    flags = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=flags)
        yield browser
        browser.close()


@pytest.fixture
def page(browser, path):
    with visit(browser, path) as page:
        yield page
