"""Small models of several architectures, as GGUF files with no weights behind their headers."""

import runpy
from math import prod

from support.models import SCRIPTS

_SCRIPT = runpy.run_path(str(SCRIPTS / "write_llama3_header.py"))
write_llama3 = _SCRIPT["write_llama3"]

WIDTH, HIDDEN, VOCABULARY, HEAD = 64, 96, 160, 32
_ROW, _SQUARE = (WIDTH,), (WIDTH, WIDTH)
_SETTINGS = {
    "context_length": 512,
    "embedding_length": WIDTH,
    "feed_forward_length": HIDDEN,
    "vocab_size": VOCABULARY,
    "attention.head_count": 2,
    "attention.head_count_kv": 2,
    "attention.layer_norm_rms_epsilon": 1e-5,
}
_SSM = {"ssm.conv_kernel": 4, "ssm.inner_size": WIDTH, "ssm.state_size": HEAD, "ssm.time_step_rank": 2}
_SSM |= {"ssm.group_count": 1}

_QKV = {"attn_norm": _ROW, "attn_q": _SQUARE, "attn_k": _SQUARE, "attn_v": _SQUARE}
_ATTENTION = {**_QKV, "attn_output": _SQUARE}
_HEAD_NORMS = {"attn_q_norm": (HEAD,), "attn_k_norm": (HEAD,)}
_PLAIN_FFN = {"ffn_up": (HIDDEN, WIDTH), "ffn_down": (WIDTH, HIDDEN)}
_FFN = {"ffn_gate": (HIDDEN, WIDTH), **_PLAIN_FFN}
_LLAMA = {**_ATTENTION, **_FFN, "ffn_norm": _ROW}
_GEMMA = {**_LLAMA, **_HEAD_NORMS, "post_attention_norm": _ROW, "post_ffw_norm": _ROW}
_T5 = {**_QKV, "attn_o": _SQUARE, "attn_rel_b": (32, 2), "ffn_norm": _ROW, **_PLAIN_FFN}
_CROSS = {f"cross_{kind}": shape for kind, shape in {**_QKV, "attn_o": _SQUARE}.items()}
_ENDS = {"token_embd": (VOCABULARY, WIDTH), "output_norm": _ROW}


def _layers(*layers, prefix=""):
    return {
        f"{prefix}blk.{n}.{kind}": shape for n, layer in enumerate(layers) for kind, shape in layer.items()
    }


_T5_SETTINGS = {"block_count": 2, "attention.relative_buckets_count": 32}
_T5_ENCODER = {"token_embd": (VOCABULARY, WIDTH), "enc.output_norm": _ROW, **_layers(_T5, _T5, prefix="enc.")}
_QWEN = {"attn_norm": _ROW, "post_attention_norm": _ROW, **_FFN}
_DELTA = {"attn_qkv": (2 * WIDTH, WIDTH), "attn_gate": _SQUARE, "ssm_conv1d": (2 * WIDTH, 4), "ssm_a": (2,)}
_DELTA |= {"ssm_dt.bias": (2,), "ssm_beta": (2, WIDTH), "ssm_alpha": (2, WIDTH), "ssm_norm": (HEAD,)}
_GATED = {**_QWEN, **_ATTENTION, **_HEAD_NORMS, "attn_q": (2 * WIDTH, WIDTH)}
_MAMBA = {"attn_norm": _ROW, "ssm_in": (3 * WIDTH + 2, WIDTH), "ssm_conv1d": (2 * WIDTH, 4), "ssm_a": (2, 1)}
_MAMBA |= {"ssm_conv1d.bias": (2 * WIDTH,), "ssm_d": (2, 1), "ssm_dt.bias": (2,), "ssm_norm": (1, WIDTH)}
_ALTUP = {"inp_gate": (256, WIDTH), "proj": (WIDTH, 256), "post_norm": _ROW, "altup_correct_coef": (4, 4)}
_ALTUP |= {"altup_correct_scale": _ROW, "altup_predict_coef": (16, 4), "altup_router": (4, WIDTH)}
_ALTUP |= {"altup_router_norm": _ROW, "laurel_l": _SQUARE, "laurel_r": _SQUARE, "laurel_post_norm": _ROW}
_PER_LAYER = {"per_layer_token_embd": (VOCABULARY, 22 * 256), "per_layer_model_proj": (22 * 256, WIDTH)}
_PER_LAYER |= {"per_layer_proj_norm": (256,), "altup_proj": (3, *_SQUARE), "altup_unembd_proj": (3, *_SQUARE)}

MODELS = {
    "llama": ({"block_count": 2}, {**_ENDS, **_layers(_LLAMA, _LLAMA)}),
    "t5encoder": (_T5_SETTINGS, _T5_ENCODER),
    "t5": (
        _T5_SETTINGS,
        {**_T5_ENCODER, "dec.output_norm": _ROW, **_layers(*[_T5 | _CROSS] * 2, prefix="dec.")},
    ),
    "gemma-embedding": ({"block_count": 2, "attention.sliding_window": 16}, _ENDS | _layers(_GEMMA, _GEMMA)),
    "qwen35": (
        {"block_count": 2, "full_attention_interval": 2, "rope.dimension_sections": [4] * 4, **_SSM},
        _ENDS | _layers({**_QWEN, **_DELTA, "ssm_out": _SQUARE}, _GATED),
    ),
    "nemotron_h": (
        {
            "block_count": 3,
            "attention.head_count_kv": [0, 2, 0],
            "feed_forward_length": [0, 0, HIDDEN],
            **_SSM,
        },
        _ENDS | _layers({**_MAMBA, "ssm_out": _SQUARE}, _ATTENTION, {"attn_norm": _ROW, **_PLAIN_FFN}),
    ),
    "gemma3n": (
        {"block_count": 22, "attention.sliding_window": 16},
        _ENDS | _PER_LAYER | _layers(*[_GEMMA | _ALTUP] * 22),
    ),
    "clip": ({}, _layers(_QKV, prefix="v.")),
}


def write_header(path, architecture, settings=None, shapes=None):
    """One of `MODELS`, with further settings and tensors. Its matrices are Q8_0."""
    own_settings, own_shapes = MODELS[architecture]
    tensors = {}
    for name, shape in (own_shapes | (shapes or {})).items():
        quantized = prod(shape[:-1]) > 1 and shape[-1] % 32 == 0
        suffix = "" if name.endswith((".bias", "ssm_a", "ssm_d")) else ".weight"
        tensors[name + suffix] = "Q8_0" if quantized else "F32", shape
    return _SCRIPT["write_header"](path, architecture, _SETTINGS | own_settings | (settings or {}), tensors)
