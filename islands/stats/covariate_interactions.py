"""Interactions of a SNP with a covariate. They are reported, but do not enter the predictive model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from islands.preprocessing.null_model import MEDIAN_CHI_SQUARE
from islands.preprocessing.pca import MIN_SNP_COUNT
from islands.stats.conditional_model import ConditionalModel, TermTest
from islands.stats.confirmation import CONFIRMATION_ALPHA, create_confirmation_model
from islands.stats.interactions import InteractionTester
from islands.stats.multiple_testing import SIGNIFICANCE_LEVEL
from islands.stats.terms import create_term

_FAMILY_WEIGHT = 0.05  # of alpha, for the SNPs with a main effect, and again for all SNPs
_TESTED_SNP_COUNT = 8  # for each covariate column
_MAX_SCORE_E_VALUE = 0.1  # beyond it, a SNP is not refitted


class CovariateFinding(NamedTuple):
    snp: int
    row: int  # of the model's covariates
    test: TermTest
    beta: float  # on the user's scale, per standard deviation of the SNP and unit of the covariate's column
    confirmation: TermTest  # on that scale
    p_corrected: float


def find_covariate_interactions(
    comparisons: Sequence[ConditionalModel], tester: InteractionTester, row_count: int, linear_count: int
) -> list[CovariateFinding]:
    """Return the significant products of a SNP with one of the first `row_count` covariates, best first.

    Covariates beyond `linear_count` are splines or products. Neither count includes the intercept.
    `comparisons` are the models of a trait, and `tester` counts the inputs.
    """
    if not tester.is_snp.any():
        return []
    findings = (
        finding
        for model in comparisons
        for row in range(1, row_count + 1)
        for finding in _CovariateScan(model, tester, row, linear_count).find_snps(
            row_count * len(comparisons)
        )
    )
    return sorted(findings, key=lambda finding: finding.p_corrected)


@dataclass(frozen=True)
class _CovariateScan:
    """The products of the SNPs with the covariate `row` of `model`."""

    model: ConditionalModel
    tester: InteractionTester
    row: int
    linear_count: int

    def find_snps(self, scan_count: int) -> Iterator[CovariateFinding]:
        """Yield one SNP of each significant locus, corrected for `scan_count` such scans."""
        model, tester = self.model, self.tester
        loci = [locus for locus in model.loci if tester.is_snp[locus]]
        ranked = np.argsort(-self._statistics, kind="stable")[:_TESTED_SNP_COUNT].tolist()
        reported: list[int] = []
        for snp in dict.fromkeys([*loci, *ranked]):
            if tester.find_lead(model, reported, snp) in reported:
                continue
            test_count = scan_count * (len(loci) if snp in loci else tester.families.input_count)
            score_p = model.create_test(self._statistics[snp] / self._inflation, 1).p
            if score_p * test_count > _MAX_SCORE_E_VALUE:
                continue
            test, beta, confirmation = self._test_product(snp)
            p_corrected = test.p * test_count / _FAMILY_WEIGHT
            if p_corrected <= SIGNIFICANCE_LEVEL and confirmation.p < CONFIRMATION_ALPHA:
                reported.append(snp)
                yield CovariateFinding(snp, self.row, test, beta, confirmation, p_corrected)

    @cached_property
    def _statistics(self) -> np.ndarray:
        """Each candidate's score statistic, or 0 if it is no SNP."""
        return np.where(self.tester.is_snp, self.model.scan_products(self.model.covariates[self.row]), 0)

    @cached_property
    def _inflation(self) -> float:
        """Ancestry or a shared environment that differs by the covariate inflates all SNPs."""
        statistics = self._statistics[self.tester.is_snp]
        if len(statistics) < MIN_SNP_COUNT:
            return 1.0
        return max(float(np.median(statistics)) / MEDIAN_CHI_SQUARE, 1.0)

    def _test_product(self, snp: int) -> tuple[TermTest, float, TermTest]:
        """Return the test of `snp` times the covariate, then its coefficient and test on the user's scale.

        Both are adjusted for their products with the other covariates and with the selected exposures.
        """
        model, is_snp = self.model, self.tester.is_snp
        covariate, (genotype,) = model.covariates[self.row], model.encoder.get_contrasts(2 * snp)
        exposures = [model.encoder.get_contrasts(2 * locus) for locus in model.loci if not is_snp[locus]]
        linear_covariates = np.delete(model.covariates[: self.linear_count + 1], [0, self.row], axis=0)
        others = np.vstack([linear_covariates, *exposures])
        covariates = np.vstack([model.covariates, others * genotype, others * covariate, covariate**2])
        reduced = replace(model, covariates=covariates).add_terms(create_term([snp], True))

        def add_product(base: ConditionalModel) -> ConditionalModel:
            return replace(base, covariates=np.vstack([covariate * genotype, base.covariates]))

        extended, restored = add_product(reduced), create_confirmation_model(reduced)
        test = extended.test_against(reduced)
        test = extended.create_test(test.chi_square / (self._inflation * extended.estimate_bias(1)), test.df)
        confirmation = add_product(restored)
        return test, confirmation.compute_coefficient(0), confirmation.test_against(restored)
