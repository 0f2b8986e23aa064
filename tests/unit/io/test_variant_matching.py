"""A model's SNPs are found by name or position, and counted on the study's strand."""

import numpy as np
import pytest

from islands.config.inputs import InputConfig
from islands.data.variables import VariableInfo
from islands.io import read_prediction_input
from islands.io.strand import infer_strand
from tests.support.study_files import CALLS, get_error_message, load_test_study, write_bed, write_vcf

RS2 = VariableInfo("rs2", "snp", "1", 200, "A", "G")
RARE_CALLS = np.array([[0] * 28 + [1] * 11 + [2]], float)


def read_snps(path, *snps):
    return read_prediction_input(InputConfig(path), snps, [], None, snps)


@pytest.mark.parametrize("chromosome", ["1", "chr1", "01"])
def test_renamed_snp_is_matched_by_position_and_alleles(tmp_path, chromosome):
    bed = write_bed(
        tmp_path / "a.bed",
        sid=list("abcd"),
        chromosome=["2", chromosome, chromosome, chromosome],
        bp_position=[200, 200, 200, 201],
        allele_1=list("ATGA"),
        allele_2=list("GGAG"),
    )
    samples = read_snps(bed, RS2)
    np.testing.assert_equal([samples.values[0], samples.optional_values[0]], [2 - CALLS[2]] * 2)
    assert samples.notes == ("Matched by chromosome, position and alleles: rs2.",)


@pytest.mark.parametrize("name", ["rs2", "renamed"])
@pytest.mark.parametrize(("alleles", "expected"), [("TC", CALLS[1]), ("CT", 2 - CALLS[1])])
def test_complementary_alleles_are_matched(tmp_path, name, alleles, expected):
    bed = write_bed(
        tmp_path / "a.bed", sid=["a", name, "c", "d"], allele_1=[alleles[0]] * 4, allele_2=[alleles[1]] * 4
    )
    samples = read_snps(bed, RS2)
    np.testing.assert_equal([samples.values[0], samples.optional_values[0]], [expected] * 2)
    assert "On the opposite strand: rs2." in samples.notes


def test_same_strand_takes_precedence_over_complementary_alleles(tmp_path):
    bed = write_bed(
        tmp_path / "a.bed", bp_position=[100, 200, 200, 400], allele_1=list("ATAA"), allele_2=list("GCGG")
    )
    np.testing.assert_equal(read_snps(bed, RS2).values, CALLS[[2]])


def test_name_takes_precedence_over_position(tmp_path):
    bed = write_bed(tmp_path / "a.bed", bp_position=[200, 999, 300, 400])
    np.testing.assert_equal(read_snps(bed, RS2).values, CALLS[[1]])


def test_position_must_identify_one_variant(tmp_path):
    bed = write_bed(tmp_path / "a.bed", sid=list("abcd"), bp_position=[200, 200, 300, 400])
    assert "several variants that could be rs2" in get_error_message(read_snps, bed, RS2)
    assert np.isnan(read_prediction_input(InputConfig(bed), [], [], None, [RS2]).optional_values).all()
    write_bed(bed, sid=list("abcd"), allele_1=list("TTTT"))
    assert "input rs2 is not in a.bed" in get_error_message(read_snps, bed, RS2)


def test_joined_multi_allelic_site_error_says_to_split_it(tmp_path):
    path = write_vcf(tmp_path / "a.vcf", [["0/1", "1/2"]] * 2)
    path.write_text(path.read_text().replace("rs2\tG\tA", "rs2;rs9\tG\tT,A"))
    assert "`bcftools norm -m-`" in get_error_message(read_snps, path, RS2)


@pytest.mark.parametrize("alleles", ["AT", "CG"])
def test_strand_flip_is_corrected_by_frequency(tmp_path, alleles):
    first, second = [alleles[0]], [alleles[1]]
    bed = write_bed(tmp_path / "a.bed", RARE_CALLS, allele_1=first, allele_2=second)
    snp = load_test_study(bed).get_variable_info(0)
    assert snp.frequency == 13 / 80
    assert read_snps(bed, snp).notes == ()
    samples = read_snps(write_bed(bed, RARE_CALLS, allele_1=second, allele_2=first), snp)
    np.testing.assert_equal([samples.values, samples.optional_values], [RARE_CALLS] * 2)
    assert samples.notes[0].endswith("shows the opposite strand: rs1.")


@pytest.mark.parametrize(("frequency", "sample_count"), [(None, 40), (0.55, 40), (0.85, 5)])
def test_unconfirmed_strand_is_kept_and_noted(tmp_path, frequency, sample_count):
    calls = RARE_CALLS[:, :sample_count]
    bed = write_bed(tmp_path / "a.bed", calls, allele_2=["T"])
    samples = read_snps(bed, VariableInfo("rs1", "snp", counted="A", other="T", frequency=frequency))
    np.testing.assert_equal(samples.values, calls)
    assert samples.notes[0].endswith("cannot confirm: rs1.")


def test_inferred_strand_is_never_wrong_within_a_population():
    rng = np.random.default_rng(4)
    for frequency, sample_count in zip(
        rng.uniform(0.01, 0.99, 1000), rng.integers(1, 500, 1000), strict=True
    ):
        snp = VariableInfo("rs1", "snp", counted="A", other="T", frequency=frequency)
        calls = rng.binomial(2, frequency, sample_count).astype(float)
        assert infer_strand(snp, calls) != "opposite"
        if abs(frequency - 0.5) > 0.25 and sample_count >= 100:
            assert infer_strand(snp, 2 - calls) == "opposite"
