"""The evidence for a run's loci: tests, effect sizes, contributions, risk tables and intervals."""

from dataclasses import asdict, replace
from itertools import chain, count, product

import numpy as np

from islands.config.decision import DecisionConfig
from islands.methods.networks.context import SearchContext
from islands.methods.networks.covariate_evidence import add_covariate_findings
from islands.methods.networks.effects import (
    TraitComparison,
    build_finding_terms,
    list_comparisons,
    list_members,
)
from islands.methods.networks.model_builder import HeldOutPredictor
from islands.methods.networks.pipeline import Selection
from islands.methods.networks.snp_scan import scan_snps
from islands.model import Model
from islands.preprocessing.candidates import Candidates
from islands.preprocessing.covariates import build_covariate_columns
from islands.preprocessing.ld import PROXY_R2, compute_r_squared
from islands.runfile.schema import (
    Association,
    Effects,
    EffectSize,
    Evidence,
    Interaction,
    Loci,
    SampleResults,
)
from islands.stats.bootstrap import Bootstrap, compute_calibration_slope, compute_metric_intervals
from islands.stats.effect_sizes import Member
from islands.stats.findings import SetFinding
from islands.stats.glm import compute_whitening
from islands.stats.multiple_testing import SIGNIFICANCE_LEVEL
from islands.stats.operating_point import compute_operating_point
from islands.stats.risk_tables import build_risk_table
from islands.stats.terms import Term, get_members


def gather_evidence(
    context: SearchContext,
    model: Model,
    samples: SampleResults,
    predictor: HeldOutPredictor,
    selection: Selection,
    decision: DecisionConfig,
) -> tuple[Evidence, Association | None]:
    """Report the tests and effects of `selection` in the inputs of `context`, the accuracy of the final
    `model`, and the single-SNP tests.

    Intervals come from the held-out scores in `samples`, which `predictor` made, and `decision` sets the
    operating point.
    """
    study, loci, findings = context.study, selection.loci, selection.findings
    names = loci.name[loci.selected].tolist()
    input_indices = study.indices(names)
    cuts = _get_tertile_cuts(context.candidates, input_indices)
    interactions = _build_interactions(context, loci, findings.sets)
    p_corrected = np.array([finding.p_corrected for finding in findings.loci])
    interacting_sets = [
        study.indices(interaction["loci"]) for interaction in interactions if interaction["significant"]
    ]
    single_inputs = [
        [index] for index in input_indices if not any(index in inputs for inputs in interacting_sets)
    ]
    terms = build_finding_terms(context, names, interactions, dict(zip(study.input_names, count())))
    has_background = any(fit.locus_effects is not None for fit in selection.fits)
    is_polygenic = has_background and not study.has_word_frequencies  # theirs serves prediction, not kinship
    comparisons = [
        replace(comparison, terms=terms, is_polygenic=is_polygenic)
        for comparison in list_comparisons(context)
    ]
    sets = [*([name] for name in names), *(interaction["loci"] for interaction in interactions)]
    described_indices = study.indices(dict.fromkeys(chain(*sets)))
    bootstrap = Bootstrap(samples, context.settings.seed)
    evidence = Evidence(
        Effects(
            name=np.array(names, str),
            p=np.array([finding.test.p for finding in findings.loci]),
            p_corrected=p_corrected,
            significant=p_corrected <= SIGNIFICANCE_LEVEL,
            contribution=_compute_contributions(context, model, samples, predictor, loci, terms),
        ),
        interactions,
        [build_risk_table(study, inputs, cuts) for inputs in interacting_sets + single_inputs],
        compute_metric_intervals(model.trait, samples, bootstrap),
        compute_calibration_slope(model.trait, samples, bootstrap),
        compute_operating_point(samples, model, decision, bootstrap),
        _estimate_effect_sizes(context, comparisons, sets),
        [asdict(study.get_variable_info(index)) for index in described_indices],
    )
    association = scan_snps(context, comparisons, loci, evidence)
    return add_covariate_findings(context, evidence, findings.covariate_sets), association


def _estimate_effect_sizes(
    context: SearchContext, comparisons: list[TraitComparison], sets: list[list[str]]
) -> list[EffectSize]:
    """Of the comparisons of a trait and the levels of a category, keep the most significant for each set."""
    choices = [_select_comparison(context, comparisons, context.study.indices(names)) for names in sets]
    effects: dict[int, EffectSize] = {}
    for comparison in comparisons:
        selected = {index: members for index, (chosen, members) in enumerate(choices) if chosen is comparison}
        if selected:
            estimates = comparison.estimate_effects([*selected.values()], with_strata=True)
            effects.update(zip(selected, estimates, strict=True))
    return [effects[index] for index in range(len(sets))]


def _select_comparison(
    context: SearchContext, comparisons: list[TraitComparison], input_indices: list[int]
) -> tuple[TraitComparison, tuple[Member, ...]]:
    """Return the comparison and the levels of the set `input_indices` with the greatest score statistic."""
    level_sets, sources = [*list_members(context, input_indices)], context.candidates.input_indices
    choices = [*product(comparisons, level_sets)]
    if len(choices) == 1:
        return choices[0]
    statistics = []
    for comparison in comparisons:
        model = comparison.search_model
        terms = [term for term in model.blocks if set(input_indices) - {*sources[[*get_members(term)]]}]
        if len(terms) < len(model.blocks):
            model = replace(model, terms=tuple(terms), start_predictor=model.fit.linear_predictor)
        for members in level_sets:
            product_test, _ = model.score_set(tuple(sorted(member.candidate for member in members)))
            statistics.append(product_test.chi_square)
    return choices[np.argmax(statistics)]


def _get_tertile_cuts(candidates: Candidates, input_indices: list[int]) -> dict[int, np.ndarray]:
    """Return the search's cut points for each continuous input among `input_indices`."""
    rows = candidates.packed_inputs.continuous_rows[np.searchsorted(candidates.input_indices, input_indices)]
    return {
        index: np.unique(candidates.cuts[row])
        for index, row in zip(input_indices, rows, strict=True)
        if row >= 0
    }


def _build_interactions(context: SearchContext, loci: Loci, findings: list[SetFinding]) -> list[Interaction]:
    """Name each set by its loci. Of sets with the same names, such as levels of a category, keep the best.

    A region can hold SNPs in weak LD with its lead. Those keep their names, since the lead would not show
    their interaction, in the effect sizes or in a replication.
    """
    study = context.study
    lead_by_proxy = {
        proxy: str(loci.name[index])
        for index in np.flatnonzero(loci.selected)
        for proxy in loci.proxies[index]
        if compute_r_squared(*map(study.values, study.indices([proxy, loci.name[index]])))[0] >= PROXY_R2
    }
    interactions: dict[frozenset[str], Interaction] = {}
    for finding in findings:
        input_indices = context.candidates.input_indices[list(get_members(finding.term))]
        names = [study.input_names[index] for index in input_indices]
        lead_names = [lead_by_proxy.get(name, name) for name in names]
        if len(set(lead_names)) == len(names):
            names = lead_names
        interactions.setdefault(
            frozenset(names),
            Interaction(
                loci=names,
                chi_square=finding.test.chi_square,
                freedom=finding.test.df,
                p=finding.test.p,
                p_corrected=finding.p_corrected,
                q=finding.q,
                significant=finding.significant,
                r2=finding.r2,
                in_ld=finding.in_ld,
            ),
        )
    return [*interactions.values()]


def _compute_contributions(
    context: SearchContext,
    model: Model,
    samples: SampleResults,
    predictor: HeldOutPredictor,
    loci: Loci,
    terms: tuple[Term, ...],
) -> np.ndarray:
    """Return what each selected locus adds to the held-out primary metric, given the other findings.

    The locus and its LD proxies are masked. The part of the lost score that the covariates and the other loci
    of `terms` predict is then restored, as a refit without the locus would do. That step uses no trait.
    """
    if not loci.selected.any():
        return np.empty(0)
    study, sources = context.study, context.candidates.input_indices
    trait_model, all_samples = model.trait_model, np.ones(study.sample_count, bool)

    def compute_primary_metric(scores: np.ndarray) -> float:
        metrics = trait_model.compute_metrics(samples.trait, scores, model.predict_trait(scores))
        return metrics[trait_model.primary_metric] or 0.0

    members = np.array([get_members(term)[0] for term in terms if len(term) == 1])
    covariates = build_covariate_columns(study.covariates, all_samples)
    design = np.vstack([context.background.inputs.read_values(members), covariates, all_samples], dtype=float)
    gram, masked_metrics = design @ design.T, []
    for index in np.flatnonzero(loci.selected):
        scores, _ = predictor.predict(masked_inputs=[loci.name[index], *loci.proxies[index]])
        kept = np.delete(
            np.arange(len(design)), np.flatnonzero(sources[members] == study.indices([loci.name[index]]))
        )
        whitening = compute_whitening(gram[np.ix_(kept, kept)])
        weights = whitening.T @ whitening @ (design @ (samples.score - scores))[kept]
        masked_metrics.append(compute_primary_metric(scores + design[kept].T @ weights))
    return compute_primary_metric(samples.score) - np.array(masked_metrics)
