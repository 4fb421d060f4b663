"""The matmuls by weights that llama.cpp runs for a model, told from the GGUF header alone."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from q8mm.debug.samples import Shape
from q8mm.errors import ModelFileError
from q8mm.formats import GgufModel, get_format
from q8mm.formats.sparse import gains, zero_share

MICRO_BATCH = 512
"""llama.cpp's default `--ubatch-size`: the most tokens in one pass through the model."""

_BATCH = 2048  # Its default `--batch-size`. The last token of each batch gets logits.
_HEAD, _EMBEDDING = "output.weight", "token_embd.weight"
_NAME = re.compile(r"(?:blk\.(?P<layer>\d{1,9})\.)?(?P<kind>.*)\.weight", re.DOTALL)
# Tensors of two or more axes that are looked up, convolved or applied value by value.
_NO_MATMUL = re.compile(r"_embd|token_types|norm|conv1d|shortconv\.conv|rel_b|_lerp|time_mix_first")


@dataclass(frozen=True)
class Matmul:
    tensor: str
    kind: str
    """The tensor's name without its layer, such as `ffn_up`."""
    format: str
    """It need not be one that a core can have."""
    shape: Shape
    count: int
    zeros: float | None = None
    """Their share, if the weights are compressed."""

    @property
    def macs(self) -> int:
        return self.count * prod(self.shape)


@dataclass(frozen=True)
class Weight:
    tensor: str
    kind: str
    format: str
    n: int
    k: int
    matrices: int
    """More than one for experts, and for attention with a matrix for each head."""
    experts_used: int | None
    """By each token, if the matrices are experts."""
    outputs_only: bool
    """Whether it meets only the tokens whose logits are asked for."""

    def matmuls(self, tokens: int, outputs: int, passes: int) -> Iterator[Matmul]:
        rows = outputs if self.outputs_only else tokens
        # Which experts a token picks depends on the text, so the picks are spread evenly.
        even, more = divmod(rows * (self.experts_used or self.matrices), self.matrices)
        for m, count in ((even + 1, more), (even, self.matrices - more)):
            if m and count:
                yield Matmul(self.tensor, self.kind, self.format, (m, self.n, self.k), count * passes)


@dataclass(frozen=True)
class Workload:
    name: str
    weights: tuple[Weight, ...]
    generates: bool
    """False for an encoder, which has no output head and no decoding."""

    def matmuls(
        self, tokens: int, micro_batch: int = MICRO_BATCH, *, all_logits: bool = False
    ) -> list[Matmul]:
        """Those of a prompt of this length. A decoding step is a prompt of one token."""
        for name, value in (("the prompt", tokens), ("the micro-batch", micro_batch)):
            if value < 1:
                raise ValueError(f"{name} must have at least one token, not {value}")
        every = all_logits or not self.generates
        batch = max(_BATCH, micro_batch)
        passes: Counter[tuple[int, int]] = Counter()
        for size, batches in ((batch, tokens // batch), (tokens % batch, 1)):
            if size and batches:
                full, rest = divmod(size - 1, micro_batch)
                passes[micro_batch, micro_batch if every else 0] += full * batches
                passes[rest + 1, rest + 1 if every else 1] += batches
        return [
            matmul
            for weight in self.weights
            for (rows, outputs), count in (+passes).items()
            for matmul in weight.matmuls(rows, outputs, count)
        ]


def read_workload(model: GgufModel) -> Workload:
    architecture = model.metadata.get("general.architecture")

    def setting(key: str, default: int) -> int:
        value = model.metadata.get(f"{architecture}.{key}", default)
        if not isinstance(value, int) or value < 0:
            raise ModelFileError(f"{model.paths[0]} is corrupt: its {architecture}.{key} is {value!r}")
        return value

    found = []
    for info in model.tensors.values():
        name = _NAME.fullmatch(info.name)
        if name and len(info.shape) >= 2 and 0 not in info.shape and not _NO_MATMUL.search(info.name):
            found.append((info, name["kind"], int(name["layer"] or -1)))
    generates = bool(setting("attention.causal", 1))
    if generates and _HEAD not in model.tensors and _EMBEDDING in model.tensors:
        tied = model.tensors[_EMBEDDING]
        found += [(tied, "output", -1)] if len(tied.shape) == 2 and 0 not in tied.shape else []
    if not found:
        raise ModelFileError(f"{model.paths[0]} holds no matrix of weights")

    # Layers that predict further tokens come last, and llama.cpp leaves them out.
    layers = setting("block_count", max(layer for _, _, layer in found) + 1)
    layers -= setting("nextn_predict_layers", 0)
    weights = []
    for info, kind, layer in sorted(found, key=lambda each: each[1] == "output"):
        if layer >= layers:
            continue
        *leading, n, k = info.shape
        used = None
        if leading and kind.endswith("exps") and not (used := setting("expert_used_count", 0)):
            raise ModelFileError(f"{model.paths[0]} has experts, but no {architecture}.expert_used_count")
        # After the last layer's attention, llama.cpp drops the tokens whose logits nobody wants.
        late = kind == "output" or (layer == layers - 1 and kind.startswith("ffn_"))
        format = get_format(info.type).name if info.supported else info.type.lower()
        weights.append(Weight(info.name, kind, format, n, k, prod(leading), used, late))
    return Workload(str(model.metadata.get("general.name") or model.paths[0].name), tuple(weights), generates)


def zeros_by_tensor(model: GgufModel, workload: Workload) -> dict[str, float]:
    """The tensors that gain by being compressed, with their shares of zeros. This reads their values.

    Shares are rounded to a hundredth, so that like layers share a simulation.
    """
    found = {}
    for weight in workload.weights:
        if weight.format == "q8_0" and gains(weight.n, weight.k, share := zero_share(model[weight.tensor])):
            found[weight.tensor] = round(share, 2)
    return found
