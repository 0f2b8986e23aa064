"""scikit-learn estimators. Each uses one process and no MPI, so scikit-learn can run them in parallel."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from islands.api import Analysis
from islands.config.job import make_job
from islands.data.study import TraitKind
from islands.errors import IslandsError
from islands.io import encode_sequences, extract_input_values, load_study_from_arrays
from islands.parallel.communicator import Communicator
from islands.polygenic.scoring import compute_background_offsets, list_background_inputs
from islands.progress import Progress
from islands.workflows.runner import run_job

_SEED_RANGE = 1_000_000


class _Estimator(BaseEstimator):
    def __init__(
        self,
        *,
        method: str = "gpnn",
        preset: str = "default",
        folds: int = 10,
        demes: int | None = None,
        population: int | None = None,
        generations: int | None = None,
        migrate_every: int | None = None,
        max_nodes: int | None = None,
        screen_order: int | None = None,
        pcs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.method = method
        self.preset = preset
        self.folds = folds
        self.demes = demes
        self.population = population
        self.generations = generations
        self.migrate_every = migrate_every
        self.max_nodes = max_nodes
        self.screen_order = screen_order
        self.pcs = pcs
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _validate_inputs(self, X: Any, *, reset: bool) -> Any:
        """Validate `X`, and return it as a data frame that preserves its column names and dtypes."""
        import pandas as pd

        array = X if hasattr(X, "iloc") and X.ndim == 2 and X.size else _validate_array(X, self)
        validate_data(self, X if hasattr(X, "columns") else array, reset=reset, skip_check_array=True)
        names = getattr(self, "feature_names_in_", range(self.n_features_in_))
        return pd.DataFrame(array).set_axis(names, axis=1)

    def _validate_trait(self, y: Any, dtype: type | None) -> np.ndarray:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        y = check_array(y, ensure_2d=False, dtype=dtype, ensure_min_samples=2, input_name="y")
        return column_or_1d(y, warn=True)

    def _fit_study(
        self,
        X: Any,
        y: np.ndarray,
        groups: Any,
        kind: TraitKind,
        max_fold_count: int,
        labels: tuple[str, ...] = (),
    ) -> Self:
        """Run the analysis. If `labels` is not empty, `y` holds indices into it."""
        check_consistent_length(X, y, groups)
        settings = self.get_params()
        seed = settings.pop("random_state")
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(_SEED_RANGE)
        try:
            job = make_job(settings | {"seed": seed})
            study = load_study_from_arrays(X, y, kind=kind, groups=groups)
            if labels:
                study = replace(study, trait=replace(study.trait, labels=labels))
            if study.groups is not None:
                max_fold_count = min(max_fold_count, study.groups.max() + 1)
            fold_count = min(job.search.folds, max(int(max_fold_count), 2))
            job = replace(job, search=replace(job.search, folds=fold_count))
            self.analysis_ = Analysis(run_job(job, Communicator(), Progress(), study))
        except IslandsError as error:
            raise ValueError(str(error)) from error
        self.loci_ = self.analysis_.loci
        return self

    def _predict_scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "analysis_")
        X, results = self._validate_inputs(X, reset=False), self.analysis_.results
        model, background = results.model, results.background
        variables = [model_input.input for model_input in model.inputs] + list_background_inputs(background)
        try:
            X = encode_sequences(X, self.analysis_.stored.setup.sequence_encoder)
            # A training fold may lack the 3 that shows a column to be a count, and not a SNP.
            values = extract_input_values(X, variables, nearest_call=True)
        except IslandsError as error:
            raise ValueError(str(error)) from error
        model_values, background_values = np.split(values, [len(model.inputs)])
        offsets = compute_background_offsets(background, background_values) if background else None
        return model.predict_scores(model_values, np.empty((0, len(X))), offsets)


def _validate_array(X: Any, estimator: BaseEstimator) -> np.ndarray:
    return check_array(X, dtype=None, ensure_all_finite="allow-nan", estimator=estimator, input_name="X")


class IslandsClassifier(ClassifierMixin, _Estimator):
    """Runs a whole analysis in `fit`, for two classes or more. Parameters are those of `islands run`.

    Once fitted, `loci_` names the selected inputs, and `analysis_` is the run.
    """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Run the analysis on inputs `X` and trait `y`. Samples with equal `groups` values share a fold."""
        X, y = self._validate_inputs(X, reset=True), self._validate_trait(y, None)
        check_classification_targets(y)
        self.classes_, codes, class_sizes = np.unique(y, return_inverse=True, return_counts=True)
        if len(class_sizes) == 1:
            raise ValueError(f'y holds one class, "{y[0]}", but must hold two or more')
        max_fold_count = class_sizes.min() if len(class_sizes) == 2 else len(y) // 2
        return self._fit_study(X, codes, groups, "classes", max_fold_count, tuple(map(str, self.classes_)))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the [samples, classes] probabilities for the rows of `X`."""
        scores = self._predict_scores(X)
        return np.c_[1 - scores, scores] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class for each row of `X`."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]


class IslandsRegressor(RegressorMixin, _Estimator):
    """Runs a whole analysis in `fit`, for a quantitative trait. Parameters are those of `islands run`.

    Once fitted, `loci_` names the selected inputs, and `analysis_` is the run.
    """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Run the analysis on inputs `X` and trait `y`. Samples with equal `groups` values share a fold."""
        X, y = self._validate_inputs(X, reset=True), self._validate_trait(y, float)
        return self._fit_study(X, y, groups, "quantitative", len(y) // 2)

    def predict(self, X: Any) -> np.ndarray:
        """Return the predicted trait for each row of `X`."""
        return self._predict_scores(X)[:, 0]
