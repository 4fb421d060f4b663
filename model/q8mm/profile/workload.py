"""The ops that llama.cpp runs for a prompt and for a generated token, from its own graphs."""

import os
import pickle
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gguf import LlamaFileType

from q8mm.errors import BuildError, ModelFileError
from q8mm.formats import GgufModel
from q8mm.formats.sparse import gains, zero_share
from q8mm.profile.llama import Llama, Model, Node
from q8mm.simulator.config import whole_number
from q8mm.tools import conda
from q8mm.tools.process import run

MICRO_BATCH = 512
"""llama.cpp's default `--ubatch-size`: the most tokens in one pass through the model."""

_BATCH = 2048  # Its default `--batch-size`. The last token of each batch gets logits.
_GRAPHS = 8  # Of a long prompt's like passes, this many stand for all.
_MOST_TOKENS = 1 << 24  # llama.cpp keeps some 60 bytes for each, even of a cache that it does not fill.
_MOST_ENCODED = 1 << 13  # For an encoder with a decoder, it fills tables of this size squared.
_FILE_TYPES = {
    kind.name.removeprefix("MOSTLY_").lower(): kind for kind in LlamaFileType if "MOSTLY" in kind.name
}
_SHORT_NAMES = {"q3_k": "q3_k_m", "q4_k": "q4_k_m", "q5_k": "q5_k_m", "mxfp4": "mxfp4_moe"}


@dataclass(frozen=True)
class Use:
    """How a model is run. The prompt and the context default to each other, or else to 512."""

    prompt_tokens: int | None = None
    context: int | None = None
    """The tokens in each sequence when one more is generated. The prompt is the last of them."""
    batch: int = 1
    """The sequences that generate a token each at once."""
    micro_batch: int = MICRO_BATCH
    all_logits: bool = False
    requantize: str | None = None
    """A type that llama-quantize takes."""

    def __post_init__(self) -> None:
        names = {"prompt_tokens": "the prompt", "context": "the context", "micro_batch": "the micro-batch"}
        for name, words in (names | {"batch": "the batch"}).items():
            if (value := getattr(self, name)) is not None and whole_number(name, value) < 1:
                raise ValueError(f"{words} must have at least one token, not {value}")
        if self.prompt > self.tokens:
            raise ValueError(f"a prompt of {self.prompt} tokens does not fit a context of {self.tokens}")
        if self.tokens * self.batch > _MOST_TOKENS:
            raise ValueError(f"the context times the batch may be {_MOST_TOKENS:,} tokens at most")
        if self.requantize is not None and self.file_type is None:
            raise ValueError(f"unknown type {self.requantize!r}: the types are {', '.join(_FILE_TYPES)}")

    @property
    def prompt(self) -> int:
        return self.prompt_tokens or self.context or MICRO_BATCH

    @property
    def tokens(self) -> int:
        return self.context or self.prompt

    @property
    def file_type(self) -> int | None:
        name = (self.requantize or "").strip().lower()
        return _FILE_TYPES.get(_SHORT_NAMES.get(name, name))

    def passes(self) -> Iterator[tuple[int, int, int]]:
        """The prompt's: the tokens of each, how many get logits, and the tokens in the cache after it."""
        batch = max(_BATCH, self.micro_batch)
        for first in range(self.tokens - self.prompt, self.tokens, batch):
            last = min(first + batch, self.tokens)
            for start in range(first, last, self.micro_batch):
                end = min(start + self.micro_batch, last)
                yield end - start, end - start if self.all_logits else int(end == last), end


@dataclass(frozen=True)
class Footprint:
    """In bytes."""

    weights: int
    cache: int
    """Keys and values, or a recurrent state."""
    buffers: int
    """For what one pass computes."""

    @property
    def total(self) -> int:
        return self.weights + self.cache + self.buffers


@dataclass(frozen=True)
class Workload:
    name: str
    use: Use
    phases: dict[str, Counter[Node]]
    """`prefill`, and `decode` if the model generates."""
    footprint: Footprint
    encodes: bool
    """Whether the prompt goes through an encoder, which gives no token."""

    def tokens(self, phase: str) -> int:
        return self.use.prompt if phase == "prefill" else self.use.batch


@dataclass(frozen=True)
class _Request:
    prefix: Path
    path: Path
    name: str
    architecture: str
    causal: bool
    tensors: list[str]
    use: Use


def read_workload(model: GgufModel, use: Use) -> Workload:
    """Raises `ModelFileError`, with llama.cpp's reason, for a model that it cannot run."""
    path, architecture = model.paths[0], str(model.metadata.get("general.architecture"))
    name = str(model.metadata.get("general.name") or path.name)
    causal = model.metadata.get(f"{architecture}.attention.causal") is not False
    request = _Request(conda.environment("llama"), path, name, architecture, causal, list(model.tensors), use)
    program = f"import sys, {__name__} as workload; workload.answer(sys.argv[1])"
    env = {**os.environ, "GGML_NO_BACKTRACE": "1", "GGML_DISABLE_VULKAN": "1"}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "request")
        file.write_bytes(pickle.dumps(request))
        try:
            run([sys.executable, "-P", "-c", program, file], env=env, what="building its graph")
            found: Workload | Exception = pickle.loads(file.read_bytes())
        except BuildError as error:
            found = error
    if isinstance(found, Exception):
        raise ModelFileError(f"llama.cpp cannot run {path}: {found}")
    return found


def answer(file: str) -> None:
    """In a process of its own: replace the request in this file by its workload, or by the refusal."""
    try:
        found: Workload | Exception = _workload(pickle.loads(Path(file).read_bytes()))
    except ModelFileError as error:
        found = error
    Path(file).write_bytes(pickle.dumps(found))


def _workload(request: _Request) -> Workload:
    llama, use = Llama(request.prefix), request.use
    model = Model(llama, request.path, request.tensors)
    both = model.has_encoder and model.has_decoder
    if both:
        if use.prompt > _MOST_ENCODED:
            raise ModelFileError(
                f"the prompt of an encoder with a decoder may have {_MOST_ENCODED} tokens at most"
            )
        # Until it has encoded a prompt, the decoder takes its length from here.
        trained = f"{request.architecture}.context_length"
        model = Model(llama, request.path, request.tensors, (trained, use.prompt))
    if use.file_type is not None:
        model.requantize(use.file_type)
    generates = model.has_decoder and request.causal and model.has_memory()
    if generates:
        phases = {"prefill": model.encoder_graph(use.prompt) if both else _prompt(model, use)}
        with model.graphs(use.tokens, use.micro_batch, use.batch) as graph:
            phases["decode"] = graph(use.batch, use.batch)
    else:
        with model.graphs(use.prompt, use.prompt, embeddings=True) as graph:
            phases = {"prefill": graph(use.prompt, use.prompt)}
    footprint = Footprint(model.weight_bytes, model.cache_bytes, model.buffer_bytes)
    return Workload(request.name, use, phases, footprint, encodes=both or not generates)


def _prompt(model: Model, use: Use) -> Counter[Node]:
    like: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
    for tokens, outputs, end in use.passes():
        like[tokens, outputs].append(end)
    nodes: Counter[Node] = Counter()
    for (tokens, outputs), ends in like.items():
        size = -(-len(ends) // _GRAPHS)
        for group in (ends[first : first + size] for first in range(0, len(ends), size)):
            # Attention grows in proportion to the cache, so the mean length gives the sum.
            with model.graphs(sum(group) // len(group), use.micro_batch) as graph:
                # No graph can be asked for without an output. It is what does not depend on their number.
                one = graph(tokens, outputs) if outputs else graph(tokens, 1) & graph(tokens, 2)
            nodes.update({node: count * len(group) for node, count in one.items()})
    return nodes


def zeros_by_tensor(model: GgufModel, workload: Workload) -> dict[str, float]:
    """The tensors that gain by being compressed, with their shares of zeros. This reads their values.

    Shares are rounded to a hundredth, so that like layers share a simulation.
    """
    found = {}
    for name in {node.weights for nodes in workload.phases.values() for node in nodes} & model.keys():
        *_, n, k = (w := model[name]).shape
        if w.format == "q8_0" and gains(n, k, share := zero_share(w)):
            found[name] = round(share, 2)
    return found
