"""Tests of the report's tables and figures, and of its rendering in a browser."""

import base64
import html
import io
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import sync_playwright
from scipy.stats.contingency import odds_ratio
from sklearn.metrics import roc_auc_score

import islands
from islands.data.variables import VariableInfo
from islands.kernels.program import Unit
from islands.model.network import Feature, Network, Node
from islands.report import tables
from islands.report.figures.graph import build_graph
from islands.report.figures.risk import draw_risk_grid
from islands.report.figures.style import use_report_style
from islands.report.html import render_report
from islands.report.methods_section import format_methods_section
from islands.runfile.schema import Comparison
from islands.simulate import Simulation, simulate
from tests.support.datasets import simulate_linked_genotypes
from tests.support.study_files import write_bed, write_table

SMALL_SEARCH_OPTIONS = {"seed": 1, "folds": 3, "demes": 2, "population": 50, "generations": 6}
MARKUP, MATHS, FORMULA = "<b>x</b>", r"$\frac$&amp;", "=1+1"
OFFLINE_BROWSER_FLAGS = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"  # noqa: E501


def build_study(scenario, sample_count=600):
    rng = np.random.default_rng(1)
    inputs = pd.DataFrame(rng.binomial(2, 0.5, (sample_count, 6)), columns=[FORMULA, MARKUP, MATHS, *"abc"])
    parity, noise = (inputs[FORMULA] + inputs[MARKUP] + inputs[MATHS]) % 2, rng.normal(size=sample_count)
    if scenario == "ensemble":  # many equally informative inputs
        copies = noise[:, None] + rng.normal(size=(sample_count, 150))
        return islands.load_arrays(copies[:100], noise[:100] > 0)
    trait = {
        "binary": np.where(parity + 0.3 * noise > 0.5, "<i>ill</i>", "well"),
        "quantitative": parity + 0.3 * noise,
        "classes": np.where(inputs["a"] == 2, "_third", np.where(parity, MARKUP, MATHS)),
        "null": noise > 0,
        "null quantitative": noise,
    }[scenario]
    return islands.load_arrays(
        inputs, pd.Series(trait, name="<u>y</u>"), covariates=rng.normal(size=sample_count)
    )


@pytest.fixture(scope="module")
def binary_analysis():
    return islands.run(build_study("binary"), **SMALL_SEARCH_OPTIONS).permute(3)


@pytest.fixture(scope="module")
def binary_page(binary_analysis):
    """The report of `binary_analysis`, with a comparison, and with "private" in each sample ID."""
    comparison = Comparison(
        ["islands", "forest"],
        ["islands", "A forest"],
        [{"auc": 0.9}, {"auc": 0.612}],
        [{"auc": [0.85, 0.95]}, {}],
        [[MARKUP], []],
        ["in the network", "top ten"],
        [None, 2.5],
    )
    results = binary_analysis.results
    results = replace(results, people=replace(results.people, id=np.char.add("private", results.people.id)))
    return render_report(replace(binary_analysis.stored, results=results, comparison=comparison))


def extract_downloads(page):
    links = re.findall(r'download="(.+?)" href="data:.+?;base64,(.*?)"', page)
    return {name: base64.b64decode(content).decode() for name, content in links}


def list_figure_names(page):
    return re.findall(r'id="figure-(.+?)"', page)


def extract_svg_texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).iterfind(".//{*}text")]


@pytest.mark.parametrize(
    ("scenario", "expected"),
    [
        ("quantitative", "risk-1 network predictions calibration fitness"),
        ("classes", "risk-1 risk-2 network roc calibration fitness"),
        ("ensemble", "risk-1 risk-2 risk-3 risk-4 risk-5 network roc calibration fitness"),
        ("null", "roc calibration fitness"),
        ("null quantitative", "predictions calibration fitness"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_figures_match_trait_type_and_model(scenario, expected):
    analysis = islands.run(build_study(scenario), **SMALL_SEARCH_OPTIONS)
    page = render_report(analysis.stored)
    downloads = extract_downloads(page)
    leading_names = ["variance"] * bool(analysis.loci) + ["loci"] * bool(analysis.summary()["frequencies"])
    assert list_figure_names(page) == leading_names + expected.split()
    assert ("mean of an ensemble" in page) == (scenario == "ensemble")
    assert analysis.summary()["verdict"] in html.unescape(page)
    assert not re.search(r"\b(nan|None)\b", re.sub(r"<[^>]*>", " ", page))
    for name in list_figure_names(page):
        assert extract_svg_texts(downloads[f"{name}.svg"])
        assert len(pd.read_table(io.StringIO(downloads[f"{name}.tsv"])))
    assert len(set(re.findall(r'download="(.+?)"', page))) == page.count("download=")
    for name in tables.TABLES:
        assert len(analysis.table(name).columns)


def test_classic_report_has_genome_plot_and_migrations():
    simulated = simulate(Simulation(model="xor", snps=10, people=400))
    analysis = islands.run(
        simulated.study(), preset="classic", **SMALL_SEARCH_OPTIONS | {"population": 300, "migrate_every": 5}
    )
    page = render_report(analysis.stored)
    assert {"Chromosome", *simulated.truth} <= set(extract_svg_texts(extract_downloads(page)["loci.svg"]))
    assert "A circle combines" in page
    assert "Dotted lines mark migrations" in page


def test_downloaded_tables_match_results(binary_analysis, binary_page):
    downloads = {
        name: pd.read_table(io.StringIO(text))
        for name, text in extract_downloads(binary_page).items()
        if name.endswith(".tsv")
    }
    samples, curve = binary_analysis.table("people"), downloads["roc.tsv"].query("curve == 'Networks'")
    auc = roc_auc_score(samples["trait"] == binary_analysis.results.trait.levels[1], samples["score"])
    assert np.trapezoid(curve["sensitivity"], curve["false_positive_rate"]) == pytest.approx(auc, abs=1e-3)
    assert downloads["table-accuracy.tsv"]["estimate"][0] == pytest.approx(auc)
    assert downloads["risk-1.tsv"]["people"].sum() == len(samples)
    assert f"'{FORMULA}" in downloads["table-loci.tsv"]["locus"].tolist()


def test_report_omits_sample_ids(binary_page):
    assert "private" not in binary_page + "".join(extract_downloads(binary_page).values())


def test_report_includes_comparison(binary_page):
    assert "A forest" in extract_svg_texts(extract_downloads(binary_page)["comparison.svg"])
    assert ">0.612<" in binary_page


@given(st.lists(st.integers(1, 500), min_size=4, max_size=4))
def test_odds_ratios_match_scipy(counts):
    cell, reference = np.reshape(counts, (2, 2))
    scipy_result = odds_ratio([cell[::-1], reference[::-1]], kind="sample")
    expected = scipy_result.statistic, *scipy_result.confidence_interval()
    assert tables.compute_odds_ratio(cell, reference, False) == pytest.approx(expected, rel=1e-5)


def test_odds_ratios_with_zero_counts():
    assert tables.compute_odds_ratio(np.array([0, 4]), np.array([9, 4]), False)[0] == pytest.approx(19)
    assert tables.compute_odds_ratio(np.array([0, 0]), np.array([9, 4]), False)[0] is None


def test_risk_cells_align_with_headings():
    levels = [["a0", "a1", "a2"], ["b0", "b1"], ["c0", "c1"], ["d0", "d1"]]
    risk = {
        "loci": [*"abcd"],
        "levels": levels,
        "counts": [[count] for count in range(24)],
        "mean": [1.0] * 24,
        "sd": [1.0] * 24,
    }
    with use_report_style():
        spec = draw_risk_grid(risk, VariableInfo("y", "continuous"))
    labels_and_positions = [(text.get_text(), text.get_position()) for text in spec.figure.axes[0].texts]

    def find_nearest_label(letter, axis, position):
        labels = [
            (abs(label_position[axis] - position[axis]), text)
            for text, label_position in labels_and_positions
            if re.fullmatch(rf"{letter}\d", text)
        ]
        return min(labels)[1]

    for label, sample_count in zip(spec.data["levels"], spec.data["people"], strict=True):
        position = dict(labels_and_positions)[f"n = {sample_count}"]
        assert label == ", ".join(
            find_nearest_label(letter, axis, position)
            for letter, axis in zip("abcd", (1, 0, 0, 1), strict=True)
        )


def convert_to_tuples(vertex):
    return (
        (vertex.label, [(edge.weight, convert_to_tuples(edge.source)) for edge in vertex.edges])
        if vertex.edges
        else vertex.label
    )


def test_graph_groups_terms_by_inputs():
    a0, a1, b, c, age = (Feature(label[0], label, (0, 1)) for label in ("a0", "a1", "b", "c", "z"))
    terms = [Network.from_product(features) for features in ([], [a0], [a0, b], [a1, b], [c], [age])]
    graph = build_graph([Network.from_weighted_sum(terms, np.ones(6), True)], ["z"], "y")
    pair, single = ("3 terms", [(None, "a"), (None, "b")]), ("1 term", [(None, "c")])
    assert convert_to_tuples(graph) == ("y", [(None, pair), (None, single), (None, "z")])


def test_graph_preserves_operand_order_and_weights():
    nodes = Node(Unit.INPUT, False, 1, 3), Node(Unit.INPUT, False, 0, 2), Node(Unit.QUOTIENT, True, 2, 1)
    inner = Network(nodes, (Feature("a", "a", (0, 1)), Feature("b", "b", (0, 1))))
    network = Network.from_weighted_sum([Network.from_product([]), inner], np.array([1, -4.0]), False)
    assert network.formula == "1 - 4*sigmoid(2*a / (3*b))"
    assert convert_to_tuples(build_graph([network], [], "y")) == ("y", [(-4, ("÷", [(2, "a"), (3, "b")]))])


def test_report_does_not_overwrite_run_file(cli, tmp_path):
    path = tmp_path / "run.h5"
    islands.run(build_study("null"), out=path, **SMALL_SEARCH_OPTIONS)
    assert "one of the inputs" in cli("report", path, "--out", path, status=1).stderr
    assert islands.open_run(path).finished


def test_report_renders_offline_in_browser(binary_page, program, tmp_path):
    path, errors, requests = tmp_path / "report.html", [], []
    path.write_text(binary_page, encoding="utf-8")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program("chromium"), args=OFFLINE_BROWSER_FLAGS.split()
        )
        page = browser.new_context(offline=True).new_page()
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert page.locator("h1").inner_text() == "<u>y</u>"
        assert MARKUP in page.locator("#verdict").inner_text()
        for selector in (
            "#figure-loci text",
            "#figure-network text",
            "#figure-risk-1 text",
            "#table-loci td",
        ):
            assert {MARKUP, MATHS} <= set(page.locator(selector).all_text_contents())
        assert page.locator("b:text-is('x'), i, script").count() == 0
        assert page.locator("#figure-permutations svg").bounding_box()["width"] > 300
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        with page.expect_download() as download:
            page.click("a[download='network.svg']")
        assert MARKUP in extract_svg_texts(download.value.path().read_text())
    assert errors == []
    assert requests == [path.as_uri()]


def test_demo_writes_report(cli, tmp_path):
    stdout = cli("demo", "--out", tmp_path).stdout
    assert stdout.rstrip().endswith(str(tmp_path / "demo.html"))
    causal_loci = (tmp_path / "demo.truth").read_text().split()
    assert set(causal_loci) <= set(
        extract_svg_texts(extract_downloads((tmp_path / "demo.html").read_text())["network.svg"])
    )


@pytest.fixture(scope="module")
def mapped_analysis(tmp_path_factory):
    """rs10 and rs30 interact, rs45 interacts with a 0/1 exposure, and neighbouring SNPs are in LD."""
    directory, rng = tmp_path_factory.mktemp("mapped"), np.random.default_rng(1)
    calls, smoker = simulate_linked_genotypes(rng, 3, 20, 900, 0.08).astype(float), rng.integers(0, 2, 900)
    trait = rng.normal((calls[10] - 1) * (calls[30] - 1) + calls[45] * smoker)
    ids = [f"s{index}" for index in range(len(trait))]
    write_bed(
        directory / "study.bed",
        calls,
        fid=ids,
        iid=ids,
        pheno=trait.round(4).astype(str),
        sid=[f"rs{index}" for index in range(len(calls))],
        chromosome=np.repeat(["1", "2", "3"], 20),
        bp_position=np.tile(10_000 * np.arange(1, 21), 3),
    )
    (directory / "genes.bed").write_text(
        f"chr1 105000 112000 {MARKUP}\nchr2 900000 910000 FAR\nchr2 990000 999000 UNUSED\n"
    )
    return islands.run(
        directory / "study.bed",
        inputs=write_table(directory / "inputs.tsv", IID=ids, smoker=smoker),
        covar=write_table(directory / "covar.tsv", IID=ids, sex=np.resize(["F", "M", "M"], len(ids))),
        genes=directory / "genes.bed",
        out=directory / "run.h5",
        **SMALL_SEARCH_OPTIONS,
    )


def test_genome_figures_name_loci_and_genes(mapped_analysis):
    page = render_report(islands.open_run(mapped_analysis.path).stored)
    downloads = extract_downloads(page)
    expected = {"manhattan", "qq", "variance", "region-3", "interaction-map", "pair-2"}
    assert expected <= set(list_figure_names(page)) and MARKUP not in page
    assert {MARKUP, "FAR", "rs45", "smoker"} <= set(extract_svg_texts(downloads["interaction-map.svg"]))
    genes = {effect["name"]: effect["genes"] for effect in mapped_analysis.summary()["effects"]}
    assert genes == {"rs10": [MARKUP], "rs30": ["FAR"], "rs45": [], "smoker": []}
    for region in mapped_analysis.results.association.regions:  # also where only an interaction has a peak
        assert region["names"][np.argmax(region["log_p"])] == region["locus"]
    strata = mapped_analysis.table("strata").query("locus == 'rs45' and partner == 'smoker'")
    assert strata["level"].tolist() == ["0", "1"]
    assert strata["beta"].tolist() == pytest.approx([0, 1], abs=0.2)


def test_formula_and_methods_are_readable(mapped_analysis):
    assert "*smoker" in mapped_analysis.results.formula and "(smoker" not in mapped_analysis.results.formula
    assert "Reference levels: sex = M." in str(mapped_analysis)
    methods = format_methods_section(mapped_analysis.stored)
    assert "900 samples" in methods and not re.search(r"--\w|people|\w: ", methods)


def test_formula_names_coding_of_categories():
    rng = np.random.default_rng(1)
    inputs = pd.DataFrame({"snp": rng.binomial(2, 0.4, 600), "smoker": np.resize(["no", "yes"], 600)})
    trait = rng.normal(inputs["snp"] * (inputs["smoker"] == "yes"), 0.5)
    analysis = islands.run(islands.load_arrays(inputs, trait), encoding="additive", **SMALL_SEARCH_OPTIONS)
    assert ")*smoker[yes]" in analysis.results.formula
    assert "Reference levels: smoker = no." in str(analysis)
