"""SymPy symbols are matched by name, and each keyword of `Model` is used or rejected."""

import numpy as np
import pytest
import sympy as sp

import bayes_sym as bs

theta, x, n, a, b, k, j = sp.symbols("theta x n a b k j")
X = sp.IndexedBase("x")
GAMMA_PRIOR = dict(prior=bs.Gamma(a, rate=b), parameter=theta)
COIN = dict(prior=bs.Beta(1, 1), parameter=theta, likelihood=bs.Bernoulli(theta), data=x, size=n)
VALUES = dict(a=2, b=1, x=[1, 2, 3])


def make_positive(name):
    return sp.Symbol(name, positive=True)


def test_rule_matches_sample_by_name():
    model = bs.Model(**GAMMA_PRIOR, likelihood=bs.Exponential(rate=theta), data=make_positive("x"), size=n)
    rule = make_positive("n") / sp.Sum(X[j], (j, 1, n))
    assert model.find("variance", rule=rule).evaluate(n=6, theta=1.5) == pytest.approx(36 * 1.5**2 / (25 * 4))


def test_options_and_arguments_match_by_name():
    model = bs.Model("theta ~ Beta(a, b); x ~ Binomial(n, theta); let k = a + b")
    parameter, values = make_positive("theta"), dict(a=2, b=3, n=5, x=1)
    assert model.estimator((parameter - make_positive("d")) ** 2 / theta).evaluate(**values) == pytest.approx(2 / 9)
    assert model.estimator(target=k * parameter).evaluate(**values) == pytest.approx(1.5)
    assert model.estimator(actions=[1 / make_positive("a"), 1]).evaluate(**values) == pytest.approx(0.5)
    assert model.probability(parameter < 0.5).evaluate(a=2, b=2, n=2, x=1) == pytest.approx(0.5)
    assert model.find("estimator_limit", make_positive("a"), 0).evaluate(b=3, n=5, x=1) == pytest.approx(1 / 8)
    assert bs.general_rule((theta - make_positive("d")) ** 2).expr == bs.general_rule().expr


def test_model_keywords_match_by_name():
    model = bs.Model(
        prior=make_positive("theta") ** (k - 1) * sp.exp(-b * theta),
        likelihood=bs.Poisson(theta),
        parameter=(theta, 0, sp.oo),
        data=x,
        size=sp.Symbol("n", integer=True),
        assume=make_positive("b") > 2,
        observe={sp.Sum(sp.IndexedBase("x", integer=True)[j], (j, 1, n)): 6},
        let={make_positive("k"): 2 * a},
    )
    assert model.estimator().evaluate(a=1, b=3, n=5) == pytest.approx(1)
    with pytest.raises(bs.InvalidInput, match="outside its range"):
        model.estimator().evaluate(a=1, b=1, n=5)


@pytest.mark.parametrize("data", [X, x, (X, 0, sp.oo)])
@pytest.mark.parametrize(
    "likelihood",
    [
        theta**n * sp.exp(-theta * sp.Sum(X[j], (j, 1, n))),
        theta**n * sp.Product(sp.exp(-theta * X[j]), (j, 1, n)),
        theta * sp.exp(-theta * X[j]),
        theta * sp.exp(-theta * x),
    ],
)
def test_likelihood_of_sample_in_each_form(likelihood, data):
    model = bs.Model(**GAMMA_PRIOR, likelihood=likelihood, data=data, size=n)
    assert model.estimator().evaluate(**VALUES) == pytest.approx(5 / 7)


def test_joint_bernoulli_likelihood_determines_sample_size():
    total = sp.Sum(X[j], (j, 1, n))
    model = bs.Model(prior=bs.Beta(1, 1), parameter=theta, likelihood=theta**total * (1 - theta) ** (n - total), data=X)
    assert model.estimator().evaluate(x=[1, 0, 1]) == pytest.approx(3 / 5)


@pytest.mark.parametrize("values", [np.array([True, False, True]), [np.True_, False, 1], np.ma.array([1, 0, 1])])
def test_observe_accepts_booleans_and_unmasked_arrays(values):
    assert bs.Model(**COIN, observe={x: values}).estimator().evaluate() == pytest.approx(3 / 5)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        (dict(likelihood=theta**n * sp.exp(-theta * X[n]), data=X), "single entry"),
        (dict(likelihood=1 / (1 + theta * sp.Sum(X[j], (j, 1, n))), data=X), "not a product"),
        (dict(likelihood=sp.Product(theta ** X[j], (j, 1, k)), data=X), "one size"),
        (dict(prior=sp.DiracDelta(theta - 0.5) / 2 + 0.5, parameter=(theta, 0, 1)), "DiracDelta"),
        (dict(observe={x: np.ma.array([1, 0, 1], mask=[0, 0, 1])}), "masked"),
        (dict(observe={x: [1, float("nan")]}), "missing"),
        (dict(observe={x: None}), "missing"),
        (dict(size=None, censored_after=2), "censored_after"),
        (dict(likelihood={x: bs.Bernoulli(theta)}), "`data`"),
        (dict(likelihood={x: bs.Bernoulli(theta)}, data=None, size={k: n}), "`size`"),
        (dict(assume=a), "`assume`"),
        (dict(assume=sp.Q.positive(a)), "`assume`"),
        (dict(prior=theta > 0), "`prior`"),
        (dict(data=(x, k)), "one variable"),
        (dict(observe=[(x, 1, 2)]), "pairs"),
        (dict(let={theta: a}), "redefines"),
        (dict(let={a: b, b: a}), "itself"),
        (dict(prior=bs.Beta(make_positive("a"), 1 - sp.Symbol("a", negative=True))), "contradictory"),
    ],
)
def test_invalid_keyword_is_rejected(keywords, message):
    with pytest.raises(bs.InvalidInput, match=message):
        bs.Model(**COIN | keywords)


@pytest.mark.parametrize("keyword", ["size", "data", "parameter", "censored_after"])
def test_keyword_is_rejected_beside_text(keyword):
    with pytest.raises(bs.InvalidInput, match=f"`{keyword}` is used only with"):
        bs.Model("theta ~ Beta(1, 1); x ~ Bernoulli(theta)", **{keyword: n})


@pytest.mark.parametrize(
    ("rule", "message"), [(1 / x, "is a sample, not a scalar"), (sp.IndexedBase("z")[1], "no sample")]
)
def test_rule_with_wrong_shape_is_rejected(rule, message):
    with pytest.raises(bs.InvalidInput, match=message):
        bs.Model(**COIN).risk(rule)
