"""All that a user's own tests import. docs/own-tests.md describes each name."""

from q8mm.device.job import Job
from q8mm.reference import Reference
from q8mm_tb.env.bench import Bench, core_test
from q8mm_tb.env.stimulus import Place, Traffic
from q8mm_tb.run import Run
from q8mm_tb.runner import simulate
from q8mm_tb.unit.bench import UnitBench, unit_test
from q8mm_tb.unit.port import Stalls

__all__ = [
    "Bench",
    "Job",
    "Place",
    "Reference",
    "Run",
    "Stalls",
    "Traffic",
    "UnitBench",
    "core_test",
    "simulate",
    "unit_test",
]
