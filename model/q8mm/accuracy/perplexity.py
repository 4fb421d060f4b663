"""Running the pinned llama-perplexity under the bridge, and reading its statistics."""

import math
import os
import re
import signal
from dataclasses import dataclass
from pathlib import Path

from q8mm.accuracy.estimate import Estimate
from q8mm.bridge.build import build_log_flusher
from q8mm.bridge.launch import launch
from q8mm.bridge.offload import Offloader
from q8mm.bridge.report import Report
from q8mm.errors import Error
from q8mm.tools import conda
from q8mm.tools.process import excerpt, usable_cores

LEAST_SCORED = 100
"""llama-perplexity gives no statistics for fewer tokens."""

_BATCH = 512


@dataclass(frozen=True)
class Scores:
    """All but `perplexity` compare with ggml's own arithmetic."""

    perplexity: Estimate
    perplexity_change: Estimate
    """As a share. Its error comes from pairs of tokens, so it is far smaller than that of `perplexity`."""
    kl_divergence: Estimate
    """In nats a token."""
    same_top_token: Estimate
    """As a share."""


def scored_tokens(chunks: int, context: int) -> int:
    """Only the second half of each chunk is predicted."""
    return chunks * (context - context // 2 - 1)


class Perplexity:
    """One model on one text. `baseline` comes first, and leaves its probabilities in `folder`."""

    def __init__(self, model: Path, text: str, chunks: int, context: int, folder: Path) -> None:
        self.chunks, self._context, self._log = chunks, context, folder / "log"
        (folder / "text").write_text(text, encoding="utf-8")
        batch = max(min(_BATCH // context, chunks), 1) * context
        words = [conda.environment("llama") / "bin/llama-perplexity", "-m", model, "-f", folder / "text"]
        words += ["--kl-divergence-base", folder / "probabilities", "--device", "none", "--no-warmup"]
        sizes = f"-c {context} --chunks {chunks} -b {batch} -t {usable_cores()} --fit off"
        self._command = [*map(str, words), *sizes.split()]

    def baseline(self, offloader: Offloader) -> tuple[Estimate, Report]:
        """The perplexity. This also lowers `chunks` to what the text fills."""
        log, report = self._run(offloader)
        chunks = re.search(r"calculating perplexity over (\d+) chunks", log)
        self.chunks = int(chunks[1]) if chunks else 0
        if scored_tokens(self.chunks, self._context) < LEAST_SCORED:
            least = max(math.ceil(LEAST_SCORED / scored_tokens(1, self._context)), 2) * self._context
            raise ValueError(f"the text is too short: a context of {self._context} needs {least} tokens")
        return _read(log, r"Final estimate: PPL ="), report

    def compare(self, offloader: Offloader, baseline: Estimate) -> Scores:
        log, _ = self._run(offloader, "--kl-divergence")
        perplexity = _read(log, r"Mean PPL\(Q\) +:")
        # Its own ratio is biased, since the baseline's file clips the probabilities of unlikely tokens.
        ratio = perplexity.value / baseline.value
        change = Estimate(ratio - 1, ratio * _read(log, r"Mean ln\(PPL\(Q\)/PPL\(base\)\) +:").error)
        same_top = _read(log, "Same top p:").scaled(0.01)
        return Scores(perplexity, change, _read(log, "Mean +KLD:"), same_top)

    def _run(self, offloader: Offloader, *options: str) -> tuple[str, Report]:
        env = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}
        env["LD_PRELOAD"] = f"{env.get('LD_PRELOAD', '')} {build_log_flusher()}"
        with self._log.open("wb") as file:
            report = launch([*self._command, *options], offloader, env=env, output=file.fileno())
        log = self._log.read_text(encoding="utf-8", errors="replace")
        if report.exit_code == -signal.SIGINT:
            raise KeyboardInterrupt
        if report.error or report.exit_code:
            raise Error(
                report.error or f"llama-perplexity failed with status {report.exit_code}:\n{excerpt(log)}"
            )
        return log, report


def _read(log: str, label: str) -> Estimate:
    if not (found := re.search(rf"{label} *(\S+) (?:±|\+/-) +(\S+)", log)):
        raise Error(f"llama-perplexity gave no statistics:\n{excerpt(log)}")
    return Estimate(float(found[1]), float(found[2]))
