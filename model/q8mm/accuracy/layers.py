"""The error of single matmuls by kind of layer, on the operands that a model really gives them."""

import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from q8mm.accuracy.estimate import Estimate
from q8mm.device.job import Job, Output
from q8mm.formats import QTensor
from q8mm.reference import exact

_ROWS, _COLUMNS = 16, 128  # Of each job, drawn at random.


@dataclass(frozen=True)
class Layer:
    """An error is the mean, over sampled rows of outputs, of the RMS error as a share of the exact RMS."""

    kind: str
    formats: list[str]
    jobs: int
    error: Estimate
    ggml_error: Estimate
    """That of ggml's arithmetic on the same operands."""
    worst: float
    """The error of the worst row."""


class LayerErrors:
    def __init__(self) -> None:
        self._formats: dict[str, list[str]] = defaultdict(list)
        self._errors: dict[str, list[tuple[float, float]]] = defaultdict(list)
        self._rng = np.random.default_rng(0)

    def add(self, name: str, job: Job, output: Output) -> None:
        w, (m, n, _) = job.dense_w(), job.shape
        rows, columns = self._rng.permutation(m)[:_ROWS], self._rng.permutation(n)[:_COLUMNS]
        sample = Job(QTensor(w.spec, w.data[columns]), QTensor(job.x.spec, job.x.data[rows]))
        truth = exact.matmul(sample.dense_w(), sample.x).astype(np.float64)
        with np.errstate(all="ignore"):
            errors = np.linalg.norm(
                [output[np.ix_(rows, columns)] - truth, sample.expected() - truth], axis=2
            )
            shares = np.where(errors == 0, 0, errors / np.linalg.norm(truth, axis=1))
        kind = re.sub(r"^blk\.\d+\.|\.weight$", "", name).replace("token_embd", "output")  # Tied weights.
        self._formats[kind].append(w.format)
        self._errors[kind] += zip(*shares.tolist(), strict=True)

    def layers(self) -> list[Layer]:
        """In the order in which the model first used them."""
        layers = []
        for kind, formats in self._formats.items():
            ours, ggmls = zip(*self._errors[kind], strict=True)
            means = Estimate.mean_of(ours), Estimate.mean_of(ggmls)
            layers.append(Layer(kind, sorted(set(formats)), len(formats), *means, float(np.max(ours))))
        return layers
