"""The scale of a run's effect sizes, and the pairs that the report shows in detail."""

from typing import NamedTuple

from islands.data.variables import VariableInfo
from islands.report.verdict import list_significant_sets, list_suggestive_sets
from islands.runfile.schema import EffectSize, Results
from islands.stats.multiple_testing import SIGNIFICANCE_LEVEL
from islands.traits import get_trait_model


class EffectScale(NamedTuple):
    regression: str
    unit: str  # of beta
    cell_label: str  # of an interaction plot's axis; {trait} is the trait's name


# By `Family.name`
_EFFECT_SCALES = {
    "gaussian": EffectScale("linear regression", "differences in the trait's units", "Adjusted mean {trait}"),
    "binomial": EffectScale("logistic regression", "log odds ratios", "Centred log odds"),
    "proportional_odds": EffectScale(
        "proportional odds regression", "log odds ratios of a higher level", "Centred log odds"
    ),
    "cox": EffectScale("Cox regression", "log hazard ratios", "Centred log hazard"),
}


def get_effect_scale(trait: VariableInfo) -> EffectScale:
    """Return the names of the scale on which effects on `trait` are estimated."""
    return _EFFECT_SCALES[get_trait_model(trait).family.name]


def list_risk_interactions(results: Results) -> list[EffectSize]:
    """Return the sets of selected loci of `results` that interact only as risk differences.

    The level is corrected for the listed sets only, so these are descriptions and not findings.
    """
    effects = [effect for effect in results.evidence.effect_sizes or () if len(effect["loci"]) > 1]
    significant_sets = [test["loci"] for test in list_significant_sets(results)]
    return [
        effect
        for effect in effects
        if (difference := effect["risk_difference"])
        and (p := difference["p_beta"]) is not None
        and p * len(effects) <= SIGNIFICANCE_LEVEL
        and effect["loci"] not in significant_sets
        and set(effect["loci"]).issubset(results.selected)
    ]


def list_detailed_pairs(results: Results) -> list[EffectSize]:
    """Return the pairs of `results` that are significant, suggestive, or not additive in risk."""
    tests = [*list_significant_sets(results), *list_suggestive_sets(results)]
    effects = [*filter(None, (results.evidence.get_effect_size(test["loci"]) for test in tests))]
    effects += [effect for effect in list_risk_interactions(results) if effect not in effects]
    return [effect for effect in effects if effect["cells"]]
