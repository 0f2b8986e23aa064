"""Time the pair screen's kernel."""

import time

import numpy as np

from islands.preprocessing.candidates import build_candidates
from islands.preprocessing.null_model import AdjustmentDesign, fit_null_model
from islands.screen.cpu import CpuScorer
from islands.screen.enumeration import SetEnumeration
from islands.screen.passes import plan_passes
from islands.screen.shortlist import TOP_K
from islands.screen.stratification import build_stratified_genotypes
from islands.screen.top_k import create_heap
from islands.simulate import Simulation, simulate
from islands.stats.folds import assign_folds
from islands.stats.set_space import SetSpace
from islands.traits import get_trait_model

SAMPLE_COUNT, SNP_COUNT, FOLD_COUNT = 2000, 10_000, 10


def measure_min_seconds(function):
    """Return the CPU seconds of the fastest of four calls of `function`."""
    times = []
    for _ in range(4):
        start_time = time.process_time()
        function()
        times.append(time.process_time() - start_time)
    return min(times)


def main():
    study = simulate(Simulation(model="null", people=SAMPLE_COUNT, snps=SNP_COUNT)).study()
    candidates = build_candidates(study, 0)
    (response,) = get_trait_model(study.trait).build_responses(study.trait.values)
    adjustment_design = AdjustmentDesign.from_study(study)
    fold_indices, pair_count = assign_folds(study, FOLD_COUNT, 0), SNP_COUNT * (SNP_COUNT - 1) / 2

    print(f"| {SNP_COUNT:,} SNPs, {SAMPLE_COUNT:,} samples | ns per pair |\n|---|---|")
    for name, train_masks in (
        ("All samples, as in `scan`", [fold_indices >= 0]),
        (f"{FOLD_COUNT} folds in one pass", [fold_indices != fold for fold in range(FOLD_COUNT)]),
    ):
        folds = [
            fit_null_model(candidates, response, train_mask, adjustment_design) for train_mask in train_masks
        ]
        genotypes = build_stratified_genotypes(
            candidates.packed_inputs.planes,
            np.arange(len(candidates)),
            plan_passes(folds, response, adjustment_design)[0],
        )

        def run_screen(genotypes=genotypes):
            pairs = SetEnumeration(SetSpace.create_complete(np.arange(len(genotypes.inputs))), 2)
            heap = create_heap(len(genotypes.held_out_segments), TOP_K)
            CpuScorer([genotypes], 2).score_sets(pairs.list_prefixes(range(pairs.batch_count)), heap)

        seconds = measure_min_seconds(run_screen)
        print(f"| {name} | {seconds / pair_count * 1e9:.1f} |")


if __name__ == "__main__":
    main()
