"""Coverage of each sample's 95% interval: `python -m jobs.benchmarks.interval_coverage`."""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from jobs.benchmarks.trait_types import analyse_samples, draw_samples

TRAIT_TYPES = ("quantitative", "binary", "classes", "ordinal", "survival")
_SAMPLE_COUNT, _SNP_COUNT = 1000, 20


def draw_study(trait_type: str, seed: int) -> pd.DataFrame:
    """Draw twice the training samples of `trait_type` from `seed`. A class's true risk is in `risk_CLASS`."""
    if trait_type in ("ordinal", "survival"):
        return draw_samples(trait_type, "pair", seed, 2 * _SAMPLE_COUNT, _SNP_COUNT)
    samples, rng = (
        draw_samples("ordinal", "null", seed, 2 * _SAMPLE_COUNT, _SNP_COUNT),
        np.random.default_rng([seed, 1]),
    )
    effect = ((samples["snp3"] - 0.8) * (samples["snp17"] - 0.8) + (samples["age"] - 60) / 16).to_numpy()
    if trait_type == "quantitative":
        return samples.assign(y=effect + rng.standard_t(5, len(samples)))
    risks = (
        np.array([expit(-effect), expit(effect)])
        if trait_type == "binary"
        else softmax([-effect, 0 * effect, effect], axis=0)
    )
    classes = (rng.random(len(samples)) > risks.cumsum(0)).sum(0)
    return samples.assign(y=classes, **{f"risk_{index}": row for index, row in enumerate(risks)})


def measure_coverage(trait_type: str, seed: int, **settings: object) -> float:
    """Train on half of the study of `trait_type` and `seed` with `settings`. Return the fraction of the other
    half whose interval holds the trait's value or, for a classifier, the true risk."""
    samples = draw_study(trait_type, seed)
    train, test = samples[:_SAMPLE_COUNT], samples[_SAMPLE_COUNT:]
    analysis = analyse_samples(train, trait_type, seed=seed, **settings)
    table = analysis.predict_arrays(test, test[["age"]])
    if trait_type in ("binary", "classes"):
        classes = table["predicted"].astype(int) if trait_type == "classes" else 1
        expected = test.filter(like="risk_").to_numpy()[np.arange(len(test)), classes]
    else:
        expected = test["event_time" if trait_type == "survival" else "y"].to_numpy()
    # A bound such as ">2500" is beyond the follow-up.
    low, high = (pd.to_numeric(table[name], errors="coerce").fillna(np.inf) for name in ("low", "high"))
    return float(np.mean((low <= expected) & (expected <= high)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=20)
    parser.add_argument("--traits", nargs="+", choices=TRAIT_TYPES, default=TRAIT_TYPES)
    args = parser.parse_args()
    study_count = args.studies
    print("trait\tmean coverage\tstandard error")
    for trait_type in args.traits:
        coverages = [
            measure_coverage(trait_type, seed, folds=3, population=40, generations=3)
            for seed in range(study_count)
        ]
        print(
            f"{trait_type}\t{np.mean(coverages):.3f}\t{np.std(coverages) / study_count**0.5:.3f}", flush=True
        )


if __name__ == "__main__":
    main()
