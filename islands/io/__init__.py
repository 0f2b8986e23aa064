"""Readers that turn input files into validated arrays."""

from islands.io.arrays import encode_sequences, extract_input_values, load_study_from_arrays
from islands.io.known_sets import read_known_sets
from islands.io.prediction_input import read_prediction_input
from islands.io.study_loader import read_study
from islands.io.test_set import read_test_set
from islands.io.text import compute_digest

__all__ = [
    "compute_digest",
    "encode_sequences",
    "extract_input_values",
    "load_study_from_arrays",
    "read_known_sets",
    "read_prediction_input",
    "read_study",
    "read_test_set",
]
