"""Removes duplicates and identical twins from a study, for the methods that hold no samples out."""

from dataclasses import replace

import numpy as np

from islands.data.genotype_store import GenotypeStore, pack_genotypes, unpack_genotypes
from islands.data.study import Study


def select_independent_samples(study: Study) -> Study:
    """Return `study` with one sample of each genome, and with calls in place of any dosages."""
    mask = study.independent_mask
    if mask.all():
        return study
    planes = np.array(
        [
            pack_genotypes(unpack_genotypes(variant_planes, study.sample_count)[mask])
            for variant_planes in study.genotypes.read_block(slice(None))
        ]
    )
    return replace(
        study,
        ids=study.ids[mask],
        genotypes=GenotypeStore(study.variants, planes, int(mask.sum())),
        non_genetic_inputs=replace(study.non_genetic_inputs, values=study.non_genetic_inputs.values[:, mask]),
        covariates=replace(study.covariates, values=study.covariates.values[:, mask]),
        trait=replace(study.trait, values=study.trait.values[mask]),
        groups=None if study.groups is None else np.unique(study.groups[mask], return_inverse=True)[1],
        sex=None if study.sex is None else study.sex[mask],
        representatives=None,
    )
