"""Losses built from a transform ω of the likelihood ratio."""

import ast
import inspect

from ratio_gan.errors import InputError, unknown
from ratio_gan.losses.base import RatioLoss
from ratio_gan.losses.families import A1, B1, C2, Monotone
from ratio_gan.losses.named import A2, A3, B2, MSE, A1a, A1b, B1a, B1b, CrossEntropy, Exponential, Hinge, Wasserstein
from ratio_gan.losses.recipe import Recipe

__all__ = ["A1", "B1", "NAMED", "RatioLoss", "Recipe", "get"]

PAPER = (A1a, A1b, A2, A3, MSE, B1a, B1b, Exponential, B2, CrossEntropy, C2, Hinge, Wasserstein)  # in its tables
NAMED: dict[str, type[RatioLoss]] = {loss.__name__: loss for loss in (*PAPER, Monotone)}
_ALL: dict[str, type[RatioLoss]] = {**NAMED, "A1": A1, "B1": B1, "Recipe": Recipe}
_MAX_LENGTH = 500


def get(identifier: str | RatioLoss) -> RatioLoss:
    """The loss of a name in any letter case, with any parameters, as in "B2" or "A1(0.5, beta=-2)"."""
    if isinstance(identifier, RatioLoss):
        return identifier
    name, bracket, rest = str(identifier).partition("(")
    kind = next((kind for known, kind in _ALL.items() if known.lower() == name.strip().lower().replace("_", "")), None)
    if kind is None:
        raise unknown("loss", name, _ALL)
    try:
        given = _arguments(f"loss({rest if bracket else ')'}", kind)
    except (SyntaxError, ValueError, TypeError):
        form = f"{kind.__name__}({', '.join(kind.parameters)})".removesuffix("()")
        raise InputError(f"Write the loss as {form}, with plain values, not as {identifier[:80]!r}.") from None
    return kind(**given)


def choose(name: str, omega: str | None, rho: str | None) -> RatioLoss:
    """The recipe if its formulas are given, and otherwise the named loss."""
    if (omega is None) != (rho is None):
        raise InputError("A recipe needs both --omega and --rho.")
    return get(name) if omega is None or rho is None else Recipe(omega, rho)


def _arguments(text: str, kind: type[RatioLoss]) -> dict:
    call = ast.parse(text, mode="eval").body if len(text) <= _MAX_LENGTH else None
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
        raise ValueError
    signature = inspect.Signature([inspect.signature(kind).parameters[name] for name in kind.parameters])
    keywords = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
    return signature.bind(*map(ast.literal_eval, call.args), **keywords).arguments
