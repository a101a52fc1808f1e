"""Stores with a planted continuous target and planted classes."""

import numpy as np
import pandas as pd

from probestats import stores

COLOURS = np.array(["red", "green", "blue", "grey"])
TOPICS = np.array(["art", "law", "sea"])


def planted(n=180, width=10, seed=0, model="m"):
    """Layer 0 is noise. Layer 1 carries ``size``, whose best R² is 0.8, ``colour`` and the label.

    In the topic "sea", the direction of ``flipped`` is reversed.
    """
    rng, rows = np.random.default_rng(seed), np.arange(n)
    size, code, flipped = rng.standard_normal(n), rng.integers(4, size=n), rng.standard_normal(n)
    topic = TOPICS[rows // 2 % 3]
    x = rng.standard_normal((n, 2, width))
    x[:, 1, 0] += 2 * size
    x[rows, 1, 1 + code] += 3
    x[:, 1, 5] += 4 * (rows % 2)
    x[:, 1, 6] += 3 * flipped * np.where(topic == "sea", -1, 1)
    table = pd.DataFrame(
        {
            "text": [f"row{row}" for row in rows],
            "label": rows % 2,
            "group": rows // 2,
            "size": 100 + 10 * size,
            "colour": COLOURS[code],
            "flipped": flipped,
            "topic": topic,
            "is_test": rows >= 2 * n // 3,
        }
    )
    return stores.from_arrays(x, table, model=model)


def with_column(store, **columns):
    return store.assign_coords({name: ("statement", np.asarray(v)) for name, v in columns.items()})


def layer_of(store, layer=1):
    return store["activations"].sel(layer=layer).to_numpy().astype(float)
