"""Each sample's pair of alleles at each marker, from a genotype file or a table."""

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from islands.data.haplotypes import MISSING_ALLELE, Markers
from islands.data.variants import concatenate_variants
from islands.errors import IslandsError
from islands.io.genotypes.base import VariantBlock, read_allele_calls
from islands.io.limits import Limit
from islands.io.names import NameDeduplicator
from islands.io.selection import VariantSelection
from islands.io.tables.column_parser import TextColumn, is_missing

MAX_ALLELE_COUNT = 255
CALLS_LIMIT = Limit(500_000_000, "genotypes", "select a region with --chr or --extract")
_SEPARATOR_PATTERN = re.compile(r"\s*([|/_,\s])\s*")
_LETTER_PAIR_PATTERN = re.compile(r"[ACGT]{2}|[AB]{2}|[DI]{2}|NN|--")
_MISSING_LABELS = ("-", "-9", "N")
_COUNT_CODINGS = (("0", "1", "2"), ("-1", "0", "1"))
_MAX_UNPHASED_RATIO = 0.1
_MIN_COUNT_COLUMN_FRACTION = 0.2  # of the markers, that have all three values of a coding


class MarkerCalls(NamedTuple):
    markers: Markers
    alleles: np.ndarray  # uint8[markers, samples, 2]; a haploid allele is repeated
    is_phased: np.ndarray  # bool[markers, samples]

    def select_markers(self, indices: np.ndarray) -> "MarkerCalls":
        """Return the calls of the markers at `indices`."""
        return MarkerCalls(
            self.markers.select_markers(indices), self.alleles[indices], self.is_phased[indices]
        )


class _Call(NamedTuple):
    first: str
    second: str
    is_phased: bool


def lacks_phase(unphased_count: float, expected_count: float) -> bool:
    """Return whether `unphased_count` heterozygotes, of `expected_count` with random mating, are too many.

    Inbred lines have few, and so has a phased file with some unresolved calls.
    """
    return bool(unphased_count > _MAX_UNPHASED_RATIO * expected_count)


def read_file_calls(
    blocks: Iterable[VariantBlock], keep_mask: np.ndarray, selection: VariantSelection, path: Path
) -> MarkerCalls:
    """Read the variants in `selection` from the `blocks` of `path`. Only `keep_mask` has calls."""
    variant_parts, call_parts, marker_count = [], [], 0
    for block in blocks:
        indices = selection.select_indices(block.variants.name.tolist(), block.variants.chromosome)
        if len(indices):
            marker_count += len(indices)
            CALLS_LIMIT.check_count(marker_count * len(keep_mask), path)
            variant_parts.append(block.variants.select_variants(indices))
            call_parts.append(read_allele_calls(block, indices, np.flatnonzero(keep_mask)))
    if not variant_parts:
        raise IslandsError(f"{path.name} has no variant that passes --chr, --extract and --exclude")
    alleles = np.full((marker_count, len(keep_mask), 2), MISSING_ALLELE, np.uint8)
    is_phased = np.zeros(alleles.shape[:2], bool)
    alleles[:, keep_mask], is_phased[:, keep_mask] = map(np.concatenate, zip(*call_parts, strict=True))
    variants = concatenate_variants(variant_parts)
    labels = [
        f"{other or 0},{effect or 1}"
        for other, effect in zip(variants.other_allele, variants.effect_allele, strict=True)
    ]
    names = np.array(NameDeduplicator()(variants.name.tolist()), str)
    markers = Markers(
        names, variants.chromosome, variants.position.astype(float), np.array(labels, object), "bp"
    )
    return MarkerCalls(markers, alleles, is_phased)


def parse_table_calls(
    columns: Sequence[TextColumn], missing_codes: Collection[str], is_haploid: bool
) -> MarkerCalls:
    """Parse `columns`, one for each marker, in which `missing_codes` are missing alleles.

    A cell is one allele, a phased pair (A|G) or an unphased pair (A/G, AG, or a count unless `is_haploid`).
    """
    missing_labels = {*_MISSING_LABELS, *missing_codes}
    call_by_token = _parse_tokens(columns, missing_labels, is_haploid)
    pairs = [{call.first, call.second} for call in call_by_token.values()]
    if any(len(pair) > 1 for pair in pairs) and all(pair == {"0"} for pair in pairs if "0" in pair):
        missing_labels.add("0")  # the linkage format's 0/0, since no heterozygote has that allele
    alleles = np.empty((len(columns), len(columns[0].index), 2), np.uint8)
    is_phased, allele_labels = np.empty(alleles.shape[:2], bool), []
    for index, column in enumerate(columns):
        calls = [call_by_token[token] for token in column.tokens]
        labels = {label for call in calls for label in call[:2] if not is_missing(label)} - missing_labels
        if len(labels) > MAX_ALLELE_COUNT:
            raise IslandsError(
                f"marker {column.name} has {len(labels):,} alleles, but the limit is {MAX_ALLELE_COUNT}; "
                "leave it out with --exclude"
            )
        codes = {label: code for code, label in enumerate(sorted(labels), 1)}
        rows = [[codes.get(label, MISSING_ALLELE) for label in call[:2]] for call in calls]
        alleles[index] = np.array(rows, np.uint8)[column.index]
        is_phased[index] = np.array([call.is_phased for call in calls])[column.index]
        allele_labels.append(",".join(codes))
    names = np.array([column.name for column in columns], str)
    positions = np.arange(1.0, len(names) + 1)
    markers = Markers(names, np.full(len(names), ""), positions, np.array(allele_labels, object), "")
    return MarkerCalls(markers, alleles, is_phased)


def _parse_tokens(
    columns: Sequence[TextColumn], missing_labels: set[str], is_haploid: bool
) -> dict[str, _Call]:
    tokens = {token for column in columns for token in column.tokens}
    # A data frame writes the integers of a column with missing values as 1.0.
    labels = {token: "" if is_missing(token) else token.upper().removesuffix(".0") for token in tokens}
    observed = set(labels.values()) - {"", *missing_labels}
    calls = {token: _split_label(label) for token, label in labels.items()}
    if is_haploid:
        return calls
    if all(map(_LETTER_PAIR_PATTERN.fullmatch, observed)):
        return {token: _Call(label[:1], label[1:], False) for token, label in labels.items()}
    for coding in _COUNT_CODINGS:
        if observed == set(coding):
            full_count = sum(observed <= {labels[token] for token in column.tokens} for column in columns)
            if full_count >= _MIN_COUNT_COLUMN_FRACTION * len(columns):
                pairs = {
                    label: _Call("AAB"[count], "ABB"[count], False) for count, label in enumerate(coding)
                }
                return {token: pairs.get(label, _Call("", "", False)) for token, label in labels.items()}
    return calls


def _split_label(label: str) -> _Call:
    parts = _SEPARATOR_PATTERN.split(label)
    if len(parts) == 3:
        return _Call(parts[0].removesuffix(".0"), parts[2].removesuffix(".0"), parts[1] == "|")
    return _Call(label, label, True) if len(parts) == 1 else _Call("", "", False)
