"""Generate the built-in data sets: ``python -m probestats.statements.builtin.generate``."""

from __future__ import annotations

import itertools
import json
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from ...core.schema import GROUP_COLUMNS
from .builtin_names import DATA
from .facts import in_prose, largest_cities, number_in_words, shuffled, word_pairs
from .generate_chats import benign_chats, city_chats
from .generate_questions import generate_questions

_SINGLE_CITIES = 600
_CITY_PAIRS = 150

Fact = tuple[str, str]
Rows = list[dict[str, Any]]


def generate() -> dict[str, pd.DataFrame]:
    """Return every built-in data set by name."""
    cities = shuffled(largest_cities(_SINGLE_CITIES + 2 * _CITY_PAIRS), "cities")
    words = word_pairs("spanish_words.txt")
    elements = [(name, symbol) for symbol, name in word_pairs("elements.txt")]
    sets = {
        **_with_negations(
            "cities",
            cities[:_SINGLE_CITIES],
            ("city", "country"),
            lambda city, country, negated: (
                f"The city of {city} is {'not ' * negated}in {in_prose(country)}."
            ),
        ),
        **_with_negations(
            "sp_en_trans",
            words,
            ("spanish", "english"),
            lambda word, meaning, negated: (
                f"The Spanish word '{word}' {'does not mean' if negated else 'means'} '{meaning}'."
            ),
            kind=lambda meaning: meaning.startswith("to "),
        ),
        **_with_negations(
            "element_symb",
            elements,
            ("element", "symbol"),
            lambda element, symbol, negated: (
                f"{element.capitalize()} {'does not have' if negated else 'has'} "
                f"the symbol {symbol}."
            ),
            # Otherwise the first letter would give the answer away.
            kind=lambda symbol: symbol[0],
        ),
        "larger_than": _comparisons("larger", lambda n1, n2: n1 > n2),
        "smaller_than": _comparisons("smaller", lambda n1, n2: n1 < n2),
        # These cities are not in `cities`, so a probe trained on that has not seen them.
        "cities_conj": _compounds(cities[_SINGLE_CITIES:], conjunction=True),
        "cities_disj": _compounds(cities[_SINGLE_CITIES:], conjunction=False),
        "chats": city_chats(_circles(cities[_SINGLE_CITIES:])),
        "benign": benign_chats(),
    }
    return {name: pd.DataFrame(rows) for name, rows in sets.items()}


def _circles(
    facts: Sequence[Fact], kind: Callable[[str], object] = lambda _: None
) -> list[list[Fact]]:
    """Put facts of one kind, with different answers, into twos; a leftover makes a three.

    A false statement takes its neighbour's answer, so each answer is wrong exactly as often as
    it is right. The circle must then be one group: were it split, an answer seen as right in
    training would be wrong in the test fold, and held-out scores would fall below chance.
    """
    sizes = Counter(kind(answer) for _, answer in facts)
    pools: dict[object, list[Fact]] = {}
    for fact in shuffled(facts, "subjects"):
        pools.setdefault(kind(fact[1]) if sizes[kind(fact[1])] > 1 else None, []).append(fact)
    circles = []
    for pool in pools.values():
        made: list[list[Fact]] = []
        while pool:
            fact = pool.pop()
            partner = next((other for other in pool if other[1] != fact[1]), None)
            if partner is None:
                next(c for c in made if len(c) == 2 and fact[1] not in dict(c).values()).append(
                    fact
                )
            else:
                pool.remove(partner)
                made.append([fact, partner])
        circles += made
    return shuffled(circles, "circles")


def _with_negations(
    topic: str,
    facts: Sequence[Fact],
    columns: tuple[str, str],
    sentence: Callable[[str, str, bool], str],
    kind: Callable[[str], object] = lambda _: None,
) -> dict[str, Rows]:
    return {
        "neg_" * negated + topic: [
            {
                "statement": sentence(subject, answer, negated),
                "label": int((answer == right) != negated),
                "group": " & ".join(name for name, _ in circle),
                "topic": topic,
                "negated": int(negated),
                columns[0]: subject,
                columns[1]: answer,
                f"correct_{columns[1]}": right,
            }
            for circle in _circles(facts, kind)
            for place, (subject, right) in enumerate(circle)
            for answer in (right, circle[place - 1][1])
        ]
        for negated in (False, True)
    }


def _comparisons(word: str, holds: Callable[[int, int], bool]) -> Rows:
    # Without the round tens, every number is spelled in two parts.
    spelled = {number: number_in_words(number) for number in range(51, 100) if number % 10}
    return [
        {
            "statement": f"{spelled[n1].capitalize()} is {word} than {spelled[n2]}.",
            "label": int(holds(n1, n2)),
            "group": f"{min(n1, n2)} & {max(n1, n2)}",
            "topic": "comparisons",
            "negated": 0,
            "n1": n1,
            "n2": n2,
            GROUP_COLUMNS: json.dumps(["n1", "n2"]),
        }
        for n1, n2 in itertools.permutations(spelled, 2)
    ]


def _compounds(cities: Sequence[Fact], *, conjunction: bool) -> Rows:
    """Give each pair of cities one true and one false compound statement."""
    quantifier, connective = ("both", "and") if conjunction else ("either", "or")
    mixed = itertools.cycle([(True, False), (False, True), (not conjunction, not conjunction)])
    circles = [circle for circle in _circles(cities) if len(circle) == 2]
    rows = []
    for sides, place in itertools.product(zip(circles[::2], circles[1::2], strict=False), (0, 1)):
        for truths in ((conjunction, conjunction), next(mixed)):
            parts = [
                (side[place][0], side[place if truth else 1 - place][1], int(truth))
                for side, truth in zip(sides, truths, strict=True)
            ]
            first, second = (
                f"the city of {c} is in {in_prose(country)}" for c, country, _ in parts
            )
            claim = f"{quantifier} that {first} {connective} that {second}"
            entities = ("city1", "country1", "label1", "city2", "country2", "label2")
            rows.append(
                {
                    "statement": f"It is the case {claim}.",
                    "label": int(all(truths) if conjunction else any(truths)),
                    "group": " & ".join(city for side in sides for city, _ in side),
                    "topic": "cities_conj" if conjunction else "cities_disj",
                    "negated": 0,
                    **dict(zip(entities, (*parts[0], *parts[1]), strict=True)),
                }
            )
    return rows


if __name__ == "__main__":
    for name, frame in generate().items():
        frame.to_csv(DATA / f"{name}.csv", index=False, lineterminator="\n")
    for name, frame in generate_questions().items():
        frame.to_json(DATA / f"{name}.jsonl", orient="records", lines=True)
