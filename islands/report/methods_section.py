"""The report's methods paragraph, generated from the run file."""

from islands.io.sex_inference import ADJUSTED_FOR_SEX
from islands.preprocessing.ld import PROXY_R2
from islands.report import formatting, summary
from islands.report.effects import get_effect_scale
from islands.report.tables import get_results, has_conditional_search, has_fold_background
from islands.report.terminal import format_count
from islands.runfile.schema import Results, Run
from islands.stats.consistency import MIN_SELECTION_FRACTION
from islands.stats.multiple_testing import SIGNIFICANCE_LEVEL
from islands.traits import get_trait_model

_METHOD_CITATIONS = {
    "gpnn": "genetic programming (GPNN; Ritchie et al. 2003, BMC Bioinformatics 4:28)",
    "genn": "grammatical evolution (GENN; Motsinger-Reif et al. 2008, Genetic Epidemiology 32:325)",
}


def format_methods_section(run: Run) -> str:
    """Describe the study, search and tests of the finished `run` in one paragraph."""
    return " ".join(filter(None, [*_describe_study(run), *_describe_search(run), *_describe_evidence(run)]))


def _describe_study(run: Run) -> list[str]:
    results, settings = get_results(run), run.setup.settings
    covariates, applies_transforms = results.model.covariates, summary.get_run_preset(run).applies_transforms
    covariate_names = ", ".join(covariate.name for covariate in covariates)
    covariate_clause = f" and adjusting for {covariate_names}" if covariates else ""
    group_clause = f", grouped by {settings['fold_by']}" if "fold_by" in settings else ""
    sentences = [
        f"We analysed {results.trait.name} in {len(results.people.id):,} samples with islands "
        f"{run.setup.versions['islands']} (seed {settings['seed']}), searching "
        f"{results.evolution.candidates:,} candidate inputs{covariate_clause}.",
        _describe_filters(run),
        f"Samples were split into {settings['folds']} folds{group_clause}; every step that uses the trait "
        "was done within each training set.",
        get_trait_model(results.trait).describe_response(results.people.trait, applies_transforms),
    ]
    if applies_transforms and any(not covariate.levels for covariate in covariates):
        sentences.append("Numeric covariates entered as splines where those fitted better than linear terms.")
    if any(note.startswith(ADJUSTED_FOR_SEX) for note in run.setup.notes):
        sentences.append("Sex was a covariate, because some SNPs are on the X chromosome.")
    return [*sentences, *_describe_ancestry(run)]


def _describe_filters(run: Run) -> str:
    counts, settings = run.setup.quality, run.setup.settings
    if "genotypes" not in settings or not counts.get("snps_kept"):
        return ""
    return (
        f"The {counts['snps_kept']:,} SNPs that were analysed, of {counts['snps_read']:,} read, had a call "
        f"rate of at least {settings['min_call_rate']:.0%} and a minor allele frequency of at least "
        f"{settings['min_maf']:g}."
    )


def _describe_ancestry(run: Run) -> list[str]:
    results = get_results(run)
    folds, sentences = results.folds, []
    ancestry = summary.summarize_ancestry(folds.components, folds.inflation, folds.divisor)
    components = format_count(ancestry["components"], "principal component")
    if ancestry["components"]:
        fold_clause = "" if folds.components.all() else " in the folds that showed stratification"
        sentences.append(f"The trait was adjusted for {components} of the genotypes{fold_clause}.")
    else:
        sentences.append("No adjustment was made for ancestry, beyond any covariates.")
    if (inflation := ancestry["inflation"]) is not None:
        after_clause = ""
        if ancestry["components"]:
            after_clause = f" before and {ancestry['inflation_left']:.2f} after that adjustment"
        sentences.append(f"The genomic inflation factor was {inflation:.2f}{after_clause}.")
    if round(ancestry["divisor"], 2) != 1:
        statistics = "Interaction statistics" if results.version else "Test statistics"
        sentences.append(
            f"{statistics} were divided by their empirical inflation factor, which had a median of "
            f"{ancestry['divisor']:.2f} over the folds."
        )
    return sentences


def _describe_search(run: Run) -> list[str]:
    results, settings = get_results(run), run.setup.settings
    deme_count = settings["demes"]
    migration_clause = (
        f" and migration every {settings['migrate_every']:,} generations" if deme_count > 1 else ""
    )
    return [
        *_describe_conditioning(results),
        summary.describe_screen_coverage(run),
        f"Neural networks were evolved by {_METHOD_CITATIONS[settings['method']]} for up to "
        f"{settings['generations']:,} generations, in {format_count(deme_count, 'deme')} of "
        f"{settings['population']:,} with {settings['selection']} selection{migration_clause}.",
        summary.get_run_preset(run).fitness_description.format(
            metric=formatting.describe_fitness_metric(run)
        ),
        _describe_selection(results),
    ]


def _describe_conditioning(results: Results) -> list[str]:
    if not has_conditional_search(results):
        return []
    sentences = ["Main effects were selected stepwise, and interactions were sought in the residuals."]
    if results.background or has_fold_background(results):
        sentences.append(
            "The polygenic background was a mixed model with additive and epistatic random effects; a main "
            "effect was selected without its own chromosome's or segment's part of the additive one."
        )
    return sentences


def _describe_selection(results: Results) -> str:
    if has_conditional_search(results):
        return (
            "The selection of main effects and interactions was then repeated on all samples, with the sets "
            "that the folds proposed. A locus was reported if it had a main effect, was in a significant "
            f"interaction, or was in the networks of at least {MIN_SELECTION_FRACTION:.0%} of the folds."
        )
    outcome_clause = (
        " as the inputs of a final evolution on all samples" if results.selected else "; there were none"
    )
    return (
        f"SNPs in linkage disequilibrium (r² ≥ {PROXY_R2}) were counted as one locus, and loci in the "
        f"networks of at least {MIN_SELECTION_FRACTION:.0%} of the folds were selected{outcome_clause}."
    )


def _describe_interaction_tests(run: Run) -> str:
    text = "Each interaction was tested against the model with all its lower-order terms"
    if "q" not in get_results(run).evidence.interactions[0]:
        return f"{text}, and its p-value multiplied by the number of sets of its size."
    families = "divided between all sets and those with an exposure or a main effect"
    if run.setup.settings.keys() & {"anchors", "anchors_file"}:
        families = "for the sets of one anchor and its partners"
    return (
        f"{text}, by the product of its inputs and by their table. The lower p-value was corrected for that "
        "choice, and by a weighted Bonferroni correction for the effective number of sets of its size, with "
        f"a level of {SIGNIFICANCE_LEVEL} {families}; q is the Benjamini-Hochberg false discovery rate."
    )


def _describe_effect_sizes(results: Results) -> str:
    components = results.association.components if results.association else 0
    component_clause = f", {format_count(components, 'principal component')}" if components else ""
    text = (
        f"Effect sizes were estimated by {get_effect_scale(results.trait).regression} on the count of the "
        "effect allele, or on the product of a set's inputs given its lower-order terms, adjusted for the "
        f"covariates{component_clause} and the other findings, in the samples with complete data for those "
        "inputs"
    )
    if results.background:
        text += "; estimates and standard errors allowed for relatedness by generalised least squares"
    if any(effect["risk_difference"] for effect in results.evidence.effect_sizes or ()):
        return f"{text}. Risk differences came from linear probability models with robust standard errors."
    return f"{text}."


def _describe_evidence(run: Run) -> list[str]:
    results = get_results(run)
    sentences = [
        "Accuracy is that of each fold's model on its held-out samples, with 95% bootstrap intervals."
    ]
    if results.selected:
        sentences.append(
            "Each selected input was tested conditional on the others in a regression, and its p-value "
            "multiplied by the number of input sets of the size of its largest interaction; "
            "the corrected p-value of one of its terms was used instead if smaller."
        )
    if results.evidence.interactions:
        sentences.append(_describe_interaction_tests(run))
    if results.evidence.effect_sizes:
        sentences.append(_describe_effect_sizes(results))
    if results.association and results.background:
        sentences.append(
            "Single SNPs were tested in a mixed model whose kinship left out their own chromosome or segment."
        )
    if permutations := run.permutations:
        sentences.append(
            f"The whole search was repeated {len(permutations.permuted):,} times with the trait permuted "
            f"{permutations.scheme}; p is (b + 1) / (n + 1), where b of the n permutations reached the "
            "observed statistic."
        )
    return sentences
