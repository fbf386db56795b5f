"""The groups of jobs, by name."""

from restride.bench.batches import BATCHES
from restride.bench.jobs import KEPT, VARYING
from restride.bench.verbs import VERBS

GROUPS = {"varying": VARYING, "kept": KEPT, "verbs": VERBS, "batches": BATCHES}
