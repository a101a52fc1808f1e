"""The faster kernel: when it is used, that it changes no value, and that it leaves no trace."""

import numpy as np
import pytest
import tiny_models as tiny
import torch
from plain_runs import CLOSE

from probestats.activations.runtime import products
from probestats.stores import ProbestatsError, ProbestatsWarning

pytestmark = pytest.mark.skipif(
    not hasattr(torch.ops.mkldnn, "_linear_pointwise"), reason="This build has no oneDNN."
)


@pytest.fixture
def rows_seen(monkeypatch):
    """The number of rows of each product that oneDNN makes."""
    seen, onednn = [], products.onednn

    def counted(x, *others):
        seen.append(x.shape[:-1].numel())
        return onednn(x, *others)

    monkeypatch.setattr(products, "onednn", counted)
    return seen


@pytest.fixture
def measuring(monkeypatch, tmp_path):
    """Let the product choose, with an empty cache. Return a way to begin a new process."""
    monkeypatch.delenv(products.KERNEL)
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", tmp_path / "assets")

    def restart(gain):
        products._remembered.cache_clear()
        monkeypatch.setattr(products, "_gain", gain)

    yield restart
    products._remembered.cache_clear()


@pytest.mark.parametrize("family", ["llama", "gpt2", "bert"])
def test_both_kernels_give_the_same_store(family, extract, rows_seen, monkeypatch):
    model = tiny.model(family)
    fast, used = extract(model), len(rows_seen)
    monkeypatch.setenv(products.KERNEL, "plain")
    np.testing.assert_allclose(fast["activations"], extract(model)["activations"], **CLOSE)
    assert len(rows_seen) == used > 0


def test_the_model_is_left_as_it_was_after_an_error():
    model = tiny.model("llama")
    with pytest.raises(KeyboardInterrupt), products.fast_products(model):
        raise KeyboardInterrupt
    assert not any("forward" in vars(module) for module in model.modules())


def test_gradients_and_other_types_use_the_usual_kernel(rows_seen):
    single, double = torch.nn.Linear(3, 2), torch.nn.Linear(3, 2).double()
    with products.fast_products(torch.nn.ModuleList([single, double])):
        assert single(torch.ones(1, 3)).requires_grad
        with torch.no_grad():
            double(torch.ones(1, 3).double())
            with torch.autocast("cpu"):
                assert single(torch.ones(1, 3)).dtype == torch.bfloat16
    assert rows_seen == []


@pytest.mark.parametrize("fault", [lambda x, w, b: x @ w.T * 1.01, lambda x, w, b: x.view(-1, 999)])
def test_a_wrong_or_failing_kernel_is_dropped(fault, extract, monkeypatch):
    model = tiny.model("llama")
    expected = extract(model)
    monkeypatch.setattr(products, "onednn", fault)
    with pytest.warns(ProbestatsWarning, match="oneDNN does not give"):
        store = extract(model)
    np.testing.assert_allclose(store["activations"], expected["activations"], **CLOSE)


def test_it_is_used_only_at_the_sizes_where_it_was_faster(measuring, rows_seen):
    measuring(lambda rows: 2 if rows < 100 else 1.05)
    layer = torch.nn.Linear(3, 2)
    with torch.no_grad(), products.fast_products(layer):
        layer(torch.ones(5, 3))
        layer(torch.ones(2, 250, 3))
    assert rows_seen == [5]


def test_a_later_process_keeps_the_choice_whatever_it_would_measure(measuring):
    measuring(lambda rows: 2)
    assert products.onednn_sizes() == ["few", "many"]
    measuring(lambda rows: 1)
    assert products.onednn_sizes() == ["few", "many"]


def test_a_cache_that_cannot_be_written_is_no_error(measuring, tmp_path):
    (tmp_path / "assets").touch()
    measuring(lambda rows: 2)
    assert products.onednn_sizes() == ["few", "many"]


def test_the_measurement_finds_a_kernel_that_fails(monkeypatch):
    assert products._gain(4) > 0
    monkeypatch.setattr(products, "onednn", lambda x, weight: x @ weight)
    assert products._gain(4) == 0


def test_it_is_not_used_where_onednn_is_switched_off(monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    assert products.onednn_sizes() == []


def test_an_unknown_kernel_is_refused(monkeypatch):
    monkeypatch.setenv(products.KERNEL, "fast")
    with pytest.raises(ProbestatsError, match="PROBESTATS_KERNEL"):
        products.onednn_sizes()
