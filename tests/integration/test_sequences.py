"""Sequences as inputs of `islands run` and `predict`."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import islands
from islands.errors import IslandsError
from islands.io.sequences.alphabets import RESIDUES
from islands.io.sequences.encodings import parse_encoding
from islands.stats.folds import assign_folds

QUICK = {"folds": 2, "generations": 2, "population": 50, "seed": 1}


def draw_sequences(count, length, letters="ACGT", seed=1):
    return ["".join(row) for row in np.random.default_rng(seed).choice([*letters], (count, length))]


def write_sequence_table(path, sequences, trait=None):
    trait = np.arange(len(sequences)) % 2 if trait is None else np.array(trait, int)
    ids = [f"{path.stem}{index}" for index in range(len(sequences))]
    pd.DataFrame({"ID": ids, "class": trait, "sequence": sequences}).to_csv(path, index=False)
    return path


def write_fasta(path, sequences):
    """Write lower-case RNA, wrapped and with descriptions and CRLF."""
    records = (
        f">{path.stem}{index} a description\r\n{sequence[:5]}\r\n{sequence[5:]}\r\n\r\n".lower()
        for index, sequence in enumerate(sequence.replace("T", "U") for sequence in sequences)
    )
    path.write_text("".join(records))
    return path


@given(st.lists(st.text("ACGTN", max_size=12), min_size=1, max_size=3), st.integers(1, 3))
def test_word_frequencies_match_counting(sequences, word_length):
    columns = parse_encoding(f"{word_length}-gram", "DNA").encode(sequences)
    for sequence, frequencies in zip(sequences, columns.values.T, strict=True):
        words = (sequence[start : start + word_length] for start in range(len(sequence) - word_length + 1))
        counts = Counter(word for word in words if "N" not in word)
        expected = [counts[name] / counts.total() if counts else np.nan for name in columns.names]
        np.testing.assert_allclose(frequencies, expected)


@pytest.mark.parametrize(
    "encoding, sequence, expected",
    [
        ("two-bit", "GT", {"pos1_bit1": 1, "pos2_bit2": 1}),
        ("2-gram-canonical", "AATT", {"AA_TT": 2 / 3, "AT": 1 / 3}),
        ("2-gram-exchange", "KDR", {"(HRK)(DENQ)": 0.5, "(DENQ)(HRK)": 0.5}),
        ("properties", "D", {"pos1_hydropathy": -3.5, "pos1_volume": 111.1, "pos1_charge": -1}),
        ("hydropathy", "RGI", {"pos2": 1, "pos3": 2}),
        ("bin21", "A-", {"pos2": 20}),
    ],
)
def test_encoding_of_one_sequence(encoding, sequence, expected):
    columns = parse_encoding(encoding, "DNA").encode([sequence])
    values = zip(columns.names, columns.values[:, 0], strict=True)
    assert {name: value for name, value in values if value} == pytest.approx(expected)


@pytest.mark.parametrize(
    "sequences, expected",
    [
        (draw_sequences(30, 9), "bin4"),
        (draw_sequences(30, 9, RESIDUES), "bin20"),
        (draw_sequences(30, 9, RESIDUES + "-"), "bin21"),
        ([*draw_sequences(30, 9), "ACGTT"], "3-gram"),
        ([*draw_sequences(30, 9, RESIDUES), "MKWV"], "2-gram"),
    ],
)
def test_default_encoding_follows_alphabet_and_lengths(sequences, expected, tmp_path):
    study = islands.load_study(write_sequence_table(tmp_path / "s.csv", sequences))
    assert study.sequence_encoder["encoding"] == expected


def test_fasta_equals_table_and_identical_sequences_share_a_fold(tmp_path):
    sequences = draw_sequences(30, 12) * 2
    table_path = write_sequence_table(tmp_path / "s.csv", sequences)
    study = islands.load_study(write_fasta(tmp_path / "s.fa", sequences), pheno=table_path, trait="class")
    np.testing.assert_array_equal(
        study.non_genetic_inputs.values, islands.load_study(table_path).non_genetic_inputs.values
    )
    fold_indices = assign_folds(study, 5, 1)
    np.testing.assert_array_equal(fold_indices[:30], fold_indices[30:])


def test_run_names_positions_and_predicts_new_sequences(tmp_path):
    def has_motif(sequence):
        return sequence[3] == "G" or sequence[7] == "T"

    sequences, new_sequences = draw_sequences(300, 10), draw_sequences(20, 10, seed=2)
    table_path = write_sequence_table(tmp_path / "s.csv", sequences, [*map(has_motif, sequences)])
    islands.run(table_path, out=tmp_path / "run.h5", **QUICK)
    analysis = islands.open_run(tmp_path / "run.h5")
    assert sorted(analysis.results.model.loci) == ["pos4", "pos8"]
    predicted = analysis.predict(write_fasta(tmp_path / "new.fa", new_sequences)).predicted
    assert (predicted == "1").tolist() == [*map(has_motif, new_sequences)]
    with pytest.raises(IslandsError, match="has 11 letters, but bin4 needs 10"):
        analysis.predict(write_fasta(tmp_path / "long.fa", draw_sequences(3, 11)))


def test_reduction_of_training_sequences_is_applied_to_new_ones(tmp_path):
    def write_species(name, seed):
        sequences = [*draw_sequences(30, 90, "AATTGC", seed), *draw_sequences(30, 80, "ATGGCC", seed)]
        return write_sequence_table(tmp_path / name, sequences, np.arange(60) // 30)

    analysis = islands.run(
        write_species("train.csv", 1),
        test=write_species("test.csv", 2),
        sequence_encoding="1-gram+2-gram+svd-4",
        **QUICK,
    )
    assert analysis.results.model.loci == ["svd1"] and analysis.results.test["accuracy"] > 0.95


@pytest.mark.parametrize(
    "last_sequence, settings, message",
    [
        ("ACG7T", {"sequence": "sequence"}, 'line 32: sequence has "7" at position 4'),
        ("ACGT", {"sequence_encoding": "bin4"}, "line 32: the sequence has 4 letters, but bin4 needs 9"),
        ("ACGT", {"sequence_encoding": "bin20"}, "is for protein"),
        ("ACGT", {"sequence_encoding": "trigram"}, 'has "trigram", but takes bin4'),
        ("ACGT", {"sequence_encoding": "bin4+3-gram"}, "only N-grams can be joined"),
        ("ACGT", {"sequence_encoding": "9-gram"}, "encoded inputs, the limit"),
        ("ACGT", {"sequence": "sequenec"}, 'did you mean "sequence"'),
    ],
)
def test_invalid_sequences_are_rejected(last_sequence, settings, message, tmp_path):
    table_path = write_sequence_table(tmp_path / "s.csv", [*draw_sequences(30, 9), last_sequence])
    with pytest.raises(IslandsError, match=message):
        islands.load_study(table_path, **settings)


@pytest.mark.parametrize("encoding", ["bin4", "2-gram"])
def test_arrays_give_the_same_inputs_and_scores_as_a_file(encoding, tmp_path):
    sequences = draw_sequences(120, 8)
    trait = [int(sequence[2] in "AG") for sequence in sequences]
    path = write_sequence_table(tmp_path / "s.csv", sequences, trait)
    expected = islands.load_study(path, sequence_encoding=encoding).non_genetic_inputs
    for inputs, column in ((sequences, None), (pd.DataFrame({"read": sequences}), "read")):
        study = islands.load_arrays(inputs, trait, sequence=column, sequence_encoding=encoding)
        assert study.non_genetic_inputs.names == expected.names
        np.testing.assert_array_equal(study.non_genetic_inputs.values, expected.values)
    analysis = islands.run(study, **QUICK)
    scores = analysis.predict(path)["score"]
    np.testing.assert_allclose(analysis.predict_arrays(sequences)["score"], scores, rtol=1e-5)


def test_unequal_lengths_are_an_input_and_stop_symbols_are_ignored(tmp_path):
    sequences = [
        f"{sequence[: 8 + index % 5]}*" for index, sequence in enumerate(draw_sequences(60, 12, RESIDUES))
    ]
    study = islands.load_study(write_sequence_table(tmp_path / "s.csv", sequences))
    np.testing.assert_allclose(
        np.exp(study.values(*study.indices(["log_length"]))), 8 + np.arange(60) % 5, rtol=1e-4
    )
