import pytest

import bayes_sym as bs

BINOMIAL = "p ~ Beta(a, b); x ~ Binomial(n, p)"


@pytest.mark.parametrize(
    ("model", "question", "cause"),
    [
        ("p ~ Beta(a, b); x ~ Binomial(n, q)", {}, "not linked to any other"),
        ("p ~ N(1/2, 1); x ~ Binomial(n, p)", {}, "Truncated"),
        ("p ~ Beta(-1, b); x ~ Binomial(n, p)", {}, "does not hold"),
        ("p ~ Beta(a, b); x ~ Binomial(2.5, p)", {}, "must be an integer"),
        ("p ~ Beta(a, b); p ~ Beta(1, 1); x ~ Binomial(n, p)", {}, "p"),
        ("u ~ N(v, 1); v ~ N(u, 1); x ~ N(u, 1)", {}, "Cyclic dependency"),
        ("p ~ density(1 - 2*p, 0, 1); x ~ Bernoulli(p)", {}, "fails for part"),
        ("r ~ Exp(rate=1); x ~ density(exp(-r*x), 0, oo)", {}, "not 1"),
        ("p ~ Discrete({0.2: 0.5, 0.7: 0.4}); x ~ Bernoulli(p)", {}, "add up to"),
        ("p ~ Mixture({Flat(0, oo): 0.5, Point(1): 0.5}); x ~ Poisson(p)", {}, "improper"),
        (f"{BINOMIAL}; assume a < 0", {}, "contradicts|does not hold"),
        (f"{BINOMIAL}; assume p > 1/2", {}, "for constants"),
        ("p ~ Beta(a, b); x ~ Binomial(5, p); observe x = 7", {}, "outside its support"),
        ("p ~ Beta(a, b); x ~ Binomial(5, p); observe x = 1.5", {}, "count"),
        ("v ~ IG(a, scale=b); x[1..5] ~ N(0, v); observe sum(x) = 3", {}, "not sufficient"),
        ("m ~ Flat; v ~ Flat(0, oo); x[1..n] ~ N(m, v)", {}, "several parameters"),
        ("m ~ Flat; x ~ N(m, 1)", dict(loss="stein"), "fails for part"),
        (BINOMIAL, dict(find="bayes_rsk"), "did you mean bayes_risk"),
        (BINOMIAL, dict(find="quantile"), r"quantile\(level\)"),
        (BINOMIAL, dict(find="interval(95)"), "level"),
        (BINOMIAL, dict(find="probability"), "needs an event"),
        (BINOMIAL, dict(target="a + b"), "no parameter"),
        (BINOMIAL, dict(find="risk", rule="x/n + p"), "cannot depend on the parameter"),
        (BINOMIAL, dict(find="risk", loss="zero_one"), "hit_or_miss"),
    ],
)
def test_invalid_input_error_names_cause(model, question, cause):
    with pytest.raises(bs.InvalidInput, match=cause):
        bs.Problem(model, **question).solve()
