import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import integrate, optimize
from scipy.special import expit

import ratio_gan as rg
from ratio_gan.losses import Recipe, analysis
from tests.helpers import IMAGES, small_gan, state
from tests.losses.laws import check_laws
from tests.losses.table import TABLE, WITH_RATIO

FORMULAS = {
    "A1a": ("r", "1/z"),
    "A1b": ("r", "z^-2"),
    "A2": ("sqrt(r)", "1/z**2"),
    "A3": ("r", "1/(z*(1+z))"),
    "MSE": ("r", "1"),
    "B1a": ("log(r)", "1"),
    "B1b": ("log(r)", "exp(-z)"),
    "Exponential": ("log(r)", "exp(-z/2)/2"),
    "B2": ("log(r)", "1/(1+e^z)"),
    "CrossEntropy": ("r/(1+r)", "1/z"),
    "C2": ("r/(1+r)", "1"),
}
U = np.linspace(np.log(0.01), np.log(100), 200)
WIDE = np.linspace(-30, 30, 601)


@pytest.mark.parametrize("name", WITH_RATIO)
def test_it_reproduces_the_table(name):
    loss, (omega, _, phi, psi) = Recipe(*FORMULAS[name]), TABLE[name]
    z = omega(np.exp(U))
    np.testing.assert_allclose(loss.link(U), z, rtol=1e-5)
    np.testing.assert_allclose(loss.phi(U), phi(z) - phi(omega(1)), rtol=1e-4)
    np.testing.assert_allclose(loss.psi(U), psi(z) - psi(omega(1)), rtol=1e-4)
    assert analysis.divergence_name(loss) == analysis.divergence_name(rg.losses.get(name))


@pytest.mark.parametrize(
    ("omega", "rho", "slope"),
    [
        ("r/(1+r)", "1/z", lambda u: expit(-u)),
        ("r/(1+r)", "1/(1-z)", expit),
        ("r/(1+r)", "1", lambda u: expit(u) * expit(-u)),
        ("sqrt(r)", "1/(1+z)", lambda u: expit(u / 2) / 2),
        ("1-exp(-r)", "1/(1-z)", np.exp),  # ω is 1 to any precision from r = 300 on
        ("(r^10-1)/(r^10+1)", "1/(1-z^2)", lambda u: 5 + 0 * u),
    ],
)
@pytest.mark.parametrize("jit_compile", [False, True])
def test_gradients_hold_where_floats_saturate(omega, rho, slope, jit_compile):
    loss = Recipe(omega, rho)

    @tf.function(jit_compile=jit_compile)
    def gradients(u):
        return [tf.gradients(function(u), u)[0] for function in (loss.phi, loss.psi)]

    of_phi, of_psi = gradients(tf.constant(WIDE, "float32"))
    np.testing.assert_allclose(of_psi, slope(WIDE), rtol=1e-4)
    np.testing.assert_allclose(of_phi, -np.exp(WIDE) * slope(WIDE), rtol=1e-4)


def test_a_pair_with_no_closed_forms():
    loss = Recipe("r + log(r)", "1/(1+sqrt(1+z^4))")

    def rho(z):
        return 1 / (1 + np.sqrt(1 + z**4))

    def ratio(z):
        return optimize.brentq(lambda r: r + np.log(r) - z, 1e-9, 1e3, xtol=1e-14)

    for r in (0.02, 0.7, 5, 90):
        end = r + np.log(r)
        np.testing.assert_allclose(loss.psi(np.log(r)), integrate.quad(rho, 1, end)[0], rtol=2e-4)
        np.testing.assert_allclose(
            loss.phi(np.log(r)), -integrate.quad(lambda z: ratio(z) * rho(z), 1, end)[0], rtol=2e-4
        )


@pytest.mark.parametrize("seed", range(6))
def test_random_recipes_obey_the_laws(seed):
    random = np.random.RandomState(seed)
    terms = ["log(r)", "r^0.4", "r/(2+r)", "asinh(r)", "-1/sqrt(r)", "atan(log(r))", "log1p(r)", "tanh(r)"]
    omega = " + ".join(f"{random.uniform(0.2, 2):.2f}*{term}" for term in random.choice(terms, 3, replace=False))
    rho = random.choice(["1/(1+z^2)", "0.5+sigmoid(z)", "softplus(z/9)", "2+tanh(z)", "1/cosh(z/20)"])
    check_laws(Recipe(omega, f"{random.uniform(0.2, 2):.2f}*({rho})"))


@pytest.mark.parametrize("omega", ["log(r)^3", "sign(log(r))*abs(log(r))^(1/3)", "tanh(r)", "exp(r)"])
def test_level_steep_and_saturating_transforms_are_accepted(omega):
    assert analysis.optimum_error(Recipe(omega, "1/(1+z^2)")) < 1e-3


@pytest.mark.parametrize(
    ("omega", "rho", "message"),
    [
        ("1/r", "1", "slope at r = 1.01 is -"),
        ("2", "1", "slope at r = 1.01 is 0"),
        ("r*exp(-r/50)", "1", r"slope at r = 50\.\d"),
        ("1/(7-r)", "1", r"drops near r = 7\.\d"),
        ("sqrt(r-0.5)", "1", r"no finite real value at r = 0\.49"),
        ("r", "3-z", r"is -0\.\d+ at z = 3\.0"),
        ("log(r)", "z^2", "is 0 at z = 0 "),
        ("r", "(z-2)^2", "is 0 at z = 2 "),
        ("r", "abs(z-2)", "is 0 at z = 2 "),
        ("log(r)", "1/z", "no finite real value at z = 0 "),
        ("z", "1", "its variable is 'r'"),
        ("2r", "1", "write 2\\*r"),
        ("ln(r)", "1", "Unknown function 'ln'"),
        ("r + 9^9^9^9", "1", "no finite real value"),
        ("r + 1e999", "1", "no finite real value"),
        ("r" + "+r" * 100, "1", "at most 200"),
        ("open('made', 'w')", "1", "cannot be part"),
        ("r.real", "1", "cannot be part"),
        ("[r][0]", "1", "cannot be part"),
        ("r if r else 1", "1", "cannot be part"),
        ("(lambda: r)()", "1", "cannot be part"),
        ("r * 1j", "1", "cannot be part"),
    ],
)
def test_a_bad_pair_is_refused_with_the_place(omega, rho, message, tmp_path):
    with pytest.raises(rg.errors.InputError, match=message):
        Recipe(omega, rho)
    assert not list(tmp_path.iterdir())


def test_it_trains_under_xla_and_is_saved_as_its_formulas():
    plain, compiled = (small_gan(loss=Recipe("sqrt(r)", "1/(1+z)"), jit_compile=jit) for jit in (False, True))
    for gan in (plain, compiled):
        gan.fit(IMAGES, batch_size=8, verbose=0)
    np.testing.assert_allclose(state(compiled), state(plain), atol=1e-4)
    plain.save("gan.keras")
    loss = keras.models.load_model("gan.keras").loss
    assert (loss.omega, loss.rho) == ("sqrt(r)", "1/(1+z)") and str(rg.losses.get(str(loss))) == str(loss)


def test_nan_stays_nan():
    assert np.isnan(Recipe("r", "1").psi([np.nan, 0])).tolist() == [True, False]
