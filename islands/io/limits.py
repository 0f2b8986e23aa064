"""Input size limits, as documented in docs/inputs.md."""

from pathlib import Path
from typing import NamedTuple

from islands.errors import IslandsError


class Limit(NamedTuple):
    maximum: int
    unit: str
    remedy: str

    def check_count(self, count: int, path: Path) -> None:
        """Raise an error that names `path` if `count` exceeds the maximum."""
        if count > self.maximum:
            raise IslandsError(f"{path.name} has over {self.maximum:,} {self.unit}, the limit; {self.remedy}")


_SELECT_VARIANTS = "select variants with --extract or --chr, for example after `plink2 --indep-pairwise`"
_USE_GENOTYPE_FORMAT = "provide genotypes of this size as a .bed, .pgen, VCF or BGEN file"

SAMPLES = Limit(2_000_000, "samples", "provide a file with fewer samples")
VARIANTS = Limit(5_000_000, "variants", _SELECT_VARIANTS)
GENOTYPES = Limit(500_000_000_000, "genotypes", _SELECT_VARIANTS)
COLUMNS = Limit(2_000_000, "columns", _USE_GENOTYPE_FORMAT)
LINE_LENGTH = Limit(64_000_000, "characters in one line", _USE_GENOTYPE_FORMAT)
TABLE_SIZE = Limit(2_000_000_000, "characters", _USE_GENOTYPE_FORMAT)
MAX_CLASSES = 50
MAX_MAGNITUDE = 1e100  # its square must be finite
