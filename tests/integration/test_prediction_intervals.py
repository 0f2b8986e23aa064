"""The interval of each sample's prediction. Those of survival traits are in test_ranked_traits.py."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit

import islands
from jobs.benchmarks.interval_coverage import measure_coverage

SETTINGS = {"folds": 3, "population": 40, "generations": 3, "screen_order": 2}


def test_quantitative_interval_covers_new_values():
    assert measure_coverage("quantitative", 0, **SETTINGS) == pytest.approx(0.95, abs=0.02)


def test_class_interval_covers_true_probability():
    assert measure_coverage("classes", 1, **SETTINGS) > 0.93


@pytest.mark.parametrize("group_size", [1, 4])
def test_risk_interval_matches_logistic_regression(group_size):
    rng = np.random.default_rng(0)
    groups = np.arange(1200).repeat(group_size)[:1200]  # the samples of a group are copies
    inputs = pd.DataFrame({"snp": rng.binomial(2, 0.4, 1200)})
    status = rng.random(1200) < expit(1.5 * inputs["snp"] - 1)
    inputs, status = inputs.iloc[groups].reset_index(drop=True), status.to_numpy()[groups] * 1
    study = islands.load_arrays(inputs, status, fold_by=groups if group_size > 1 else None)
    analysis = islands.run(study, seed=1, encoding="additive", **SETTINGS).with_stakes(prevalence=0.05)
    table = analysis.predict_arrays(pd.DataFrame({"snp": [0, 1, 2, np.nan]}))

    design = sm.add_constant(inputs["snp"].to_numpy(float))
    options = {"cov_type": "cluster", "cov_kwds": {"groups": groups}} if group_size > 1 else {}
    fit = sm.GLM(status, design, sm.families.Binomial()).fit(**options)
    expected_widths = np.ptp(logit(fit.get_prediction(sm.add_constant([0.0, 1, 2])).conf_int()), axis=1)
    assert (logit(table["high"]) - logit(table["low"]))[:3].tolist() == pytest.approx(
        expected_widths, rel=0.05
    )
    for columns in (["low", "score", "high"], ["risk_low", "risk", "risk_high"]):
        assert (np.diff(table[columns]) > 0).all()


def test_class_interval_matches_binomial_error():
    rng = np.random.default_rng(0)
    exposure = rng.integers(2, size=1500)
    classes = np.where(rng.random(1500) < 0.4, 2 * exposure, rng.integers(3, size=1500))
    study = islands.load_arrays(
        rng.integers(3, size=(1500, 1)), classes, trait_type="classes", covariates=exposure
    )
    table = islands.run(study, seed=1, **SETTINGS).predict_arrays(np.zeros((2, 1)), np.array([0, 1]))
    errors = np.sqrt(table["score"] * (1 - table["score"]) / np.bincount(exposure))
    assert table["predicted"].tolist() == ["0", "2"]
    assert (table["high"] - table["low"]).tolist() == pytest.approx((2 * 1.96 * errors).tolist(), rel=0.03)
