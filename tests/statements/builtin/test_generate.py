from functools import cache

import pytest

from probestats import statements
from probestats.statements.builtin import facts, generate
from probestats.statements.builtin.builtin_names import DATA

load = cache(statements.load)
every_set = pytest.mark.parametrize("name", statements.builtin_names())
every_twin = pytest.mark.parametrize(
    ("name", "subject", "answer"),
    [
        ("cities", "city", "country"),
        ("sp_en_trans", "spanish", "english"),
        ("element_symb", "element", "symbol"),
    ],
)


def test_the_generator_reproduces_the_shipped_files():
    generated = generate.generate()
    assert set(generated) == {
        *statements.builtin_names(),
        *statements.builtin_names(conversations=True),
    }
    for name, frame in generated.items():
        shipped = (DATA / f"{name}.csv").read_text(encoding="utf-8")
        assert frame.to_csv(index=False, lineterminator="\n") == shipped


@every_set
def test_no_statement_is_repeated(name):
    assert load(name)["text"].is_unique


@every_set
def test_every_group_is_balanced(name):
    assert load(name).groupby("group")["label"].mean().eq(0.5).all()


@every_set
def test_a_set_has_one_topic_and_the_polarity_of_its_name(name):
    assert load(name)["negated"].eq(name.startswith("neg_")).all()
    assert load(name)["topic"].nunique() == 1


@every_twin
def test_an_answer_alone_gives_nothing_away(name, subject, answer):
    assert load(name).groupby(["group", answer])["label"].mean().eq(0.5).all()


@every_twin
def test_a_subject_stays_in_one_group(name, subject, answer):
    assert load(name).groupby(subject)["group"].nunique().eq(1).all()


@every_twin
def test_a_statement_is_true_if_it_has_the_correct_answer(name, subject, answer):
    table = load(name)
    assert table["label"].eq(table[answer] == table[f"correct_{answer}"]).all()


@every_twin
def test_a_twin_negates_the_same_facts_row_by_row(name, subject, answer):
    plain, negated = load(name), load(f"neg_{name}")
    assert negated["label"].eq(1 - plain["label"]).all()
    assert negated[["group", subject, answer]].equals(plain[["group", subject, answer]])


def test_a_compounds_label_follows_from_its_parts():
    homes = dict(facts.largest_cities(900))
    for name, rule in (("cities_conj", all), ("cities_disj", any)):
        for row in load(name).itertuples():
            parts = [homes[row.city1] == row.country1, homes[row.city2] == row.country2]
            assert row.label == rule(parts)


@pytest.mark.parametrize("name", ["cities_conj", "cities_disj"])
def test_a_compounds_cities_are_in_one_pair_and_in_no_single_statement(name):
    cities = load(name)[["city1", "city2"]].drop_duplicates().to_numpy().ravel().tolist()
    assert len(set(cities) - set(load("cities")["city"])) == len(cities)


def test_a_comparisons_label_follows_from_its_numbers():
    larger, smaller = load("larger_than"), load("smaller_than")
    assert larger["label"].eq(larger["n1"] > larger["n2"]).all()
    assert smaller["label"].eq(smaller["n1"] < smaller["n2"]).all()


def test_a_comparison_spells_its_numbers_out():
    text = load("larger_than").query("n1 == 99 and n2 == 51")["text"].item()
    assert text == "Ninety-nine is larger than fifty-one."
