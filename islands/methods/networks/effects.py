"""The regressions of a study that give effect sizes, for a run's findings and for named sets alike."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import TypeVar

import numpy as np

from islands.methods.networks.context import SearchContext
from islands.methods.networks.significance import create_conditional_model
from islands.preprocessing.null_model import NullModelFit
from islands.runfile.schema import EffectSize, Interaction, ScaleEffect
from islands.stats.conditional_model import UNTESTABLE, ConditionalModel, TermTest
from islands.stats.contrasts import ResidualCovariance, build_term_contrasts, compute_wald_tests
from islands.stats.effect_sizes import (
    EffectEstimator,
    Member,
    count_samples,
    describe_member,
    find_own_locus,
    prepare_model,
    reduce_model,
)
from islands.stats.terms import Term, create_term
from islands.stats.variance_model import add_variance_model
from islands.traits import get_trait_model
from islands.traits.families import BINOMIAL, GAUSSIAN, Family, Response

Result = TypeVar("Result")

# By `Family.name`: the family in which the same response gives risk differences.
_RISK_DIFFERENCE_FAMILIES = {BINOMIAL.name: GAUSSIAN}


@dataclass(frozen=True)
class TraitComparison:
    """One comparison of the trait, with the findings that every estimate is adjusted for."""

    context: SearchContext
    label: str  # "" unless the trait has several comparisons
    response: Response
    null_fit: NullModelFit
    sample_mask: np.ndarray
    terms: tuple[Term, ...] = ()
    is_polygenic: bool = False

    @cached_property
    def search_model(self) -> ConditionalModel:
        """The regression on the scale of the search, without a background."""
        offset = np.zeros(len(self.sample_mask))
        return create_conditional_model(self.context, self.null_fit, offset, self.terms, self.sample_mask)

    @cached_property
    def adjusted_model(self) -> ConditionalModel:
        """`search_model` with any polygenic background as its offset."""
        model = self.search_model
        if not self.is_polygenic:
            return model
        residuals, weights = model.expand_samples(np.array([model.residuals, model.root_weights**2]))
        fit = self.context.background.fit_for_search(residuals, weights, self.sample_mask, model.family)
        return replace(model, offset=fit.offset[self.sample_mask].astype(float))

    def fit_covariance(self, model: ConditionalModel, order: int) -> ResidualCovariance | None:
        """Return the residual covariance of `model` for sets of size `order`, if the trait is polygenic."""
        return ResidualCovariance.fit(self.context.background, model, order) if self.is_polygenic else None

    def estimate_effects(self, sets: Sequence[Sequence[Member]], with_strata: bool) -> list[EffectSize]:
        """Return the effect size of each of `sets`; `with_strata` adds the strata and cells of pairs."""
        effects = self._estimate_scale(self.response.family, sets, with_strata)
        differences: Sequence[ScaleEffect | None] = [None] * len(sets)
        if family := _RISK_DIFFERENCE_FAMILIES.get(self.response.family.name):
            differences = self._estimate_scale(family, sets, with_strata)
        return [
            EffectSize(
                loci=[member.name for member in members],
                effect_alleles=[member.effect_allele for member in members],
                other_alleles=[member.other_allele for member in members],
                frequencies=[member.frequency for member in members],
                comparison=self.label,
                samples=int(count_samples(members, self.sample_mask).sum()),
                **effect,
                risk_difference=difference,
            )
            for members, effect, difference in zip(sets, effects, differences, strict=True)
        ]

    def test_tables(self, sets: Sequence[Sequence[Member]]) -> list[TermTest]:
        """Test the table of each of `sets` given its lower-order terms, on the scale of the search.

        In unrelated samples it is the test of a run. A run's single inflation factor is too rough for
        relatives at nominal levels, so those get the mixed model's Wald test.
        """
        tester, model = self.context.create_tester({}), self.search_model

        def build_extension(members: Sequence[Member]) -> tuple[ConditionalModel, Term]:
            candidates = tuple(sorted(member.candidate for member in members))
            reduced = reduce_model(prepare_model(model, members), tester, candidates)
            return reduced, create_term(candidates, True)

        def test_group(group: list[Sequence[Member]], order: int) -> Iterable[TermTest]:
            extensions = map(build_extension, group)
            if covariance := self.fit_covariance(model, order):
                requests = (
                    build_term_contrasts(reduced, term, find_own_locus(model, term))
                    for reduced, term in extensions
                )
                return compute_wald_tests(requests, covariance)
            return (
                tester.correct_test(reduced, reduced.test_extension(term)) for reduced, term in extensions
            )

        tests = _map_by_order(test_group, sets)
        return [
            test
            if tester.can_test_table(model, tuple(member.candidate for member in members))
            and count_samples(members, self.sample_mask).any()
            else UNTESTABLE
            for members, test in zip(sets, tests, strict=True)
        ]

    def _estimate_scale(
        self, family: Family, sets: Sequence[Sequence[Member]], with_strata: bool
    ) -> list[ScaleEffect]:
        base, values = self.search_model, self.response.values[self.sample_mask]
        center, scale = family.compute_standardization(values)
        model = replace(
            base,
            family=family,
            response=(values - center) / scale,
            relative_variances=None,
            original_response=None,
            start_predictor=base.fit.linear_predictor,
        )
        model = add_variance_model(model)
        tester = self.context.create_tester({})

        def estimate_group(group: list[Sequence[Member]], order: int) -> list[ScaleEffect]:
            estimator = EffectEstimator(model, center, scale, tester, self.fit_covariance(model, order))
            return estimator.estimate_sets(group, with_strata)

        return _map_by_order(estimate_group, sets)


def _map_by_order(
    process_group: Callable[[list[Sequence[Member]], int], Iterable[Result]], sets: Sequence[Sequence[Member]]
) -> list[Result]:
    """Apply `process_group` to the single inputs of `sets`, with the order 1, and to the rest, with 2."""
    results: dict[int, Result] = {}
    for order in (1, 2):
        if indices := [index for index, members in enumerate(sets) if min(len(members), 2) == order]:
            results.update(
                zip(indices, process_group([sets[index] for index in indices], order), strict=True)
            )
    return [results[index] for index in range(len(sets))]


def list_comparisons(context: SearchContext) -> list[TraitComparison]:
    """Return the comparisons of the trait in `context`, adjusted as in a search of all samples."""
    trait = context.study.trait
    trait_model, all_samples = get_trait_model(trait), np.ones(len(trait.values), bool)
    responses, masks = trait_model.build_responses(trait.values), trait_model.build_comparisons(trait.values)
    return [
        TraitComparison(
            context,
            trait_model.response_labels[index] if len(masks) > 1 else "",
            responses[index],
            context.fit_null_models(responses[index], [all_samples])[0],
            mask & context.study.independent_mask,
        )
        for index, mask in masks
    ]


def list_members(context: SearchContext, input_indices: Sequence[int]) -> Iterator[tuple[Member, ...]]:
    """Yield the members of the set `input_indices`, once for each level of a category with indicators."""
    for candidates in _expand_inputs(context, input_indices):
        yield tuple(describe_member(context.study, context.background.inputs, index) for index in candidates)


def build_finding_terms(
    context: SearchContext,
    loci: Iterable[str],
    interactions: Iterable[Interaction],
    index_by_name: Mapping[str, int],
) -> tuple[Term, ...]:
    """Return the main effects of `loci` and the significant `interactions`, as terms of `context`.

    `index_by_name` gives the index of each input of the study. A finding with another name is omitted.
    """
    terms = [
        create_term(members, True)
        for name in loci
        if name in index_by_name
        for members in _expand_inputs(context, [index_by_name[name]])
    ]
    for test in interactions:
        if test["significant"] and index_by_name.keys() >= set(test["loci"]):
            sets = _expand_inputs(context, [index_by_name[name] for name in test["loci"]])
            terms += (create_term(members, test["freedom"] > 1) for members in sets)
    return tuple(dict.fromkeys(terms))


def _expand_inputs(context: SearchContext, input_indices: Sequence[int]) -> Iterator[tuple[int, ...]]:
    sources = context.candidates.input_indices
    return product(*(np.flatnonzero(sources == index).tolist() for index in input_indices))
