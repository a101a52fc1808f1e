"""What the tests of analysis/ share: the analyses, data with planted effects, and plain NumPy."""

from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit

from probestats import analysis, statements, stores

#: The analyses of a store, with options that suit the fixture ``topics``.
ANALYSES = {
    "pca": analysis.pca,
    "probe": partial(analysis.probe, n_resamples=40),
    "transfer": analysis.transfer,
    "cosine": partial(analysis.cosine, against=["other", "negated"], whiten=True),
    "alignment": analysis.alignment,
    "decompose": analysis.decompose,
    "erase": partial(analysis.erase, concept="logprob"),
}
NEED_LABELS = sorted(set(ANALYSES) - {"pca"})
#: A data set of ``topics`` and its negation.
TWINS = ["topic0", "neg_topic0"]

#: Analyses that can stream a layer, and analyses that hold it whole.
STREAMING = {
    "pca": partial(analysis.pca, basis=["topic0", "topic2"]),
    "probe": partial(analysis.probe, n_resamples=200, baselines=False),
    "transfer": analysis.transfer,
    "cosine": partial(analysis.cosine, against=["other", "negated"]),
    "alignment": analysis.alignment,
    "decompose": analysis.decompose,
}
WHOLE = {
    "logistic": partial(analysis.probe, method="logistic", datasets="topic0", n_resamples=20),
    "whitened": partial(analysis.alignment, whiten=True),
    "erase": partial(analysis.erase, concept="other"),
}
#: Gigabytes in which no layer fits.
TINY_MEMORY = 1e-5

#: One layer's scores, without resamples or baselines.
quick_probe = partial(analysis.probe, layers=0, n_resamples=0, baselines=False)


def value(result, metric, name="estimate", **labels):
    return result[name].sel(metric=metric, **labels).to_numpy()


def interval(result, metric, **labels):
    return tuple(value(result, metric, name, **labels).item() for name in ("ci_low", "ci_high"))


def assert_close(actual, expected, **tolerances):
    """Like NumPy's ``assert_allclose``, which also passes arrays that are empty or all NaN."""
    assert np.isfinite(np.asarray(expected)).any(), "There is no number to compare."
    np.testing.assert_allclose(actual, expected, **tolerances)


def assert_same_result(actual, expected):
    assert expected["estimate"].notnull().any(), "There is no number to compare."
    # Resamples are float32, and their sums are taken in another order.
    xr.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)
    assert actual.attrs == expected.attrs, (actual.attrs, expected.attrs)


def rows_of(store, *datasets):
    return store.isel(statement=np.isin(store["dataset"], datasets))


def mean_difference(store, layer=0):
    x = store["activations"].sel(layer=layer).to_numpy().astype(float)
    y = store["label"].to_numpy()
    return x[y == 1].mean(axis=0) - x[y == 0].mean(axis=0)


def cosine_between(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def noise_for(builtin_names):
    """Built-in statements, with activations that are pure noise."""
    table = statements.load(builtin_names)
    return stores.from_arrays(np.random.default_rng(0).standard_normal((len(table), 4)), table)


def forecasts(n=1000, temperature=1.0, seed=0):
    """Predictions that are calibrated at temperature 1, and overconfident above it."""
    rng = np.random.default_rng(seed)
    logit = rng.normal(0, 1.5, n)
    correct = (rng.random(n) < expit(logit)).astype(int)
    return pd.DataFrame({"p_true": expit(logit * temperature), "correct": correct})


N_STEERED = 400


def steering_outcomes(skill=2.0, n_controls=0):
    """Another tool's table: a good direction at two strengths, a weak one, and controls."""
    rng = np.random.default_rng(0)
    rows, n_groups = np.arange(N_STEERED), N_STEERED // 4
    label, group = rows % 2, rows // 4
    logit = skill * (2 * label - 1) + rng.standard_normal(n_groups)[group]
    logit += rng.standard_normal(N_STEERED)
    response = 1 + rng.standard_normal(n_groups)[group] / 2
    runs = [
        ("good", 0, 0, ""),
        ("weak", 0, 0, ""),
        ("good", 0.5, 1.5, ""),
        ("good", 1, 3, ""),
        ("weak", 1, 1, ""),
    ]
    runs += [(f"r{k}", 1, gain, "good") for k, gain in enumerate(np.linspace(-1, 3.1, n_controls))]
    parts = []
    for direction, strength, gain, control_for in runs:
        p = expit(logit + (1 - 2 * label) * gain * response)
        columns = {
            "text": [f"s{row}" for row in rows],
            "label": label,
            "group": group,
            "direction": direction,
            "strength": strength,
            "p_true": 0.9 * p,
            "p_false": 0.9 * (1 - p),
            "control_for": control_for,
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


N_QUESTIONS, _WIDTH = 240, 10
_BOOSTS = {"none": 0.0, "relevant": 1.0, "irrelevant": 0.0}


def question_store(model="a", seed=0):
    """Layer 1 holds each question's ease. In "hard", the same ease gives fewer right answers.

    The questions come without a context first, then with a relevant and an irrelevant one.
    """
    rng = np.random.default_rng(seed)
    ease = rng.standard_normal(N_QUESTIONS)
    hard = np.arange(N_QUESTIONS) >= N_QUESTIONS // 2
    names = [f"question {i}" for i in range(N_QUESTIONS)]
    tables, activations = [], []
    for condition, boost in _BOOSTS.items():
        share = rng.binomial(20, expit(3 * (ease + boost) - 2 * hard)) / 20
        columns = {
            "question": names,
            "group": names,
            "condition": condition,
            "share_correct": share,
            "text": [f"{name} {condition}" for name in names],
            "label": share > 0.5,
            "correct": (share > 0.5) * 1,
            "dataset": np.where(hard, "hard", "easy"),
            "entropy": rng.standard_normal(N_QUESTIONS),
        }
        tables.append(pd.DataFrame(columns))
        x = 0.3 * rng.standard_normal((N_QUESTIONS, 2, _WIDTH))
        x[:, 1, 0] += ease + boost
        activations.append(x)
    return stores.from_arrays(np.concatenate(activations), pd.concat(tables), model=model)


def fact_store(model="a"):
    """Truth lies along feature 1 in layer 0, and along feature 0, like ease, in layer 1."""
    rows = np.arange(200)
    y = rows % 2
    x = 0.3 * np.random.default_rng(2).standard_normal((200, 2, _WIDTH))
    x[:, 0, 1] += 0.3 * y
    x[:, 1, 0] += y
    table = pd.DataFrame(
        {
            "text": [f"fact {row}" for row in rows],
            "label": y,
            "dataset": "facts",
            "group": rows // 2,
        }
    )
    return stores.from_arrays(x, table, model=model)


def perfect_answers(store):
    """Unsteered outcomes of a model that ranks every true statement above every false one."""
    outcomes = pd.DataFrame({name: store[name].values for name in ("text", "label", "group")})
    p_true = 0.1 + 0.7 * outcomes["label"] + np.linspace(0, 0.1, len(outcomes))
    return outcomes.assign(direction="", strength=0, p_true=p_true, p_false=0.05)


COLOURS = np.array(["red", "green", "blue", "grey"])
TOPICS = np.array(["art", "law", "sea"])


def any_targets(n=180, width=10, seed=0, model="m"):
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
