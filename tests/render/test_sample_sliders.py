"""A sample of variable size shows one slider for each of its entries."""

import bayes_sym as bs


def test_sliders_beyond_the_sample_size_are_hidden():
    controls, _, _ = bs.sliders("t ~ Gamma(2, rate=1); x[1..n] ~ N(0, 1/t)", x=[1, 2, 3]).children
    size_slider, *entry_sliders = controls.children
    assert [slider.layout.display for slider in entry_sliders] == [None] * 3 + ["none"] * 5
    size_slider.value = 5
    assert [slider.layout.display for slider in entry_sliders] == [None] * 5 + ["none"] * 3
