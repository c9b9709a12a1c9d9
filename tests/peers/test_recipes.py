"""The recipes of the manual give what pandas gives, and padding modes what SciPy gives."""

import doctest

import numpy as np
import pandas as pd
import pytest
from comparison import sample
from scipy import ndimage

import jaxpool

pytestmark = pytest.mark.lightly_optimized


@pytest.fixture(scope="module")
def recipes(pytestconfig):
    """The functions that the page defines."""
    names, page = {}, (pytestconfig.rootpath / "docs/recipes.md").read_text("utf-8")
    for example in doctest.DocTestParser().get_examples(page):
        if example.source.startswith(("def ", "import ")):
            exec(example.source, names)
    return names


@pytest.mark.parametrize("least", [1, 3, 5])
def test_rolling_statistics(recipes, least):
    x = np.where(sample((60, 3), seed=1) > 0.2, np.nan, 1000 + sample((60, 3)))
    windows = pd.DataFrame(np.float64(x)).rolling(5, min_periods=least)
    mean, std = recipes["rolling"](x, 5, least)
    np.testing.assert_allclose(mean, windows.mean(), rtol=1e-6)
    np.testing.assert_allclose(std, windows.std(), rtol=1e-4)


def test_the_mean_of_the_two_middle_values(recipes):
    x = sample((40,))
    expected = pd.Series(x).rolling(4).median()[3:]
    np.testing.assert_allclose(recipes["middle"](x, 4), expected, atol=1e-6)


MODES = {
    "symmetric": "reflect",
    "reflect": "mirror",
    "replicate": "nearest",
    "circular": "wrap",
    "zeros": "constant",
}
FILTERS = {
    "max_pool": ndimage.maximum_filter,
    "min_pool": ndimage.minimum_filter,
    "avg_pool": ndimage.uniform_filter,
}


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize(
    "modes", [("replicate", "circular"), ("symmetric", "zeros"), ("reflect", "symmetric")]
)
def test_scipy_with_a_mode_for_each_axis_and_an_even_size(name, modes):
    x = sample((7, 2, 9))
    expected = FILTERS[name](x, (3, 4), mode=[MODES[mode] for mode in modes], axes=(0, 2))
    actual = getattr(jaxpool, name)(x, (3, 4), 1, "SAME_LOWER", padding_mode=modes, axis=(0, 2))
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_scipys_default_for_a_median():
    x = sample((8, 9))
    actual = jaxpool.median_pool(x, 5, 1, "SAME", padding_mode="symmetric", layout="HW")
    np.testing.assert_array_equal(actual, ndimage.median_filter(x, 5))
