"""Small studies with known effects, and quick runs of them."""

import numpy as np

from islands.config.job import make_job
from islands.config.search import SearchConfig
from islands.io import load_study_from_arrays
from islands.methods.networks.cross_validation import open_search_context
from islands.methods.networks.grammar.compiler import read_grammar
from islands.parallel.checkpoint import CheckpointManager
from islands.parallel.communicator import Communicator
from islands.polygenic.features import StandardizedInputs
from islands.preprocessing.candidates import build_candidates
from islands.progress import Progress
from islands.stats.conditional_model import ConditionalModel
from islands.stats.interactions import InteractionTester
from islands.stats.multiple_testing import SetFamilies
from islands.stats.terms import TermEncoder
from islands.traits.families import BINOMIAL
from islands.workflows.runner import run_job
from tests.support.study_files import write_table

QUICK_SETTINGS = {"seed": 1, "folds": 3, "demes": 2, "population": 40, "generations": 6, "screen_order": 2}


def run_analysis(study=None, **settings):
    """Run a job with `settings` over `QUICK_SETTINGS`, on `study` or else on the files in `settings`."""
    return run_job(make_job(QUICK_SETTINGS | settings), Communicator(), Progress(), study)


def open_test_context(study, **settings):
    """Return a context manager for the `SearchContext` of `study`, with `settings` over `QUICK_SETTINGS`."""
    task = CheckpointManager(Communicator()).create_task("test")
    resolved = SearchConfig(**QUICK_SETTINGS | settings).resolve(1)
    return open_search_context(task, study, resolved, read_grammar(None))


def build_conditional_model(inputs, response, family=BINOMIAL, covariates=(), offset=None):
    """Return the regression of `response` on `covariates` and `offset`, with no term of `inputs` yet.

    `inputs` and `covariates` are [columns, samples].
    """
    sample_count = len(response)
    study = load_study_from_arrays(np.transpose(inputs), np.arange(sample_count) % 2)
    encoder = TermEncoder(
        StandardizedInputs(build_candidates(study, 0), study.genotypes), np.ones(sample_count, bool)
    )
    offset = np.zeros(sample_count) if offset is None else offset
    columns = np.vstack([np.ones(sample_count), *covariates])
    return ConditionalModel(encoder, family, response.astype(float), columns, offset)


def create_tester(snp_count, searched_count, anchors=(), **options):
    """Return a tester of `snp_count` unmapped SNPs, which corrects for a search of `searched_count`."""
    families = SetFamilies(searched_count, dict.fromkeys(anchors, 1.0))
    return InteractionTester(families, np.full(snp_count, ""), np.ones(snp_count, bool), **options)


def simulate_linked_genotypes(rng, block_count, block_size, sample_count, switch_probability=0.03):
    """Return calls [`block_count` * `block_size`, `sample_count`], with independent blocks in LD.

    Along a haplotype, the allele differs from that of the previous SNP with `switch_probability`.
    """
    switches = rng.random((2, block_count, block_size, sample_count)) < switch_probability
    switches[:, :, 0] = rng.random((2, block_count, sample_count)) < 0.5
    return (switches.cumsum(2) % 2).sum(0).reshape(-1, sample_count)


def simulate_genotypes(seed, sample_count=900, variant_count=8):
    """Return a generator seeded with `seed`, and calls [`variant_count`, `sample_count`] drawn from it."""
    rng = np.random.default_rng(seed)
    return rng, rng.binomial(2, 0.5, (variant_count, sample_count))


def compute_xor(calls_a, calls_b):
    """Return an effect of -1 or 1 with no marginal effect of `calls_a` or `calls_b`."""
    return 2.0 * ((calls_a + calls_b) % 2) - 1


def write_samples(path, calls, first_id=0, **columns):
    """Write `columns` and `calls` as a table at `path`, with sample IDs numbered from `first_id`."""
    ids = [f"p{first_id + index}" for index in range(calls.shape[1])]
    return write_table(path, IID=ids, **columns, **{f"rs{index}": row for index, row in enumerate(calls)})
