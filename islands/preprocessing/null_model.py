"""The null model of one training set: the response adjusted for covariates and ancestry."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from islands.data.study import Columns, Study
from islands.kernels.contingency import ContingencyTable, compute_extension_gains
from islands.kernels.packed_inputs import PackedInputs, TrainingArrays
from islands.kernels.simd import LANES, allocate_aligned
from islands.kernels.term_set import MAX_ORDER
from islands.preprocessing.candidates import Candidates
from islands.preprocessing.covariates import build_covariate_columns
from islands.preprocessing.pca import MIN_SNP_COUNT
from islands.preprocessing.regression import (
    INTERCEPT_RIDGE,
    WEAK_RIDGE,
    create_training_arrays,
    fit_regression,
    fit_residual_arrays,
    pad_samples,
)
from islands.preprocessing.transforms import (
    break_response_ties,
    build_spline_basis,
    normalize_residuals,
    select_spline_covariates,
)
from islands.traits.families import BINOMIAL, Family, Response

MEDIAN_CHI_SQUARE = 0.4549364  # on one degree of freedom
MEDIAN_ERROR = 2.33  # the standard error of inflation, times the square root of the variant count
_INFLATION_Z = 1.5  # inflation is corrected if it exceeds 1 by this many standard errors
_ANCESTRY_CHI_SQUARE = 12.0  # if one component exceeds it, all are adjusted for, whatever the inflation
_MIN_DEVIANCE = _MIN_DISPERSION = 1e-6
_MIN_INPUT_STD = 1e-3
_CALLS_PER_SWEEP_STEP = 1 << 30  # Python handles signals between the steps


@dataclass(frozen=True)
class AdjustmentDesign:
    """The variables that a null model may adjust for, and the adjustments that are enabled."""

    covariates: Columns
    sex: np.ndarray  # float32[1, samples], or no rows
    components: np.ndarray  # float32[components, samples]
    components_forced: bool = False  # adjust for the components even without evidence of stratification
    variant_count: int = 0  # inflation is measured over this many leading candidates; 0 disables it
    apply_transforms: bool = False  # enables splines, rank transforms of residuals, and binarization

    @classmethod
    def from_study(cls, study: Study) -> "AdjustmentDesign":
        """Return the design with only the covariates and the sex of `study`."""
        no_rows = np.empty((0, study.sample_count), np.float32)
        return cls(study.covariates, no_rows if study.sex is None else study.sex[None], no_rows)

    def build_columns(
        self,
        train_mask: np.ndarray,
        component_count: int | None = None,
        spline_covariates: Iterable[int] = (),
    ) -> np.ndarray:
        """Return [columns, samples]: the covariates encoded for `train_mask`, sex, the first
        `component_count` components (default: all), and a spline for each index in `spline_covariates`."""
        covariate_columns = build_covariate_columns(self.covariates, train_mask)
        splines = (build_spline_basis(self.covariates.values[index]) for index in spline_covariates)
        return np.vstack([covariate_columns, self.sex, self.components[:component_count], *splines])


@dataclass(frozen=True)
class NullModelFit:
    """The model without inputs, fitted to one training set."""

    train_mask: np.ndarray  # bool[samples]
    family: Family  # the response's, or binomial if the response was binarized
    training: TrainingArrays
    null_deviance: float
    residual_df: float
    component_count: int = 0
    spline_covariates: tuple[int, ...] = ()
    initial_inflation: float = np.nan  # before adjustment for the components
    final_inflation: float = np.nan
    pair_inflation: float = 1.0  # divides the statistics of interactions
    exact_values: np.ndarray | None = None  # the response, if `training` holds its residuals instead

    @property
    def response(self) -> Response:
        """What the tests regress, with 0 outside the training set."""
        return Response(self.training.trait if self.exact_values is None else self.exact_values, self.family)


def allocate_table_workspace(packed_inputs: PackedInputs) -> tuple[ContingencyTable, np.ndarray]:
    """Allocate a contingency table for `packed_inputs`, and the gains of adding each input to it."""
    cell_count = 3**MAX_ORDER
    input_count, _, word_count = packed_inputs.planes.shape
    cell_indices, members = allocate_aligned((2, 32 * word_count), np.uint32)
    table = ContingencyTable(
        np.zeros(MAX_ORDER, np.int64),
        cell_indices,
        np.zeros((2, cell_count)),
        np.zeros(cell_count + 1, np.int32),
        members,
        np.zeros((32 * word_count, 2), np.float32),
        allocate_aligned((word_count // LANES, 32, LANES), np.uint32),
    )
    return table, np.zeros((2, input_count + -input_count % LANES), np.float32)


def compute_input_gains(
    packed_inputs: PackedInputs, input_indices: np.ndarray, training: TrainingArrays
) -> np.ndarray:
    """Return [2, inputs]: the genotypic and the trend chi-square, on the residuals of `training`, of adding
    each of `packed_inputs` to the set `input_indices`. Members of the set get -1."""
    table, gains = allocate_table_workspace(packed_inputs)
    order = len(input_indices)
    table.inputs[:order] = input_indices
    input_count, step = (
        len(packed_inputs.planes),
        LANES * (_CALLS_PER_SWEEP_STEP // len(table.members) // LANES),
    )
    for start in range(0, input_count, step):
        stop = min(start + step, input_count)
        compute_extension_gains(
            packed_inputs, order, training.residual, training.weight, table, gains, start, stop
        )
    return gains[:, :input_count]


def fit_null_model(
    candidates: Candidates, response: Response, train_mask: np.ndarray, design: AdjustmentDesign
) -> NullModelFit:
    """Fit `response` in `train_mask` with those adjustments of `design` that are needed.

    Inflation is measured on `candidates`.
    """
    if design.apply_transforms:
        binarized_values = response.family.binarize_boundary_inflated(response.values, train_mask)
        if binarized_values is not None:
            response = Response(binarized_values, BINOMIAL)
    family = response.family
    unadjusted = create_training_arrays(
        response.compute_search_scores(train_mask), train_mask, family.logistic
    )._replace(scaling=_compute_input_scaling(candidates, train_mask))
    fit = _select_adjustments(candidates, unadjusted, response, train_mask, design)
    if not design.apply_transforms:
        return fit
    # Ties are broken first, because the residuals of tied samples are ranked by their covariates alone.
    for transform_response in (break_response_ties, normalize_residuals):
        if family.has_heavy_tails(fit.training.residual[: len(train_mask)][train_mask]):
            transformed = unadjusted._replace(trait=transform_response(fit.training))
            fit = _select_adjustments(candidates, transformed, response, train_mask, design)
    return fit


def extend_null_model(fit: NullModelFit, columns: np.ndarray, offset: np.ndarray) -> NullModelFit:
    """Refit the response of `fit` on `columns`, [columns, samples], in addition to `offset`, [samples]."""
    training = fit.training._replace(offset=pad_samples(np.where(fit.train_mask, offset, 0)))
    extended = _fit_columns(training, fit.response, fit.train_mask, columns)
    return replace(
        fit,
        training=extended.training._replace(has_covariates=fit.family.has_kernel),
        null_deviance=extended.null_deviance,
        residual_df=extended.residual_df,
    )


def is_inflated(inflation: float, variant_count: int) -> bool:
    """Return whether the genomic `inflation` over `variant_count` variants is significantly above 1."""
    return bool(inflation > 1 + _INFLATION_Z * MEDIAN_ERROR / np.sqrt(max(variant_count, 1)))


def _select_adjustments(
    candidates: Candidates,
    unadjusted: TrainingArrays,
    response: Response,
    train_mask: np.ndarray,
    design: AdjustmentDesign,
) -> NullModelFit:
    """Fit the covariates, then add splines and components where each is needed."""

    def fit_design(component_count: int, spline_covariates: tuple[int, ...]) -> NullModelFit:
        columns = design.build_columns(train_mask, component_count, spline_covariates)
        fit = _fit_columns(unadjusted, response, train_mask, columns)
        return replace(fit, component_count=component_count, spline_covariates=spline_covariates)

    fit = fit_design(0, ())
    if design.apply_transforms:
        spline_covariates = select_spline_covariates(design.covariates, fit.training, fit.residual_df)
        if spline_covariates:
            fit = fit_design(0, spline_covariates)
    initial_inflation = final_inflation = _measure_inflation(candidates, fit, design.variant_count)
    if len(design.components) and (
        design.components_forced
        or is_inflated(initial_inflation, design.variant_count)
        or _has_associated_component(design.components, fit)
    ):
        fit = fit_design(len(design.components), fit.spline_covariates)
        final_inflation = _measure_inflation(candidates, fit, design.variant_count)
    return replace(
        fit,
        initial_inflation=initial_inflation,
        final_inflation=final_inflation,
    )


def _compute_input_scaling(candidates: Candidates, train_mask: np.ndarray) -> np.ndarray:
    """Return float32[continuous inputs, 2]: each one's training mean and inverse standard deviation."""
    values = candidates.packed_inputs.continuous_values[:, : len(train_mask)][:, train_mask].astype(float)
    return np.column_stack([values.mean(1), 1 / np.maximum(values.std(1), _MIN_INPUT_STD)]).astype(np.float32)


def _fit_columns(
    unadjusted: TrainingArrays, response: Response, train_mask: np.ndarray, columns: np.ndarray
) -> NullModelFit:
    """Regress the response on `columns`, and scale it to a dispersion of 1."""
    family, intercept = response.family, np.ones((1, len(train_mask)))
    ridge = np.r_[INTERCEPT_RIDGE, np.full(len(columns), WEAK_RIDGE)]
    residual_df = float(max(train_mask.sum() - len(columns) - 1, 1))
    if not family.has_kernel:
        training = fit_residual_arrays(np.r_[intercept, columns], ridge, response, unadjusted)
        deviance = max(float(np.square(training.residual, dtype=float).sum()), _MIN_DEVIANCE)
        exact_values = np.where(train_mask, response.values, 0)
        return NullModelFit(train_mask, family, training, deviance, residual_df, exact_values=exact_values)
    result = fit_regression(np.r_[intercept, columns], ridge, unadjusted)
    dispersion = family.estimate_dispersion(result.deviance, residual_df)
    scale = np.float32(np.sqrt(max(dispersion, _MIN_DISPERSION)))
    training = unadjusted._replace(
        trait=unadjusted.trait / scale,
        offset=result.fit.linear / scale,
        residual=result.fit.residual / scale,
        weight=result.fit.variance,
        has_covariates=bool(len(columns)),
    )
    # A network may rescale the offset, so the null deviance that it is compared with allows that too.
    offset_column = training.offset[None, : len(train_mask)]
    rescaled = fit_regression(np.r_[intercept, offset_column], WEAK_RIDGE, training)
    return NullModelFit(train_mask, family, training, max(rescaled.deviance, _MIN_DEVIANCE), residual_df)


def _measure_inflation(candidates: Candidates, fit: NullModelFit, variant_count: int) -> float:
    """Return the genomic inflation factor of the trend tests, or NaN if there are too few variants."""
    if variant_count < MIN_SNP_COUNT:
        return np.nan
    _, trend_chi_squares = compute_input_gains(candidates.packed_inputs, np.empty(0, int), fit.training)
    return float(np.median(trend_chi_squares[:variant_count])) / MEDIAN_CHI_SQUARE


def _has_associated_component(components: np.ndarray, fit: NullModelFit) -> bool:
    sample_count = len(fit.train_mask)
    scores = (components * fit.training.residual[:sample_count]).sum(1)
    variances = (components**2 * fit.training.weight[:sample_count]).sum(1)
    return bool((scores**2 > _ANCESTRY_CHI_SQUARE * variances).any())
