"""Attention that skips hidden tokens, against PyTorch's with the whole mask."""

import numpy as np
import pytest
import torch

from probestats.activations.runtime.sharing import masks
from probestats.activations.runtime.sharing.prefix_tree import PrefixTree

attention = torch.nn.functional.scaled_dot_product_attention


@pytest.fixture
def blocked(monkeypatch):
    """Note each use of the fast path."""
    calls, attend = [], masks._Blocks.attend
    monkeypatch.setattr(masks._Blocks, "attend", lambda *given: calls.append(1) or attend(*given))
    return calls


def tree(n_rows, length):
    sequences = np.random.default_rng(0).integers(3, size=(n_rows, length)).tolist()
    merged = PrefixTree(torch.float32, cached=False)
    (batch,) = merged.batches(dict(enumerate(sequences)), tokens=2000, context=2000)
    mask = batch.inputs["attention_mask"]
    states = torch.randn(3, 1, 2, mask.shape[-1], 8, generator=torch.Generator().manual_seed(0))
    return mask, mask.clone(), list(states)


@pytest.mark.parametrize(
    ("n_rows", "length", "fast"), [(1, 1, True), (4, 9, True), (61, 11, True), (1, 400, False)]
)
def test_blocks_of_a_tree_attend_as_the_whole_does(n_rows, length, fast, blocked):
    mask, dense, states = tree(n_rows, length)
    output = attention(*states, attn_mask=mask.to("cpu"), scale=0.3, dropout_p=0.0, is_causal=False)
    torch.testing.assert_close(output, attention(*states, attn_mask=dense, scale=0.3))
    assert type(output) is type(dense) is torch.Tensor
    assert len(blocked) == fast


def test_any_other_use_of_the_mask_gets_the_dense_one(blocked):
    mask, dense, (query, key, value) = tree(61, 11)
    bias = torch.rand(dense.shape, generator=torch.Generator().manual_seed(1))
    for use in (
        lambda m: attention(query, key, value, attn_mask=m + bias),
        lambda m: attention(query, key[:, :1], value[:, :1], attn_mask=m, enable_gqa=True),
        lambda m: attention(query[:, :, :9], key, value, attn_mask=m[:, :, :9]),
        lambda m: attention(query, key, value, attn_mask=m.add_(bias)),
    ):
        torch.testing.assert_close(use(mask), use(dense))
    assert not blocked
