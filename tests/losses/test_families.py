import keras
import numpy as np
import pytest

import ratio_gan as rg
from ratio_gan.losses import A1, B1, C2, Monotone, Recipe, analysis
from tests.losses.laws import check_laws
from tests.losses.table import WITH_RATIO

RAW = np.linspace(-6, 6, 25)


@pytest.mark.parametrize("seed", range(5))
def test_random_members_obey_the_laws_and_equal_their_recipes(seed):
    alpha, beta, c = np.random.RandomState(seed).uniform((0.4, -1.5, 0.3), (1, 1, 2)).round(3).tolist()
    u = np.linspace(-4, 4, 20)
    for loss, omega, rho in [
        (A1(alpha, beta), f"r^{alpha}", f"z^{beta}"),
        (B1(alpha, beta / 2), f"log(r)/{alpha}", f"exp(-{beta / 2}*z)"),
        (C2(beta), "r/(1+r)", f"(1-z)^{beta}"),
        (Monotone(c), f"(r^{c}-1)/(r^{c}+1)", "1"),
    ]:
        check_laws(loss)
        recipe, raw = Recipe(omega, rho), loss.raw_output(u)
        np.testing.assert_allclose(loss.link(raw), recipe.link(u), rtol=1e-4)
        np.testing.assert_allclose(analysis.centred(loss, raw), analysis.centred(recipe, u), rtol=2e-4)


@pytest.mark.parametrize("text", ["A1(0.3, -1)", f"A1(0.3, {-1 - 1 / 0.3})", "B1(2, 0)", "B1(2, 2)", "C2(-1)"])
def test_special_cases_obey_the_laws_and_reload(text):
    loss = keras.losses.deserialize(keras.losses.serialize(rg.losses.get(text)))
    check_laws(loss)
    assert str(loss) == text


@pytest.mark.parametrize(
    ("member", "name", "factor"),
    [
        ("A1(1, -1)", "A1a", 1),
        ("a1(alpha=1, beta=-2)", "A1b", 1),
        ("A1(1, 0)", "MSE", 1),
        ("A1(0.5, -2)", "A2", 1),
        ("B1(1, 0)", "B1a", 1),
        ("B1(1, 1)", "B1b", 1),
        ("B1(1, 0.5)", "Exponential", 2),
    ],
)
def test_the_table_s_rows_are_members(member, name, factor):
    found, expected = (np.array(analysis.centred(rg.losses.get(it), RAW)) for it in (member, name))
    np.testing.assert_allclose(found, factor * expected, atol=1e-9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A1", r"as A1\(alpha, beta\)"),
        ("A1(1, gamma=2)", "Write the loss"),
        ("B2(1)", "as B2,"),
        ("C2(open('x'))", "plain values"),
        ("C2(1)(2)", "plain values"),
        ("C2('1')", "finite number"),
        ("B1(0, 1)", "alpha must be a positive"),
        ("Monotone(-1)", "c must be a positive"),
    ],
)
def test_bad_parameters(text, message):
    with pytest.raises(rg.errors.InputError, match=message):
        rg.losses.get(text)


@pytest.mark.parametrize("name", WITH_RATIO)
def test_effective_weights_and_raw_outputs(name):
    loss, u = rg.losses.get(name), np.linspace(-60, 30, 91)
    expected = {"A3": 2, "B2": 2, "Exponential": 2, "A2": 1 / 2, "C2": 1 / 4, "CrossEntropy": 1 / 8}.get(name, 1)
    assert analysis.effective_weight(loss) == pytest.approx(expected, rel=1e-5)
    np.testing.assert_allclose(loss.log_ratio(loss.raw_output(u)), u, atol=1e-5)


def test_the_check_catches_a_pair_that_reports_the_wrong_ratio():
    class Wrong(rg.losses.A2):
        alpha = 1.0

    assert analysis.optimum_error(Wrong()) > 4 and analysis.optimum_error(rg.losses.A2()) < 1e-4
