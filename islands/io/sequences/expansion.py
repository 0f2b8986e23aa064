"""Replaces a table's column of sequences with the columns of an encoding."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from islands.config.inputs import InputConfig
from islands.data.study import Columns
from islands.data.variables import SequenceEncoder
from islands.errors import IslandsError, format_suggestion
from islands.io.limits import Limit
from islands.io.load_report import LoadReport
from islands.io.names import normalize_column_name
from islands.io.sequences.alphabets import BASES, GAP
from islands.io.sequences.encodings import Encoding, parse_encoding
from islands.io.tables.column_parser import is_missing
from islands.io.tables.reader import CELL_SEPARATOR, Table

VALUE_LIMIT = Limit(
    20_000_000, "encoded values", "choose shorter words with --sequence-encoding, or fewer sequences"
)
INPUT_LIMIT = Limit(50_000, "encoded inputs", "choose short N-grams with --sequence-encoding")

_CONVENTIONAL_NAMES = ("sequence", "seq", "dna", "peptide")
_SEQUENCE_PATTERN = re.compile(
    r"[A-Za-z*?. -]{5,}"
)  # a conventionally named column of other text is a category
_MIN_BASE_FRACTION = 0.9  # of the letters of DNA; the others are ambiguity codes
_INVALID_LETTER_PATTERN = re.compile(r"[^A-Z*?-]")
_REDUCTION_PATTERN = re.compile(r"svd-?([1-9]\d*)")
_GENCANS = {
    "DNA": "1-gram+2-gram+3-gram+4-gram+svd-50",
    "protein": "1-gram+2-gram+2-gram-exchange+3-gram-exchange+svd-50",
}


@dataclass
class SequenceExpander:
    """Encodes the first table that has sequences, by `encoder` or else as `config` requests."""

    config: InputConfig
    report: LoadReport
    encoder: SequenceEncoder | None = None
    sequences: np.ndarray | None = None  # str[rows] of the table, once it is expanded

    def expand_table(self, table: Table) -> Table:
        """Return `table` with its sequences encoded, or unchanged if it has none."""
        if self.sequences is not None or not (column_name := self._find_column(table)):
            return table
        sequences = _read_sequences(table, column_name)
        encoder = self.encoder or self._create_encoder(column_name, sequences)
        if encoder["alphabet"] == "DNA":
            if _infer_alphabet(sequences) != "DNA":
                raise IslandsError(
                    f"{table.path.name} holds protein, but {encoder['encoding']} is set up for DNA; "
                    "give DNA, or run with another --sequence-encoding"
                )
            sequences = [sequence.replace("U", "T") for sequence in sequences]
        encodings, component_count = _parse_encodings(encoder["encoding"], encoder["alphabet"])
        if encoder["length"]:
            _check_lengths(table, sequences, encoder)
        width = sum(encoding.width for encoding in encodings) * (encoder["length"] or 1)
        INPUT_LIMIT.check_count(width, table.path)
        VALUE_LIMIT.check_count(width * len(sequences), table.path)
        parts = [encoding.encode(sequences) for encoding in encodings]
        if component_count:
            values = np.vstack([part.values for part in parts])
            encoder["projection"] = encoder["projection"] or _fit_projection(values, component_count)
            reduced = np.array(encoder["projection"]) @ values
            parts = [Columns(tuple(f"svd{index + 1}" for index in range(len(reduced))), reduced)]
        lengths = np.array([len(sequence.replace(GAP, "")) or np.nan for sequence in sequences])
        # Frequencies vary more in a short sequence, so words would stand for a length that is no input.
        if not encoder["length"] and (self.encoder or np.nanmin(lengths) < np.nanmax(lengths)):
            parts.append(Columns(("log_length",), np.log(lengths)[None]))
        self.encoder, self.sequences = encoder, np.array(sequences, object)
        self.report.add_note(
            f'{table.path.name}: the {encoder["alphabet"]} in "{column_name}" is encoded by '
            f"{encoder['encoding']}, as {sum(len(part.names) for part in parts):,} inputs."
        )
        return _replace_column(table, column_name, parts)

    def reject_genotype_file(self, path: Path) -> None:
        """Raise IslandsError if sequences are expected, since the genotype file `path` has none."""
        if self.encoder or self.config.sequence or self.config.sequence_encoding:
            raise IslandsError(f"{path.name} holds genotypes, but sequences come from FASTA or a table")

    def _find_column(self, table: Table) -> str | None:
        config = self.config
        name_by_key = {normalize_column_name(name): name for name in table.columns}
        if config.sequence and not (self.encoder and config.sequence == self.encoder["column"]):
            if name := name_by_key.get(normalize_column_name(config.sequence)):
                return name
            hint = format_suggestion(config.sequence, table.columns)
            raise IslandsError(f'--sequence column "{config.sequence}" is not in {table.path.name}{hint}')
        if self.encoder and self.encoder["column"] in table.columns:
            return self.encoder["column"]
        is_required = bool(self.encoder or config.sequence_encoding)
        for name in filter(None, map(name_by_key.get, _CONVENTIONAL_NAMES)):
            is_reserved = name in (config.trait, config.fold_by, *config.covar_name, *config.categorical)
            if not is_reserved and (is_required or _resembles_sequences(table.get_cells(name))):
                return name
        if is_required:
            raise IslandsError(f"{table.path.name} has no column of sequences; name it with --sequence")
        return None

    def _create_encoder(self, column_name: str, sequences: Sequence[str]) -> SequenceEncoder:
        alphabet, lengths = _infer_alphabet(sequences), np.bincount([*map(len, filter(None, sequences))])
        if self.config.sequence_encoding:
            name = self.config.sequence_encoding.lower().replace("gencans", _GENCANS[alphabet])
        elif np.count_nonzero(lengths) > 1:
            name = "3-gram" if alphabet == "DNA" else "2-gram"
        elif alphabet == "DNA":
            name = "bin4"
        else:
            name = "bin21" if any(GAP in sequence for sequence in sequences) else "bin20"
        encodings, _ = _parse_encodings(name, alphabet)
        for encoding in encodings:
            if encoding.alphabet != alphabet:
                raise IslandsError(
                    f'--sequence-encoding {name} is for {encoding.alphabet}, but "{column_name}" holds '
                    f"{alphabet}; choose another, or omit the flag"
                )
        length = int(lengths.argmax()) if encodings[0].is_positional else 0
        return SequenceEncoder(
            column=column_name, alphabet=alphabet, encoding=name, length=length, projection=[]
        )


def find_identical_sequences(sequences: np.ndarray) -> np.ndarray | None:
    """Return the index of the first of `sequences` that equals each, or None if all are distinct."""
    _, first_indices, inverse = np.unique(sequences, return_index=True, return_inverse=True)
    sample_indices = np.arange(len(sequences))
    representatives = np.where(sequences == "", sample_indices, first_indices[inverse])
    return None if np.array_equal(representatives, sample_indices) else representatives


def _resembles_sequences(cells: Sequence[str]) -> bool:
    """Most cells are long runs of letters, and there are more kinds than a category has."""
    distinct = set(filter(_SEQUENCE_PATTERN.fullmatch, cells))
    return len(distinct) > min(len(cells) / 2, 20)


def _read_sequences(table: Table, column_name: str) -> list[str]:
    """Return the cells of `column_name` in upper case, with no spaces, and with "" for a missing one."""
    sequences = []
    for row_index, cell in enumerate(table.get_cells(column_name)):
        sequence = "" if is_missing(cell) else "".join(cell.split()).upper().replace(".", GAP).rstrip("*")
        if match := _INVALID_LETTER_PATTERN.search(sequence):
            raise IslandsError(
                f'{table.format_location(row_index)}: {column_name} has "{match[0]}" at position '
                f'{match.start() + 1:,}, but a sequence holds only letters and "{GAP}"; fix it'
            )
        sequences.append(sequence)
    if not any(sequences):
        raise IslandsError(f'column "{column_name}" of {table.path.name} is empty, but must hold sequences')
    return sequences


def _infer_alphabet(sequences: Sequence[str]) -> str:
    letters = "".join(sequences).replace(GAP, "")
    return "DNA" if sum(map(letters.count, f"{BASES}UN?")) >= _MIN_BASE_FRACTION * len(letters) else "protein"


def _parse_encodings(text: str, alphabet: str) -> tuple[list[Encoding], int]:
    """Return the encodings that `text` joins with "+", and the number of SVD components, or 0 for none."""
    names = list(dict.fromkeys(name.strip() for name in re.split("[+,]", text)))
    reduction = _REDUCTION_PATTERN.fullmatch(names[-1]) if len(names) > 1 else None
    encodings = [parse_encoding(name, alphabet) for name in (names[:-1] if reduction else names)]
    if len(names) > 1 and any(encoding.is_positional for encoding in encodings):
        raise IslandsError(f'--sequence-encoding is "{text}", but only N-grams can be joined or reduced')
    return encodings, int(reduction[1]) if reduction else 0


def _check_lengths(table: Table, sequences: Sequence[str], encoder: SequenceEncoder) -> None:
    for row_index, sequence in enumerate(sequences):
        if len(sequence) not in (0, encoder["length"]):
            raise IslandsError(
                f"{table.format_location(row_index)}: the sequence has {len(sequence):,} letters, but "
                f"{encoder['encoding']} needs {encoder['length']:,} in each; align the sequences, or run "
                "with an N-gram such as --sequence-encoding 3-gram"
            )


def _fit_projection(values: np.ndarray, component_count: int) -> list[list[float]]:
    """Return the leading principal axes of `values`[inputs, sequences], whatever the sequences' order."""
    complete = np.unique(values[:, ~np.isnan(values).any(0)], axis=1)
    if complete.shape[1] < 2:
        raise IslandsError("an SVD needs 2 distinct sequences as long as its words; choose shorter words")
    axes, singular_values, _ = np.linalg.svd(complete - complete.mean(1, keepdims=True), full_matrices=False)
    rank = int(np.sum(singular_values > 1e-9 * singular_values[0]))
    return axes[:, : min(component_count, rank)].T.round(8).tolist()


def _replace_column(table: Table, column_name: str, parts: Sequence[Columns]) -> Table:
    columns = {name: cells for name, cells in table.columns.items() if name != column_name}
    for part in parts:
        for name, values in zip(part.names, part.values, strict=True):
            if name in columns:
                raise IslandsError(
                    f'{table.path.name} has a column "{name}", which the encoding makes too; rename it'
                )
            distinct, indices = np.unique(values, return_inverse=True)
            levels = part.levels.get(name)
            tokens = [
                "" if np.isnan(value) else levels[int(value)] if levels else f"{value:.6g}"
                for value in distinct
            ]
            columns[name] = CELL_SEPARATOR.join(np.array(tokens, object)[indices])
    categorical_names = {name for part in parts for name in part.levels}
    return replace(
        table,
        columns=columns,
        categorical_names=table.categorical_names | categorical_names,
        continuous_names=table.continuous_names
        | {name for part in parts for name in part.names} - categorical_names,
    )
