import numpy as np
import pytest
from scipy import stats
from scipy.special import gamma

import bayes_sym as bs

BINOMIAL = bs.Model("theta ~ Beta(a, b); x ~ Binomial(n, theta)")
POISSON = bs.Model("theta ~ Gamma(a, rate=b); x[1..n] ~ Poisson(theta)")


def test_evaluation_for_million_trials():
    actual = BINOMIAL.posterior().evaluate(a=2, b=3, n=10**6, x=400_000, theta=0.4002)
    assert actual == pytest.approx(stats.beta(400_002, 600_003).pdf(0.4002), rel=1e-9)


def test_evaluation_for_million_observations():
    counts = np.random.default_rng(1).poisson(3, 10**6)
    assert POISSON.estimator().evaluate(a=2, b=1, x=counts) == pytest.approx(
        (2 + counts.sum()) / (1 + 10**6), rel=1e-13
    )


def test_evaluation_in_far_tail():
    result = bs.Model("theta ~ Flat; x ~ N(theta, 1)").probability("theta > 30")
    assert result.evaluate(x=0) == pytest.approx(stats.norm.sf(30), rel=1e-10, abs=0)


def test_a_density_takes_a_grid_and_is_zero_outside_its_support():
    grid = np.array([-0.5, 0.2, 0.7, 1.5])
    assert BINOMIAL.posterior().evaluate(a=2, b=3, n=4, x=1, theta=grid) == pytest.approx(stats.beta(3, 6).pdf(grid))


@pytest.mark.parametrize(
    ("values", "named"),
    [
        (dict(a=2, b=1, x=[3, -1]), "of x is outside"),
        (dict(a=2, b=1, x=[3, 1.5]), "must be an integer"),
        (dict(a=-2, b=1, x=[3]), "of a is outside"),
        (dict(a=2, x=[3]), "value for b"),
        (dict(a=2, b=1, x=3), "x is a sample"),
        (dict(a=2, b=1, x=[3, 1], n=5), "2 entries"),
        (dict(a="2", b=1, x=[3]), "not a finite number"),
        (dict(a=2, b=1, x=[3, float("nan")]), "not a finite number"),
    ],
)
def test_invalid_value_error_names_argument(values, named):
    with pytest.raises(bs.InvalidInput, match=named):
        POISSON.estimator().evaluate(**values)


def test_data_impossible_for_all_parameters_are_rejected():
    result = bs.Model("theta ~ Uniform(0, 1); x ~ Uniform(0, theta)").estimator()
    with pytest.raises(bs.InvalidInput, match="of x is outside"):
        result.evaluate(x=2)


@pytest.mark.parametrize("find", ["ml", "mode", "mean", "median"])
def test_data_impossible_under_all_prior_atoms(find):
    model = "N ~ Discrete({10: 1/3, 20: 1/3, 30: 1/3}); x ~ DiscreteUniform(1, N)"
    result = bs.Problem(model, find=find).solve()
    assert result.evaluate(x=25) == 30
    with pytest.raises(bs.InvalidInput, match="x <= 30"):
        result.evaluate(x=35)
    with pytest.raises(bs.InvalidInput, match="cannot arise"):
        bs.Problem(f"{model}; observe x = 35", find=find).solve()


def test_observed_covariates_in_risks():
    counts = "theta ~ Gamma(2, rate=3); y[1..3] ~ Poisson(t[i]*theta); observe t = [2, 0.5, 4]"
    line = "b ~ N(0, 4); y[1..3] ~ N(b*t[i], 1); observe t = [1, 2, 3]"
    assert bs.Problem(counts, find="fisher_information").solve().evaluate(theta=2) == pytest.approx(6.5 / 2)
    assert bs.Problem(line, find="bias").solve().evaluate(b=2) == pytest.approx(2 * 14 / 14.25 - 2)
    assert bs.Problem(line, find="bayes_risk").solve().evaluate() == pytest.approx(1 / 14.25)


def test_observed_covariates_bound_the_data():
    result = bs.Model("p ~ Beta(2, 2); y[1..3] ~ Binomial(m[i], p); observe m = [1, 2, 3]").estimator()
    assert result.evaluate(y=[1, 2, 0]) == pytest.approx(5 / 10)
    with pytest.raises(bs.InvalidInput, match="outside its range"):
        result.evaluate(y=[2, 0, 0])


def test_change_point_model():
    y = np.array([4, 5, 4, 1, 0, 4, 3, 1, 0, 0, 1, 0])
    model = f"""k ~ DiscreteUniform(1, 11); a ~ Gamma(2, rate=1); b ~ Gamma(2, rate=1)
        y[1..12] ~ Poisson(Piecewise((a, i <= k), (b, True))); observe y = {y.tolist()}"""
    indices = np.arange(1, 12)
    weights = np.array(
        [np.prod([gamma(2 + s.sum()) / (1.0 + len(s)) ** (2 + s.sum()) for s in np.split(y, [k])]) for k in indices]
    )
    assert bs.Problem(model, target="k").solve().evaluate() == pytest.approx(indices @ weights / weights.sum())
    assert bs.Problem(model, target="k", find="mode").solve().expr == indices[weights.argmax()]


def test_zero_weight_atom_and_empty_parentheses_have_no_effect():
    listed = bs.Model("N ~ Discrete({1: 0, 2: 1/2, 3: 1/2}); x ~ Poisson(N)").estimator()
    weights = stats.poisson([2, 3]).pmf(1)
    assert listed.evaluate(x=1) == pytest.approx(weights @ [2, 3] / weights.sum())
    assert bs.Model("theta ~ Flat(); x ~ N(theta, 1)").estimator().evaluate(x=1.5) == 1.5


def test_risk_with_parameter_both_free_and_bound():
    risk = bs.Problem("theta ~ Uniform(lo, hi); x ~ Binomial(4, theta^2)", find="risk", loss="absolute").solve()
    grid = np.linspace(0.25, 0.75, 200_001)
    areas = np.cumsum(stats.binom.pmf(np.arange(5)[:, None], 4, grid**2), axis=1)
    medians = np.array([grid[np.searchsorted(area, area[-1] / 2)] for area in areas])
    true = abs(medians - 0.5) @ stats.binom.pmf(np.arange(5), 4, 0.25)
    assert risk.evaluate(lo=0.25, hi=0.75, theta=0.5) == pytest.approx(true, rel=1e-4)


@pytest.mark.parametrize("find", ["mode", "ml", "median"])
def test_index_dependent_piecewise_stays_inside_product(find):
    model = "k ~ DiscreteUniform(1, 2); y[1..3] ~ Poisson(Piecewise((4, i <= k), (1, True)))"
    result = bs.Problem(model, find=find).solve()
    assert (result.evaluate(y=[4, 5, 0]), result.evaluate(y=[4, 0, 0])) == (2, 1)


def test_the_two_headed_coin():
    assert bs.Model("t ~ Discrete({1: 1/2, 1/2: 1/2}); x ~ Binomial(n, t)").bayes_risk().evaluate(n=4) == pytest.approx(
        1 / 136
    )
    three = bs.Model("t ~ Discrete({0: 1/5, 1/2: 2/5, 1: 2/5}); x ~ Binomial(3, t)")
    assert three.bayes_risk(loss="zero_one").evaluate() == pytest.approx(0.1)


def test_count_quantiles_are_integers_at_tie():
    assert bs.Model("N ~ DiscreteUniform(1, 4); x ~ Bernoulli(N/4); observe x = 1").find("interval", 0.8).expr == (1, 4)
    assert bs.Model("N ~ Geometric(1/5, start=1); x ~ Binomial(N, 1/2)").find("median").evaluate(x=2) == 4


def test_the_next_observation_has_the_next_index():
    actual = bs.Model("b ~ N(0, 1); y[1..3] ~ N(b*i, 1)").find("predictive").evaluate(y=[1, 2, 3], y_new=3)
    assert actual == pytest.approx(stats.norm(4 * 14 / 15, np.sqrt(1 + 16 / 15)).pdf(3))


def test_atom_on_boundary_of_density_support():
    mixed = bs.Model("t ~ Mixture({Point(1): 1/2, Beta(1, 1): 1/2}); x ~ Binomial(4, t)")
    marginal, first = np.array([1, 1, 1, 1, 6]) / 10, np.array([1, 2, 3, 4, 35]) / 60
    assert mixed.bayes_risk().evaluate() == pytest.approx(2 / 3 - (first**2 / marginal).sum())


def test_failed_integral_does_not_fall_back_to_less_accurate_search():
    rule = bs.Model("theta ~ Laplace(0, h); x ~ Cauchy(theta, s)").estimator(loss="linex(c)", target="-theta")
    with pytest.raises(bs.NotDerived):  # on the edge of convergence
        rule.evaluate(c=1, h=1, s=40, x=136.29274433287566)


def test_values_consistent_with_observations_are_accepted():
    assert bs.Model("t ~ N(0, 1); x ~ N(t, 1); observe x = 0.3").estimator().evaluate(x=0.1 + 0.2) == 0.15
    rule = bs.Model("t ~ Gamma(2, rate=1); x[1..n] ~ Poisson(t); observe x = [1, 2]").estimator()
    assert rule.evaluate(x=[1, 2]) == pytest.approx(5 / 3)
    with pytest.raises(bs.InvalidInput, match="observes"):
        rule.evaluate(x=[5, 6])


def test_full_conditional_accepts_all_parameter_values():
    conditional = bs.Model("a ~ N(0, 1); b ~ N(a, 1); c ~ N(b, 1); x ~ N(c, 1)").find("full_conditional", target="a")
    assert conditional.evaluate(x=1, a=2, b=1, c=0) == pytest.approx(stats.norm(0.5, 0.5**0.5).pdf(2))
