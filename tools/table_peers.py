"""Other ways to a density ratio of two frames, each set up with care. Each returns its estimate of log r."""

from collections.abc import Callable

import lightgbm
import numpy as np
import pandas as pd
from sklearn import compose, linear_model, model_selection, pipeline, preprocessing


class Problem:
    """Both sides as one classification, in five folds."""

    def __init__(self, top: pd.DataFrame, bottom: pd.DataFrame, seed: int) -> None:
        self.x, self.y = pd.concat([top, bottom], ignore_index=True), np.repeat([1, 0], [len(top), len(bottom)])
        self.folds = list(model_selection.StratifiedKFold(5, shuffle=True, random_state=seed).split(self.y, self.y))
        self.prior = np.log(len(top) / len(bottom))
        self.texts = [name for name, column in self.x.items() if not pd.api.types.is_numeric_dtype(column)]
        self.numbers = [name for name in self.x if name not in self.texts]
        self._types = {name: pd.CategoricalDtype(self.filled(self.x)[name].unique()) for name in self.texts}

    def filled(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame.fillna(dict.fromkeys(self.texts, "(missing)")).astype(dict.fromkeys(self.texts, object))

    def typed(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame = self.filled(frame)
        known = {name: frame[name].where(frame[name].isin(kind.categories)) for name, kind in self._types.items()}
        return frame.assign(**known).astype(self._types)

    def indicators(self, frame: pd.DataFrame) -> pd.DataFrame:
        gaps = {f"no {name}": frame[name].isna() for name in self.numbers if self.x[name].isna().any()}
        return pd.get_dummies(self.typed(frame).assign(**gaps).fillna(self.x[self.numbers].median())).astype(float)


def boosted(top: pd.DataFrame, bottom: pd.DataFrame, seed: int) -> Callable:
    """Five members, stopped early, of 4 or 12 leaves by their held-out loss."""
    problem, found = Problem(top, bottom, seed), {}
    options = {"objective": "binary", "learning_rate": 0.06, "min_data_in_leaf": 40, "lambda_l2": 5, "seed": seed}
    options |= {"feature_fraction": 0.8, "bagging_fraction": 0.7, "bagging_freq": 1, "num_threads": 1, "verbose": -1}
    for leaves in (4, 12):
        rows, stop = lightgbm.Dataset(problem.typed(problem.x), problem.y), lightgbm.early_stopping(30, verbose=False)
        result = lightgbm.cv(
            options | {"num_leaves": leaves}, rows, 1500, problem.folds, callbacks=[stop], return_cvbooster=True
        )
        found[result["valid binary_logloss-mean"][-1]] = result["cvbooster"]
    best = found[min(found)]
    return lambda x: (
        np.mean(best.predict(problem.typed(x), raw_score=True, num_iteration=best.best_iteration), 0) - problem.prior
    )


def catboost(top: pd.DataFrame, bottom: pd.DataFrame, seed: int) -> Callable:
    from catboost import CatBoostClassifier

    problem, members = Problem(top, bottom, seed), []
    options = {"iterations": 800, "learning_rate": 0.08, "depth": 4, "one_hot_max_size": 64, "border_count": 128}
    options |= {"early_stopping_rounds": 30, "thread_count": 1, "verbose": False, "allow_writing_files": False}
    x, y = problem.filled(problem.x), problem.y
    for seen, held in problem.folds:
        member = CatBoostClassifier(cat_features=problem.texts, random_seed=seed, **options)
        members.append(member.fit(x.iloc[seen], y[seen], eval_set=(x.iloc[held], y[held])))
    return lambda x: np.mean([one.predict(problem.filled(x), "RawFormulaVal") for one in members], 0) - problem.prior


def splines(top: pd.DataFrame, bottom: pd.DataFrame, seed: int) -> Callable:
    """Additive logistic regression, with its ridge chosen by cross-validation."""
    problem = Problem(top, bottom, seed)
    curve = pipeline.make_pipeline(
        preprocessing.QuantileTransformer(n_quantiles=200), preprocessing.SplineTransformer()
    )
    model = pipeline.make_pipeline(
        compose.make_column_transformer((curve, problem.numbers), remainder="passthrough"),
        linear_model.LogisticRegressionCV(
            Cs=np.logspace(-2, 1, 6), cv=problem.folds, scoring="neg_log_loss", max_iter=300
        ),
    ).fit(problem.indicators(problem.x), problem.y)
    return lambda x: model.decision_function(problem.indicators(x)) - problem.prior


def hep_ml(top: pd.DataFrame, bottom: pd.DataFrame, seed: int) -> Callable:
    from hep_ml.reweight import GBReweighter

    problem = Problem(top, bottom, seed)
    model = GBReweighter(60, 0.1, 3, 100, gb_args={"subsample": 0.6, "random_state": seed})
    model.fit(*(problem.indicators(side).to_numpy() for side in (bottom, top)))

    def weights(x: pd.DataFrame) -> np.ndarray:
        return model.predict_weights(problem.indicators(x).to_numpy())

    return lambda x: np.log(weights(x) / weights(bottom).mean())


ALL = {"LightGBM": boosted, "CatBoost": catboost, "hep_ml": hep_ml, "splines": splines}
