"""Principal components of the genotypes. They do not use the trait, so all folds share them."""

from collections.abc import Callable

import numpy as np

from islands.data.genotype_store import count_levels, unpack_genotypes
from islands.errors import IslandsError
from islands.preprocessing.candidates import Candidates
from islands.random_streams import Stream, create_rng

MIN_SNP_COUNT = 200  # to estimate genomic inflation
MAX_COMPONENT_COUNT = 20  # unless --pcs requests more
_MAX_SNP_COUNT = 4096
_SNP_BLOCK_SIZE = 128
_MIN_SAMPLES_PER_REQUESTED_COMPONENT = 4
_MIN_SAMPLES_PER_AUTOMATIC_COMPONENT = 20
_ITERATION_COUNT = 3
_OVERSAMPLING = 12  # extra basis vectors, which speed up convergence of the subspace iteration
_MIN_VARIANCE = 0.02  # limits the weight of a rare SNP
_SEGMENT_COUNT, _MIN_LOADED_SEGMENT_COUNT = 32, 8
_NOISE_EDGE_FACTOR = 1.15  # residual LD slightly widens the noise spectrum


def compute_principal_components(
    candidates: Candidates,
    variant_count: int,
    requested_count: int | None,
    seed: int,
    report_progress: Callable[[float], None] = lambda _: None,
) -> np.ndarray:
    """Return standardised components of the first `variant_count` `candidates`: float32[components, samples].

    If `requested_count` is None, return those above the noise spectrum. `seed` sets the initial basis.
    `report_progress` receives the completed fraction.
    """
    sample_count = candidates.sample_count
    # Use one SNP per LD block; otherwise a component may represent a single block.
    independent = np.flatnonzero(candidates.ld_blocks[:variant_count] == np.arange(variant_count))
    has_few_snps = len(independent) < _SEGMENT_COUNT
    if requested_count == 0 or (requested_count is None and has_few_snps):
        return np.empty((0, sample_count), np.float32)
    max_count = min(len(independent), sample_count // _MIN_SAMPLES_PER_REQUESTED_COMPONENT)
    if requested_count and requested_count > max_count:
        raise IslandsError(
            f"--pcs is {requested_count}, but {len(independent):,} independent SNPs and "
            f"{sample_count:,} samples allow at most {max_count}"
        )
    snp_count = min(len(independent), _MAX_SNP_COUNT)
    snp_indices = independent[np.linspace(0, len(independent) - 1, snp_count).astype(int)]
    component_count = requested_count or min(
        MAX_COMPONENT_COUNT, sample_count // _MIN_SAMPLES_PER_AUTOMATIC_COMPONENT
    )
    planes = candidates.packed_inputs.planes[snp_indices]
    eigenvalues, components = _compute_leading_eigenpairs(
        planes,
        sample_count,
        component_count + _OVERSAMPLING,
        create_rng(seed, Stream.ANCESTRY),
        report_progress,
    )
    components = components[:component_count]
    if requested_count is None:
        noise_edge = (np.sqrt(sample_count) + np.sqrt(snp_count)) ** 2  # of the Marchenko-Pastur law
        components = components[eigenvalues[:component_count] > _NOISE_EDGE_FACTOR * noise_edge]
        components = components[_count_loaded_segments(planes, components) >= _MIN_LOADED_SEGMENT_COUNT]
    return (components * np.sqrt(sample_count)).astype(np.float32)


def _count_loaded_segments(planes: np.ndarray, components: np.ndarray) -> np.ndarray:
    """Return the effective number of genome segments that load on each of `components`.

    Ancestry loads on all. A component of a few is long-range LD, and adjusting for it would hide a locus.
    """
    loadings = np.zeros((_SEGMENT_COUNT, len(components)))
    for index, segment in enumerate(np.array_split(planes, _SEGMENT_COUNT)):
        calls = unpack_genotypes(segment, components.shape[1]).astype(np.float32)
        loadings[index] = (1 / np.maximum(calls.var(1), _MIN_VARIANCE)) @ (calls @ components.T) ** 2
    return loadings.sum(0) ** 2 / (loadings**2).sum(0)


def _compute_leading_eigenpairs(
    planes: np.ndarray,
    sample_count: int,
    basis_size: int,
    rng: np.random.Generator,
    report_progress: Callable[[float], None],
) -> tuple[np.ndarray, np.ndarray]:
    """Run subspace iteration on the standardised calls, unpacking one block of SNPs at a time."""
    het_frequency, hom_frequency = count_levels(planes).T / sample_count
    mean, mean_square = het_frequency + 2 * hom_frequency, het_frequency + 4 * hom_frequency
    precision = (1 / np.maximum(mean_square - mean**2, _MIN_VARIANCE)).astype(np.float32)
    image = rng.standard_normal((sample_count, min(basis_size, sample_count - 1)))
    for iteration in range(_ITERATION_COUNT + 1):
        # Centring the basis is equivalent to centring the calls.
        basis = np.linalg.qr(image - image.mean(0))[0].astype(np.float32)
        image = np.zeros_like(basis)
        for start in range(0, len(planes), _SNP_BLOCK_SIZE):
            block = slice(start, start + _SNP_BLOCK_SIZE)
            calls = unpack_genotypes(planes[block], sample_count).astype(np.float32)
            image += calls.T @ (calls @ basis * precision[block, None])
            report_progress((iteration + (start + len(calls)) / len(planes)) / (_ITERATION_COUNT + 1))
    vectors, eigenvalues, _ = np.linalg.svd(image - image.mean(0), full_matrices=False)
    return eigenvalues, vectors.T
