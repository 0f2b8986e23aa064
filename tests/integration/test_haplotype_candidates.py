"""--haplotype-candidates: haplotypes as inputs of `islands run` and `predict`."""

import numpy as np
import pytest

import islands
from islands.errors import IslandsError
from tests.support.haplotypes import format_calls, simulate_haplotypes, write_table, write_vcf

SAMPLE_COUNT, MARKER_COUNT = 500, 16
ALLELES, (IS_CARRIER,) = simulate_haplotypes(2, 2 * SAMPLE_COUNT, MARKER_COUNT, loci=(8,))
EXPOSURE = np.random.default_rng(1).normal(size=SAMPLE_COUNT).round(3)


def write_study(directory, calls):
    copies = IS_CARRIER.reshape(-1, 2).sum(1)
    trait = (copies - copies.mean()) * EXPOSURE + np.random.default_rng(2).normal(0, 0.5, SAMPLE_COUNT)
    ids = [f"s{index}" for index in range(SAMPLE_COUNT)]
    return write_vcf(directory / "study.vcf", calls), {
        "pheno": write_table(directory / "trait.tsv", {"ID": ids, "y": trait.round(3)}),
        "inputs": write_table(directory / "exposure.tsv", {"ID": ids, "E": EXPOSURE}),
        "haplotype_candidates": True,
    }


def count_copies(name):
    """The reference, from a name such as m1=A&m3=C."""
    items = (item.split("=") for item in name.split("&"))
    matches = [ALLELES[int(marker[1:])] == "AC".index(allele) for marker, allele in items]
    return np.all(matches, axis=0).reshape(-1, 2).sum(1)


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("haplotype_candidates")
    path, settings = write_study(directory, format_calls(ALLELES))
    islands.run(path, **settings, folds=3, generations=2, screen_order=2, seed=1, out=directory / "run.h5")
    return islands.open_run(directory / "run.h5"), path, settings


def test_candidates_count_the_haplotypes_that_they_name_whatever_the_trait(tmp_path):
    calls = format_calls(ALLELES)
    for row in calls:
        row[0], row[1] = ".|.", "0/1"
    path, settings = write_study(tmp_path, calls)
    study = islands.load_study(path, **settings)
    assert len(study.haplotypes) > MARKER_COUNT / 2
    for name, index in zip(study.haplotypes, study.indices(study.haplotypes), strict=True):
        np.testing.assert_array_equal(study.values(index), [np.nan, np.nan, *count_copies(name)[2:]])
    assert (np.diff(study.variants.position) >= 0).all()
    other = islands.load_study(path, pheno=settings["inputs"], haplotype_candidates=True)
    assert other.haplotypes == study.haplotypes


def test_run_finds_the_interaction_of_an_untyped_variant(finished_run):
    summary = finished_run[0].summary()
    name, exposure = summary["interactions"][0]["loci"]
    assert exposure == "E" and summary["interactions"][0]["significant"]
    assert np.corrcoef(count_copies(name), IS_CARRIER.reshape(-1, 2).sum(1))[0, 1] > 0.85
    (first, last), *_ = (effect["interval"] for effect in summary["effects"] if effect["name"] == name)
    assert first < 9000 < last


def test_predict_matches_the_markers_by_position_and_allele(finished_run, tmp_path):
    run, path, settings = finished_run
    swapped = write_vcf(tmp_path / "swapped.vcf", format_calls(1 - ALLELES))
    swapped.write_text(swapped.read_text().replace("\tA\tC\t", "\tC\tA\t").replace("\tm", "\trs"))
    expected = run.predict(path, inputs=settings["inputs"])["score"]
    assert np.corrcoef(expected, islands.load_study(path, **settings).trait.values)[0, 1] > 0.5
    np.testing.assert_array_equal(run.predict(swapped, inputs=settings["inputs"])["score"], expected)


def test_unphased_or_incomplete_files_are_refused(finished_run, tmp_path):
    run, _, settings = finished_run
    unphased = write_vcf(tmp_path / "unphased.vcf", format_calls(ALLELES, "/"))
    with pytest.raises(IslandsError, match="needs phased SNPs"):
        islands.load_study(unphased, **settings)
    with pytest.raises(IslandsError, match=r"is a haplotype, but unphased.vcf is not phased"):
        run.predict(unphased, inputs=settings["inputs"])
    with pytest.raises(IslandsError, match=r"a marker of the model's haplotypes, is not in short.vcf"):
        run.predict(write_vcf(tmp_path / "short.vcf", format_calls(ALLELES[:2])), inputs=settings["inputs"])
