"""A list whose name has a subscript, a prime or a power keeps its index."""

import pytest

import bayes_sym as bs

PRIOR = "theta ~ Gamma(2, rate=1); "


@pytest.mark.parametrize(
    ("entry", "name", "total"),
    [("t_0[i]", "t_0", 8), ("t_{0}[i]", "t_0", 8), ("t₀[i]", "t_0", 8), ("t'[i]", "t'", 8), ("t^2[i]", "t", 34)],
)
def test_index_after_a_script_is_not_a_factor(entry, name, total):
    rule = bs.Model(PRIOR + f"x[1..n] ~ Poisson({entry}*theta)").estimator()
    assert rule.evaluate(x=[1, 2], **{name: [3, 5]}) == pytest.approx(5 / (1 + total))


def test_samples_may_have_numbered_names():
    model = bs.Model(PRIOR + "x_1[1..n] ~ Poisson(theta); x_2[1..m] ~ Poisson(2*theta)")
    assert model.estimator().evaluate(x_1=[1, 2], x_2=[4]) == pytest.approx(9 / 5)
    assert model.risk(rule="x_1[1]").evaluate(theta=3, n=2, m=1) == pytest.approx(3)


@pytest.mark.parametrize("entry", ["sqrt(t)[i]", "t [i]"])
def test_detached_index_is_rejected(entry):
    with pytest.raises(bs.NotationError, match="follow a name"):
        bs.Model(PRIOR + f"x[1..n] ~ Poisson({entry}*theta)")


def test_square_brackets_still_group():
    assert bs.Model(PRIOR + "x ~ Poisson(a_0[1 + c]*theta)").estimator().evaluate(a_0=2, c=1, x=3) == pytest.approx(1)


def test_uppercase_constant_is_not_the_list_of_that_letter():
    rule = bs.Model(PRIOR + "x[1..n] ~ Poisson(t[i]*theta/T)").estimator()
    assert rule.evaluate(x=[1, 2], t=[3, 5], T=2) == pytest.approx(1)
    assert bs.Model("p ~ U(0, 1); k[1..N] ~ Bin(n[i], p)").estimator().evaluate(k=[1, 2], n=[2, 4]) == pytest.approx(
        0.5
    )


@pytest.mark.parametrize("entry", ["t_{1i}", "t_{i1}", "t_{i,2}", "t_{i-1}", "t_{ij}"])
def test_compound_subscript_is_not_a_constant(entry):
    with pytest.raises(bs.NotationError, match="one constant"):
        bs.Model(PRIOR + f"x[1..n] ~ Poisson({entry}*theta)")


def test_time_in_a_target_is_not_the_sample_of_that_letter():
    model = bs.Model(PRIOR + "t[1..n] ~ Exp(rate=theta)")
    assert model.estimator(target="reliability(T)").evaluate(t=[1, 2], T=4) == pytest.approx(1 / 16)
    assert model.estimator(target="theta*sum(T)").evaluate(t=[1, 2]) == pytest.approx(3)
    with pytest.raises(bs.NotationError, match="whole sample"):
        model.estimator(target="exp(-theta*t)")


def test_numeric_index_of_a_scalar_is_not_a_factor():
    with pytest.raises(bs.NotationError, match="takes no index"):
        bs.Model(PRIOR + "x ~ Poisson(theta)").estimator(target="theta[2]")
