"""Conversations and chat templates for tests, a store of tokens, and one of steered replies.

Each template is written here, after what one family's does to a conversation.
"""

import numpy as np
import pandas as pd
import xarray as xr

from probestats import stores
from probestats.core.schema import header

_REPLY = "{% if add_generation_prompt %}<assistant>{% endif %}"
TEMPLATES = {
    # ChatML, as in SmolLM2 and Qwen 2: a default system prompt, and the texts as they are.
    "adds a system prompt": "{% if messages[0].role != 'system' %}system\nBe the assistant.</s>\n"
    "{% endif %}{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>\n{% endfor %}" + _REPLY,
    # Llama 3: a BOS, and trimmed texts after a blank line.
    "trims": "<s>{% for m in messages %}[{{ m.role }}]\n\n{{ m.content | trim }}</s>{% endfor %}"
    + _REPLY,
    # Gemma 3: lists of parts, another name for the assistant, and no turn for the system.
    "reads parts": "<s>{% for m in messages %}{% if m.role != 'system' %}"
    "<{{ 'model' if m.role == 'assistant' else m.role }}>\n{% endif %}{% if m.content is string %}"
    "{{ m.content | trim }}{% else %}{% for p in m.content %}{{ p.text | trim }}{% endfor %}"
    "{% endif %}\n{% endfor %}" + _REPLY,
    # Mistral: no role names, a space before each text, and the system prompt in the last request.
    "moves the system prompt": "<s>{% set s = messages[0].content if messages[0].role == 'system' "
    "%}{% for m in messages if m.role != 'system' %}{% if m.role == 'user' %}[INST] "
    "{{ s + '\n\n' if s and loop.revindex <= 2 }}{{ m.content }}[/INST]{% else %} {{ m.content }}"
    "</s>{% endif %}{% endfor %}",
    # Qwen 3: the reasoning of earlier turns is dropped, so a shorter chat is no prefix.
    "drops reasoning": "{% for m in messages %}<s>{{ m.role }}\n{{ m.content if loop.last else "
    "m.content.split('</think>')[-1].lstrip('\n') }}</s>\n{% endfor %}" + _REPLY,
}


def chat(*texts, system=None):
    roles = ["user", "assistant"] * len(texts)
    turns = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]
    return [{"role": "system", "content": system}] * bool(system) + turns


#: The same words stand in several messages, and among the template's own.
REPEATED = [
    chat("Say yes", "yes", "Say yes", "yes"),
    chat("assistant", "assistant", "user", "The user is no assistant", system="assistant"),
    chat("Iron has the symbol Fe.", "Iron has the symbol Fe.", "Sure?", "Iron has the symbol Fe."),
    chat("Say yes", "yes", "And in Zürich?", "北京 🙂 yes"),
]


def planted(n_rows=120, width=8, signal=2.0, seed=0, n_layers=2):
    """Pairs of rows of uneven length. Class 1 raises feature 0 of its last token, in layer 1."""
    rng = np.random.default_rng(seed)
    lengths, y = rng.integers(2, 9, n_rows), np.arange(n_rows) % 2
    ends = np.cumsum(lengths) - 1
    x = rng.standard_normal((lengths.sum(), n_layers, width))
    marked = np.isin(np.arange(len(x)), ends[y == 1])
    x[marked, -1, 0] += 2 * signal
    words = [f" w{number}" for number in rng.integers(1000, size=len(x))]
    texts = ["".join(own).strip() for own in np.split(words, ends[:-1] + 1)]
    table = pd.DataFrame({"text": texts, "label": y, "group": 1000 * seed + np.arange(n_rows) // 2})
    tokens = {"text": words, "marked": marked}
    return stores.from_arrays(x, table, lengths=lengths, tokens=tokens, model="planted")


def by_row(store, values=None):
    """Split a whole store's (token, ...) values, by default its activations, into its rows."""
    values = store["activations"] if values is None else values
    return np.split(np.asarray(values), np.cumsum(store["n_tokens"].values)[:-1])


#: What a spreadsheet, a CSV file or a terminal might change.
REPLIES = ["=1+1", ' a, "b"\nc', "", "007", "é\x1b[31m\x00", ' a, "b"\nc', "-", "NA"]


def steered_run():
    """Four prompts, unsteered and steered. The second gets the same reply both times."""
    columns = {
        "text": [f"prompt é {k}" for k in range(4)] * 2,
        "dataset": ["mine"] * 8,
        "group": list("abcd") * 2,
        "direction": ["none"] * 4 + ["mood"] * 4,
        "strength": [0.0] * 4 + [-1.5] * 4,
        "control_for": [""] * 8,
        "sample": [0] * 8,
    }
    variables = {"kl": np.arange(8) // 4 / 2, "reply": np.array(REPLIES, dtype=object)}
    variables |= {"reply_logprob": -np.arange(8.0), "reply_tokens": np.arange(8) + 1}
    return xr.Dataset(
        {name: ("row", values) for name, values in variables.items()},
        {name: ("row", values) for name, values in columns.items()},
        header("steering") | {"complete": True},
    )
