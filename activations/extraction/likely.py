"""The `likely` control: text that is probable or improbable, and neither true nor false."""

from __future__ import annotations

from typing import Any

import pandas as pd
import torch

from ...core.errors import ProbestatsError
from ...core.limits import check_limits
from ...core.progress import progress_bar
from ...core.table import as_table
from ..parameters import documented
from ..runtime.loading import DeviceMap, Loading, ModelSource
from ..runtime.logits import logits_at
from ..runtime.models import Model
from ..runtime.prompting.prompts import Prompter
from ..runtime.runner import Runner

_SAMPLED_TOGETHER = 32
_FRUITLESS_ROUNDS = 10


@documented
def likely(
    model: ModelSource,
    *,
    tokenizer: Any = None,
    n_texts: int = 500,
    max_tokens: int = 30,
    rank: int = 100,
    rng: int = 0,
    revision: str | None = None,
    device: str | None = None,
    device_map: DeviceMap = None,
    dtype: str | torch.dtype | None = None,
    trust_remote_code: bool = False,
    progress: bool = True,
) -> pd.DataFrame:
    """Have a model write text that ends in its most likely, or in an unlikely, token.

    This is a control for probes of truth, which may only have found "probable text". Extract the
    table into the same store as your statements. `analysis.alignment` and `analysis.transfer`
    then compare its direction and its probe with those of truth.

    Parameters
    ----------
    {model}
    n_texts
        The number of prefixes. Each is sampled freely at temperature 1, and gives two rows.
    max_tokens
        The greatest length of a prefix. The least is a quarter of this.
    rank
        The rank of the unlikely token among all next tokens, where 1 is the most likely.
    rng
        The seed of the sampling.
    {tokenizer, revision, device, device_map, dtype, trust_remote_code}
    {progress}

    Returns
    -------
    pandas.DataFrame
        The data set "likely". The two rows of a prefix are one ``group``: ``label`` 1 ends in the
        most likely token, and 0 in the unlikely one. ``last_logprob`` is that token's
        log-probability.

    Notes
    -----
    The ranks hold for the bare text, so extract it with no template. Texts that would be
    tokenised differently when read again are left out, and others are sampled in their place.

    References
    ----------
    Marks and Tegmark (2023). The Geometry of Truth. arXiv:2310.06824.

    Examples
    --------
    Each text comes with a likely and an unlikely last token:

    >>> from probestats import activations
    >>> model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    >>> table = activations.likely(model, n_texts=2, max_tokens=4)
    >>> table["label"].tolist()
    [1, 0, 1, 0]
    """
    check_limits(n_texts=n_texts, max_tokens=max_tokens)
    loading = Loading(tokenizer, revision, device, device_map, dtype, trust_remote_code)
    loaded = loading.load(model)
    loaded.check_predicts("write")
    if (
        n_texts < 1
        or not 2 <= max_tokens < loaded.context - 2
        or not 2 <= rank <= len(loaded.tokenizer)
    ):
        raise ProbestatsError(
            f"n_texts must be at least 1, max_tokens from 2 to {loaded.context - 3}, and rank "
            f"from 2 to {len(loaded.tokenizer)}: got {n_texts}, {max_tokens} and {rank}."
        )
    generator = torch.Generator().manual_seed(rng)
    pairs: dict[str, list[dict[str, Any]]] = {}
    fruitless = 0
    with loaded.evaluating(), progress_bar("Writing", n_texts, show=progress) as advance:
        while len(pairs) < n_texts:
            before = len(pairs)
            prefixes = _sample_prefixes(loaded, max_tokens, generator)
            for prefix, rows in _endings(loaded, prefixes, rank):
                if len(pairs) < n_texts:
                    pairs[prefix] = rows
            advance(len(pairs) - before)
            fruitless = 0 if len(pairs) > before else fruitless + 1
            if fruitless == _FRUITLESS_ROUNDS:
                raise ProbestatsError(
                    f"{loaded.name} gave only {len(pairs)} usable texts; the rest repeat, or "
                    "change when tokenised again. Ask for fewer, or raise max_tokens."
                )
    return as_table(
        pd.DataFrame([row for rows in pairs.values() for row in rows]), dataset="likely"
    )


def _sample_prefixes(model: Model, max_tokens: int, generator: torch.Generator) -> list[str]:
    """Sample text from the start of a document."""
    tokenizer = model.tokenizer
    starts = (tokenizer.bos_token_id, tokenizer.eos_token_id, 0)
    # In a chat model the BOS may open a turn, after which it writes a role and not prose.
    start = tokenizer.get_vocab().get("<|endoftext|>", next(t for t in starts if t is not None))
    ids = torch.full((_SAMPLED_TOGETHER, 1), start)
    name = model.cache_argument
    cache = None
    for _ in range(max_tokens):
        inputs = (ids if cache is None else ids[:, -1:]).to(model.device)
        cached: dict[str, Any] = {} if cache is None else {name: cache}
        output = model.network(input_ids=inputs, use_cache=True, **cached)
        cache = getattr(output, name, None)
        logits = output.logits[:, -1, : len(tokenizer)].float().cpu()
        logits[:, tokenizer.all_special_ids] = -torch.inf
        ids = torch.cat(
            [ids, torch.multinomial(logits.softmax(dim=-1), 1, generator=generator)], dim=1
        )
    lengths = torch.randint(
        max(max_tokens // 4, 1), max_tokens + 1, (len(ids),), generator=generator
    )
    texts = (
        tokenizer.decode(row[1 : 1 + length]).strip()
        for row, length in zip(ids, lengths, strict=True)
    )
    return [text for text in texts if text and _is_plain(text)]


def _endings(
    model: Model, prefixes: list[str], rank: int
) -> list[tuple[str, list[dict[str, Any]]]]:
    """Rank next tokens on the text as `extract` will see it, and keep what survives as text."""
    if not prefixes:
        return []
    prompter = Prompter(model)
    tokenizer = model.tokenizer
    prompts = prompter.encode(prefixes, prefixes)
    sequences = [prompt.open_ids for prompt in prompts]
    kept = {}
    for batch in Runner(model, batch_tokens=None, share_prefixes=False).batches(sequences):
        for row, logits in zip(batch.rows, logits_at(model, batch, batch.ends), strict=True):
            logprobs = logits.float().log_softmax(dim=-1)
            tokens = logprobs.topk(rank).indices[[0, -1]].tolist()
            wanted = [[*sequences[row], token] for token in tokens]
            texts = [tokenizer.decode(ids[prompts[row].written[0] :]) for ids in wanted]
            if set(tokens) & set(tokenizer.all_special_ids) or not all(map(_is_plain, texts)):
                continue
            again = [prompt.open_ids for prompt in prompter.encode(texts, texts)]
            if again == wanted:
                kept[row] = [
                    {
                        "text": text,
                        "label": label,
                        "group": prefixes[row],
                        "last_logprob": logprobs[token].item(),
                    }
                    for text, label, token in zip(texts, (1, 0), tokens, strict=True)
                ]
    return [(prefixes[row], kept[row]) for row in sorted(kept)]


def _is_plain(text: str) -> bool:
    """Say whether text is unchanged by being saved as CSV and read again."""
    return text == text.strip() and "\ufffd" not in text and text.replace("\n", "").isprintable()
