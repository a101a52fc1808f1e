"""The one tree beneath extraction, interventions and sampling."""

import numpy as np
import pytest
import tiny_models as tiny
import torch
from plain_runs import CLOSE

from probestats import statements
from probestats.activations.runtime.sharing.prefix_tree import PrefixTree, common_prefix_length


def passes(tree, *sequences, tokens=99, context=99):
    return list(tree.batches(dict(enumerate(sequences)), tokens=tokens, context=context))


def tokens_run(batches):
    return [batch.inputs["input_ids"][0].tolist() for batch in batches]


@pytest.fixture
def cached():
    return PrefixTree(torch.float32, cached=True)


def test_a_node_has_its_depth_as_position_and_sees_only_its_ancestors(cached):
    (batch,) = passes(cached, [5, 6, 7], [5, 8])
    assert tokens_run([batch]) == [[5, 6, 7, 8]]
    assert batch.inputs["position_ids"].tolist() == [[0, 1, 2, 1]]
    visible = batch.inputs["attention_mask"][0, 0] == 0
    assert visible.int().tolist() == [[1, 0, 0, 0], [1, 1, 0, 0], [1, 1, 1, 0], [1, 0, 0, 1]]


def test_without_a_cache_each_pass_runs_its_prefix_again():
    tree = PrefixTree(torch.float32, cached=False)
    assert tokens_run(passes(tree, [5, 6, 7], [5, 8], tokens=3)) == [[5, 6, 7], [5, 8]]


def test_a_repeated_sequence_needs_no_room_in_a_full_pass():
    tree = PrefixTree(torch.float32, cached=False)
    assert tokens_run(passes(tree, [5, 6], [5, 6], tokens=2)) == [[5, 6]]


def test_with_a_cache_a_prefix_is_run_once(cached):
    assert tokens_run(passes(cached, [5, 6, 7], [5, 8], tokens=3)) == [[5, 6, 7], [8]]


def test_a_cached_last_token_is_run_again_for_its_logits(cached):
    passes(cached, [5, 6, 7])
    assert tokens_run(passes(cached, [5, 6])) == [[6]]


def test_a_pass_and_its_past_fit_in_the_context(cached):
    batches = passes(cached, [5, 6, 7], [5, 6, 8], [5, 6, 9], context=4)
    assert [batch.inputs["attention_mask"].shape[-1] for batch in batches] == [4, 3]


def test_owned_nodes_are_shared_with_no_other_owner(cached):
    root = cached.extend([], [5])
    first, again, other = (cached.extend(root, [6], owner) for owner in (0, 0, 1))
    assert first == again != other
    assert cached.find([5, 6]) == root


def test_pruned_nodes_give_their_slots_to_new_ones(cached):
    path = cached.extend([], [5, 6, 7])
    cached.prune({path[0]})
    assert cached.find([5, 6, 7]) == path[:1]
    assert set(cached.extend(path[:1], [8, 9])) == set(path)


@pytest.mark.parametrize(
    ("sequences", "length"), [(["abc", "abd", "ab"], 2), (["ab", "ab"], 2), ([[1], [2]], 0)]
)
def test_the_common_prefix_ends_at_a_difference_or_with_the_shortest(sequences, length):
    assert common_prefix_length(*sequences) == length


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize("family", tiny.SHARING)
def test_prefix_trees_are_used_and_change_nothing(family, attention, extract):
    attention = "eager" if family in ("gptj", "gemma2") else attention
    model, sizes = tiny.model(family, attention=attention), []
    model.get_input_embeddings().register_forward_hook(
        lambda _, args, __: sizes.append(args[0].numel())
    )
    table = statements.load("sp_en_trans").head(40)
    shared = extract(model, table=table)
    shared_tokens, sizes[:] = sum(sizes), []
    plain = extract(model, table=table, share_prefixes=False)
    np.testing.assert_allclose(shared["activations"], plain["activations"], **CLOSE)
    np.testing.assert_allclose(shared["logprob"], plain["logprob"], **CLOSE)
    assert shared_tokens < 0.8 * sum(sizes)
