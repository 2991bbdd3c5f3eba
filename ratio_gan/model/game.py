"""How strongly a penalty holds a loss, for comparing runs."""

from typing import Any

from ratio_gan.losses import RatioLoss, analysis
from ratio_gan.penalties import Penalty


def weight(penalty: Penalty) -> float:
    """λ: the first weight among the penalty's terms, or 0 if none has one."""
    return next((float(term.arguments()["weight"]) for term in penalty.terms() if "weight" in term.arguments()), 0.0)


def effective_weight(loss: RatioLoss, penalty: Penalty) -> float | None:
    """How strongly the penalty holds log r near 0. It takes a loss with a ratio, and terms of the form λ·‖∇D‖²."""
    terms: list[Any] = [term for term in penalty.terms() if getattr(term, "squared_share", None)]
    if not (terms and loss.has_ratio):
        return None
    total = sum(term.weight * term.squared_share * analysis.effective_weight(loss, term.on) for term in terms)
    return float(f"{total:.12g}")


def describe(gan: Any) -> dict[str, Any]:
    """What tells the runs of a comparison apart."""
    effective = effective_weight(gan.loss, gan.penalty)
    return {"loss": str(gan.loss), "weight": weight(gan.penalty), "effective": effective, "seed": gan.seed}
