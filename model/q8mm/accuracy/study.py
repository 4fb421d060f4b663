"""Three passes over one text: with ggml's arithmetic, with the control, and with the subject."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from q8mm.accuracy.estimate import Estimate
from q8mm.accuracy.layers import Layer, LayerErrors
from q8mm.accuracy.perplexity import LEAST_SCORED, Perplexity, Scores, scored_tokens
from q8mm.accuracy.verdict import Verdict, judge
from q8mm.bridge.offload import Offloader, Settings
from q8mm.device.device import Device
from q8mm.device.job import Job, Output
from q8mm.errors import Error
from q8mm.formats import load_gguf
from q8mm.reference import Arithmetic
from q8mm.simulator.sources import RtlPath
from q8mm.tools.progress import progress

_MOST_LETTERS_A_TOKEN = 100


@dataclass(frozen=True)
class Study:
    model: str
    subject: str
    control: str
    tokens: int
    context: int
    scored_tokens: int
    share_of_macs: float
    """Of all matmuls, what the subject computed. The control computed the same ones."""
    ggml_perplexity: Estimate
    control_scores: Scores
    subject_scores: Scores
    layers: list[Layer]
    verdict: Verdict


def measure(
    model: Path, subject: Device | Arithmetic, text: str, tokens: int, context: int, rtl: RtlPath = None
) -> Study:
    """On the first `tokens` of `text`, in chunks of `context`. `rtl` is the file list of a device."""
    if scored_tokens(tokens // context, context) < LEAST_SCORED:
        raise ValueError(
            f"{tokens} tokens are too few in whole chunks of {context}: the second halves are scored, "
            f"and must come to {LEAST_SCORED}"
        )
    model = load_gguf(model).paths[0]
    device = subject if isinstance(subject, Device) else None
    backend = "rtl" if isinstance(subject, Device) else subject
    control, errors = Arithmetic("exact"), LayerErrors()
    with tempfile.TemporaryDirectory(prefix="q8mm-") as folder:
        # The program wants two chunks of text, even to score one.
        enough = text[: (tokens + context) * _MOST_LETTERS_A_TOKEN]
        program = Perplexity(model, enough, tokens // context, context, Path(folder))
        # The CPU path has ggml's bits, and is many times quicker than the pinned scalar build.
        ggml = Offloader(device, Settings(Arithmetic("ggml")))
        with progress("ggml", None):
            baseline, counted = program.baseline(ggml)
        if not (macs := counted.function_macs):
            raise Error(f"none of the matmuls of {model} can be taken: {', '.join(counted.declined)}")

        def score(
            title: str, backend: str | Arithmetic, note: Callable[[str, Job, Output], None] | None
        ) -> Scores:
            def observe(name: str, job: Job, output: Output) -> None:
                advance(job.macs)
                if note:
                    note(name, job, output)

            with progress(title, macs) as advance:
                return program.compare(
                    Offloader(device, Settings(backend, rtl=rtl, observe=observe)), baseline
                )

        # The subject goes first, since it is the one that may fail.
        name = subject.title if isinstance(subject, Arithmetic) else f"{rtl or subject.config.name} (RTL)"
        scores, floor = score(name, backend, errors.add), score(control.title, control, None)
    return Study(
        model=str(model),
        subject=name,
        control=control.title,
        tokens=program.chunks * context,
        context=context,
        scored_tokens=scored_tokens(program.chunks, context),
        share_of_macs=macs / (macs + counted.cpu_macs),
        ggml_perplexity=baseline,
        control_scores=floor,
        subject_scores=scores,
        layers=errors.layers(),
        verdict=judge(scores.kl_divergence, floor.kl_divergence),
    )
