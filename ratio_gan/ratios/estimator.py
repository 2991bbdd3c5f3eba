"""RatioEstimator: the ratio of two densities, from a table of samples of each."""

import dataclasses
import json
import zipfile
from pathlib import Path
from typing import Any, NamedTuple, Self

import keras
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy import special

from ratio_gan import backend, formats, losses, marks, pictures
from ratio_gan.data.tables import frames
from ratio_gan.errors import InputError
from ratio_gan.networks import inspection
from ratio_gan.ratios import terms
from ratio_gan.ratios.encoding import Column, encode
from ratio_gan.ratios.fitting import Fitter
from ratio_gan.ratios.plots import Plots
from ratio_gan.ratios.pool import Pool
from ratio_gan.ratios.report import MAX_LOG_RATIO, Report
from ratio_gan.samples import Batch
from ratio_gan.sampling import check_seed, in_batches
from ratio_gan.storage.destinations import Destination

RECORD, _NETWORK, _OUT_OF_FOLD, PICTURE = "estimator.json", "network.keras", "out_of_fold.npz", "report.png"
_BLOCK = 1024


class Sides(NamedTuple):
    numerator: np.ndarray
    denominator: np.ndarray


class RatioEstimator:
    """Estimates r(x) = g(x) / f(x) from samples of g, the numerator, and of f, the denominator.

    log r starts at 0. A linear term, a quadratic one and a perceptron are fitted in turn, and each
    stays only if it helps on held-out rows. The sizes of the two samples do not enter r.

    Args:
        loss: Any loss that has a ratio.
        network: In place of those terms: a Keras model from the scaled columns to one linear unit,
            which is read as log r. Each member of the ensemble is a copy with new weights.
        folds: The members of the ensemble. Each is fitted without one fold of the rows.
        max_steps: The most steps for each term.
        seed: Fixes the folds, the initial weights and the batches.

    Attributes:
        columns: The names of the columns, or None for an array.
        out_of_fold: For each side, every training row's log r from the member that never saw it.
        report: Whether to trust the estimate.
        steps: The steps of each term that stayed.
    """

    def __init__(
        self,
        loss: str | losses.RatioLoss = "B2",
        network: keras.Model | None = None,
        *,
        folds: int = 5,
        max_steps: int = 20_000,
        seed: int = 0,
    ) -> None:
        if folds < 2 or max_steps < 1:
            raise InputError(f"folds must be at least 2 and max_steps at least 1, not {folds} and {max_steps}.")
        self.loss, self.network = losses.get(loss), network
        self.loss.require_ratio()
        self.folds, self.max_steps, self.seed = folds, max_steps, check_seed(seed)
        self._encoding: list[Column] = []

    def fit(
        self,
        numerator: Any,
        denominator: Any,
        numerator_weights: ArrayLike | None = None,
        denominator_weights: ArrayLike | None = None,
    ) -> Self:
        """Each side is an array or a data frame. Frames' columns are matched by name, in any order or letter case."""
        names = frames.shared_names(numerator, denominator)
        top = frames.as_matrix(numerator, names, "the numerator")
        bottom = frames.as_matrix(denominator, names, "the denominator", top.shape[1])
        pool = Pool(top, bottom, (numerator_weights, denominator_weights), self.folds, self.seed)
        encoding = [Column.fit(values, pool.shares, expand=self.network is None) for values in pool.rows.T]
        inputs = encode(encoding, pool.rows)
        with terms.seeded(self.seed):
            candidates = self._terms(inputs.shape[1])
        fit = Fitter(pool, Batch(inputs).__getitem__, self.loss, self.max_steps, seed=self.seed).fit(candidates)

        self._use(encoding, fit.network)
        self.columns, self.steps, self.out_of_fold = names, fit.steps, Sides(*pool.sides(fit.out_of_fold))
        self.report, self._plots = Report.of(pool, fit.out_of_fold), Plots.of(pool, fit.out_of_fold)
        return self

    def log_ratio(self, x: Any) -> np.ndarray:
        """log r for each row: the mean over the ensemble. A frame may have further columns."""
        return self._members(x).mean(axis=1)

    def ratio(self, x: Any) -> np.ndarray:
        """r: the weight that makes a row of the denominator stand for the numerator."""
        return np.exp(self.log_ratio(x))

    def posterior(self, x: Any, prior: float = 0.5) -> np.ndarray:
        """The probability that a row is the numerator's, in a population of which that is the share `prior`."""
        if not 0 < prior < 1:
            raise InputError(f"The prior must lie between 0 and 1, not {prior}.")
        return special.expit(self.log_ratio(x) + special.logit(prior))

    def spread(self, x: Any) -> np.ndarray:
        """The standard deviation of log r over the ensemble. Members share most rows, so it understates the error."""
        return self._members(x).std(axis=1, ddof=1)

    def extrapolated(self, x: Any) -> np.ndarray:
        """Whether each row has a value well outside the range of that column in the fit. Its r is then a guess."""
        return np.any(
            [column.outside(values) for column, values in zip(self._encoding, self._rows(x).T, strict=True)], 0
        )

    def plot(self) -> Figure:
        """Calibration, and each column's histogram before and after weighting."""
        self._require_fit()
        return self._plots.figure(self.columns or [f"column {index}" for index in range(len(self._encoding))])

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Writes a folder that `rg.load` opens. It replaces an earlier estimator, and other files with `overwrite`."""
        self._require_fit()
        record = {
            "format_version": formats.ESTIMATOR,
            "columns": self.columns,
            "settings": {"folds": self.folds, "max_steps": self.max_steps, "seed": self.seed},
            "loss": keras.saving.serialize_keras_object(self.loss),
            "steps": self.steps,
            "report": self.report.as_dict(),
            "encoding": [dataclasses.asdict(column) for column in self._encoding],
            "plots": dataclasses.asdict(self._plots),
        }
        with Destination(folder, marks.ESTIMATOR, overwrite).writing() as draft:
            (draft / RECORD).write_text(json.dumps(record, indent=1))
            self._ensemble.save(draft / _NETWORK)
            np.savez(draft / _OUT_OF_FOLD, **self.out_of_fold._asdict())
            (draft / PICTURE).write_bytes(pictures.png(self.plot()))

    @classmethod
    def load(cls, folder: str | Path, custom_objects: dict[str, Any] | None = None) -> Self:
        folder = Path(folder).expanduser()
        if not (folder / RECORD).is_file():
            raise InputError(f"There is no estimator at {folder}. Give a folder that fit-ratio wrote.")
        try:
            record = json.loads((folder / RECORD).read_bytes())
            formats.check(record["format_version"], formats.ESTIMATOR, str(folder))
            self = cls(
                keras.saving.deserialize_keras_object(record["loss"], custom_objects, safe_mode=True),
                **record["settings"],
            )
            ensemble = keras.models.load_model(folder / _NETWORK, custom_objects, safe_mode=True)
            self._use([Column(**column) for column in record["encoding"]], ensemble)
            with np.load(folder / _OUT_OF_FOLD) as stored:
                self.out_of_fold = Sides(**stored)
            self.columns, self.steps = record["columns"], record["steps"]
            self.report, self._plots = Report.from_dict(record["report"]), Plots(**record["plots"])
        except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{folder} could not be opened: {str(error)[:400]}") from error
        return self

    def _terms(self, inputs: int) -> list[terms.Term]:
        if self.network is None:
            return terms.defaults(inputs, self.folds)
        inspection.check_discriminator(self.network, (inputs,), "the table's rows")
        return [terms.Term(terms.copies(self.network, (inputs,), self.folds, "network"), 0.003, 600, 4800)]

    def _use(self, encoding: list[Column], ensemble: keras.Model) -> None:
        self._encoding, self._ensemble, self._graph = encoding, ensemble, backend.compiled(ensemble, ensemble.variables)

    def _rows(self, x: Any) -> np.ndarray:
        self._require_fit()
        return frames.as_matrix(x, self.columns, "the table", len(self._encoding))

    def _members(self, x: Any) -> np.ndarray:
        rows = self._rows(x)

        def block(rows: np.ndarray) -> np.ndarray:
            # Kernels round differently at different batch sizes, so there is only one.
            padded = np.pad(encode(self._encoding, rows), ((0, _BLOCK - len(rows)), (0, 0)))
            return np.asarray(self._graph(padded), np.float64)[: len(rows)]

        values = in_batches(block, rows, _BLOCK) if len(rows) else np.empty((0, self.folds))
        return values.clip(-MAX_LOG_RATIO, MAX_LOG_RATIO)

    def _require_fit(self) -> None:
        if not self._encoding:
            raise InputError("Call fit() first.")
