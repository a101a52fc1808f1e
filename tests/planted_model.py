"""A hand-built Llama in which one direction is causal and another only goes with it.

"yes" and "no" carry +1 or -1 on feature TRUTH and on feature BYSTANDER. Block 1 copies both from
that word to the full stop. Block 3 copies TRUTH alone from the full stop to the colon, where the
head reads it. So at the full stop, the outputs of blocks 1 and 2 carry the answer, and only there.
"""

import numpy as np
import pandas as pd
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

WIDTH, N_NAMES = 64, 80
TRUTH, BYSTANDER, ANSWER, WORD, STOP, CONSTANT, SOURCE_TRUTH, SOURCE_BYSTANDER = range(8)
NAMES = [f"n{k}" for k in range(N_NAMES)]
WORDS = ["yes", "no", ".", "so", ":", "True", "False", *NAMES]
TEMPLATE = "{statement} so : {answer}"


def table(names, dataset):
    rows = [
        (f"{name} {word} .", int(word == "yes"), name) for name in names for word in ("yes", "no")
    ]
    return pd.DataFrame(rows, columns=["text", "label", "group"]).assign(dataset=dataset)


def tokenizer():
    core = Tokenizer(models.WordLevel({word: k for k, word in enumerate(WORDS)}, unk_token="so"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core)


def model():
    config = transformers.LlamaConfig(
        vocab_size=len(WORDS),
        hidden_size=WIDTH,
        intermediate_size=4,
        num_hidden_layers=5,
        num_attention_heads=1,
        max_position_embeddings=16,
    )
    network = transformers.LlamaForCausalLM(config).eval().requires_grad_(False)
    for name, weight in network.named_parameters():
        weight.fill_("norm" in name)
    embed, place = network.model.embed_tokens.weight, WORDS.index
    # A large constant makes the norms all but linear: they divide by 10.
    embed[:, CONSTANT] = 10 * WIDTH**0.5
    for word, sign in (("yes", 1), ("no", -1)):
        embed[place(word), [WORD, SOURCE_TRUTH, SOURCE_BYSTANDER]] = torch.tensor([1.0, sign, sign])
    embed[place("."), STOP] = 1
    # Names add noise to every feature but the flags, and take a share of block 1's attention.
    noise = torch.tensor(
        np.random.default_rng(0).standard_normal((N_NAMES, WIDTH - 8)), dtype=torch.float32
    )
    embed[place("n0") :, 8:] = noise
    embed[place("n0") :, WORD] = 1
    embed[place("n0") :, SOURCE_TRUTH] = noise[:, 0] / 3

    def copy(block, flag, moves, gain):
        attention = network.model.layers[block].self_attn
        # The last coordinate turns most slowly under the rotary embedding.
        attention.q_proj.weight[-1, CONSTANT] = 1
        attention.k_proj.weight[-1, flag] = 200
        for source, target in moves:
            attention.v_proj.weight[source, source] = 10
            attention.o_proj.weight[target, source] = gain

    copy(
        1,
        WORD,
        [(SOURCE_TRUTH, TRUTH), (SOURCE_BYSTANDER, BYSTANDER), *((k, k) for k in range(9, WIDTH))],
        2,
    )
    copy(3, STOP, [(TRUTH, ANSWER)], 1)
    for word, sign in (("True", 1), ("False", -1)):
        network.lm_head.weight[place(word), [ANSWER, CONSTANT]] = torch.tensor([12.0 * sign, 2.0])
    return network
