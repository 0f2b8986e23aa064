"""The single-SNP tests of a run, for its Manhattan, QQ and regional plots."""

from dataclasses import replace

import numpy as np

from islands.methods.networks.context import SearchContext
from islands.methods.networks.effects import TraitComparison
from islands.runfile.schema import Association, Evidence, Loci, RegionScan
from islands.stats.association import compute_z_scores, estimate_familial_slopes, score_region
from islands.stats.terms import get_members

_MIN_FLANK_SIZE, _MAX_FLANK_SIZE = 12, 150  # SNPs on each side of a lead
_FLANK_FACTOR = 2  # the region's reach on each side, in widths of the support interval


def scan_snps(
    context: SearchContext, comparisons: list[TraitComparison], loci: Loci, evidence: Evidence
) -> Association | None:
    """Test every SNP of `context` alone in `comparisons`, and the SNPs around the selected `loci`.

    `evidence` decides whether a region is tested for a main effect or an interaction. Returns None if the
    study has no SNP.
    """
    variants = context.study.variants
    if not len(variants.name):
        return None
    z_scores = []
    for comparison in comparisons:
        model = replace(comparison, terms=()).search_model
        if comparison.is_polygenic:
            z_scores.append(np.divide(*estimate_familial_slopes(model, context.background)))
        else:
            z_scores.append(compute_z_scores(model, np.arange(len(variants.name))))
    names = [name for name in dict.fromkeys(variants.chromosome.tolist()) if name not in ("", "0")]
    index_by_name = {name: index for index, name in enumerate(names)}
    return Association(
        np.array([index_by_name.get(name, -1) for name in variants.chromosome.tolist()], np.int32),
        variants.position,
        np.array(z_scores, np.float32),
        [
            _scan_region(context, comparisons, loci, index, evidence)
            for index in np.flatnonzero(loci.selected).tolist()
            if loci.chromosome[index] in index_by_name and loci.position[index] > 0
        ],
        max(comparison.null_fit.component_count for comparison in comparisons),
    )


def _scan_region(
    context: SearchContext, comparisons: list[TraitComparison], loci: Loci, index: int, evidence: Evidence
) -> RegionScan:
    study, name = context.study, str(loci.name[index])
    (lead,), effect = study.indices([name]), evidence.get_effect_size([name])
    assert effect
    tests = [test for test in evidence.interactions if test["significant"] and name in test["loci"]]
    partner_names: list[str] = []
    if tests and (best := min(tests, key=lambda test: test["p"]))["p"] < (effect["p_beta"] or 0):
        partner_names = [other for other in best["loci"] if other != name]
        effect = evidence.get_effect_size(best["loci"]) or effect
    model = next(item for item in comparisons if item.label == effect["comparison"]).adjusted_model
    sources, partner_indices = context.candidates.input_indices, set(study.indices(partner_names))
    partner_sets = (
        tuple(member for member in get_members(term) if member != lead)
        for term in model.terms
        if set(sources[[*get_members(term)]]) == {lead, *partner_indices}
    )
    window = _select_window(context, lead, loci.get_interval(index))
    log_p = np.max([score_region(model, lead, partners, window) for partners in partner_sets], axis=0)
    values = context.background.inputs.read_values(np.r_[lead, window])
    return RegionScan(
        locus=name,
        partners=partner_names,
        names=study.variants.name[window].tolist(),
        positions=study.variants.position[window].tolist(),
        r2=(np.corrcoef(values)[0, 1:] ** 2).round(3).tolist(),
        log_p=log_p.round(3).tolist(),
    )


def _select_window(context: SearchContext, lead: int, interval: list[int] | None) -> np.ndarray:
    """Return the indices of the SNPs around `lead`, by position."""
    variants = context.study.variants
    linked = np.flatnonzero(variants.chromosome == variants.chromosome[lead])
    linked = linked[np.argsort(variants.position[linked], kind="stable")]
    offsets = np.abs(np.arange(len(linked)) - np.flatnonzero(linked == lead))
    reach = _FLANK_FACTOR * (interval[1] - interval[0]) if interval else 0
    is_near = np.abs(variants.position[linked] - variants.position[lead]) <= reach
    return linked[(offsets <= _MIN_FLANK_SIZE) | (is_near & (offsets <= _MAX_FLANK_SIZE))]
