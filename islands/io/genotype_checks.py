"""Applies the checks that compare a study's samples and SNPs: duplicates, sex linkage, genotyping errors."""

from dataclasses import replace

import numpy as np

from islands.data.study import Study
from islands.io.duplicates import find_duplicates, label_components
from islands.io.genotyping_errors import ERROR_DESCRIPTIONS, find_faulty_variants
from islands.io.load_report import LoadReport
from islands.io.sex_inference import (
    ADJUSTED_FOR_SEX,
    SEX_COLUMN_NAMES,
    SexLinkage,
    find_sex_linkage,
    is_sex_column,
)

_MAX_MERGED_GROUP_FRACTION = 0.05  # of the samples
_MIN_SEX_VARIANCE = 0.005  # below this, the samples are treated as one sex


def apply_genotype_checks(
    study: Study,
    recorded_sex: np.ndarray | None,
    report: LoadReport,
    *,
    keep_faulty_snps: bool,
    assume_distinct: bool,
) -> Study:
    """Return `study` with its duplicates and sex, without its faulty SNPs, and with the notes of `report`.

    `recorded_sex` is from `read_recorded_sex`. `keep_faulty_snps` and `assume_distinct` are the settings.
    """
    if study.variant_count:
        if not assume_distinct:
            study = group_duplicates(study, find_duplicates(study.genotypes), report)
        linkage = find_sex_linkage(study.genotypes, recorded_sex)
        if linkage:
            study = replace(study, sex=_select_sex_covariate(study, linkage, report))
        if not keep_faulty_snps:
            study = _exclude_faulty_variants(study, linkage, report)
    return replace(study, notes=tuple(report.notes), quality=dict(report.counts))


def group_duplicates(study: Study, representatives: np.ndarray | None, report: LoadReport) -> Study:
    """Return `study` with `representatives`, if there are any, and list the duplicates in `report`."""
    if representatives is None:
        return study
    sample_indices = np.arange(study.sample_count)
    duplicates = np.flatnonzero(representatives != sample_indices)
    report.counts["people_duplicate"] = len(duplicates)
    report.add_name_list(
        f"Duplicates or identical twins of another sample ({len(duplicates):,}). Each shares that sample's "
        "fold, and is left out of the search and the tests (--assume-distinct)",
        [f"{study.ids[index]} = {study.ids[representatives[index]]}" for index in duplicates],
    )
    groups = None if study.groups is None else _join_groups(study.groups, representatives, report)
    return replace(study, representatives=representatives, groups=groups)


def _join_groups(groups: np.ndarray, representatives: np.ndarray, report: LoadReport) -> np.ndarray:
    """Merge the --fold-by `groups` that share a genome. Large ones, such as centres, stay apart."""
    merged = label_components(np.array([groups, groups[representatives]]), groups.max() + 1)[groups]
    if np.bincount(merged).max() <= _MAX_MERGED_GROUP_FRACTION * len(groups):
        return merged
    if moved_count := np.count_nonzero(groups != groups[representatives]):
        report.add_note(f"Duplicates moved to the --fold-by group of the sample they match: {moved_count:,}.")
    return np.unique(groups[representatives], return_inverse=True)[1]


def _select_sex_covariate(study: Study, linkage: SexLinkage, report: LoadReport) -> np.ndarray | None:
    """Return P(male), or None if there is one sex, or if sex is the trait, a covariate or an input."""
    male_probability = linkage.male_probability
    if male_probability.var() < _MIN_SEX_VARIANCE:
        report.add_note(
            "Some SNPs are sex-linked, and all samples seem to be of one sex. If not, give sex with --covar."
        )
        return None
    # A table's sex column holds small integers, so it may have been classified as a SNP.
    sex_indices = [
        index for index, name in enumerate(study.input_names) if name.casefold() in SEX_COLUMN_NAMES
    ]
    columns = (*map(study.values, sex_indices), *study.covariates.values, *study.non_genetic_inputs.values)
    is_trait = study.trait.name.casefold() in SEX_COLUMN_NAMES
    if is_trait or any(is_sex_column(male_probability, values) for values in columns):
        return None
    note = f"{ADJUSTED_FOR_SEX}, since {linkage.variant_count:,} SNPs are sex-linked."
    if linkage.inferred_count:
        note += f" It was inferred from them in {linkage.inferred_count:,} samples."
    report.add_note(note)
    return male_probability.astype(np.float32)


def _exclude_faulty_variants(study: Study, linkage: SexLinkage | None, report: LoadReport) -> Study:
    store, male_probability = study.genotypes, linkage.male_probability if linkage else None
    faulty = find_faulty_variants(store, study.trait, study.independent_mask, male_probability)
    excluded = {
        reason: store.variants.name[indices].tolist() for reason, indices in faulty.items() if len(indices)
    }
    if not excluded:
        return study
    for reason, names in excluded.items():
        report.add_dropped_count("snps", reason, len(names), ERROR_DESCRIPTIONS[reason])
        report.add_omitted_names(f"Excluded SNPs {ERROR_DESCRIPTIONS[reason]} (--keep-faulty-snps)", names)
    kept = np.delete(np.arange(study.variant_count), np.concatenate(list(faulty.values())))
    return replace(study, genotypes=store.select_variants(kept), excluded_snps=excluded)
