"""`q8mm run --sparse`."""

import json
import runpy
from types import SimpleNamespace

import numpy as np
import pytest

import q8mm
from q8mm.bridge.compressor import Compressor
from q8mm.bridge.offload import Offloader, Settings
from q8mm.bridge.op import Op
from q8mm.bridge.protocol import Kind, Message, Operands
from q8mm.commands.main import main
from q8mm.formats.sparse import zero_share
from q8mm.reference import GGML
from q8mm.tools import conda
from support.bridge import bridged, program, stock
from support.llama_shapes import write_llama
from support.models import SCRIPTS, pruned_smollm2
from support.operands import assert_same_bits, pruned_weights


def test_weights_that_change_in_place_are_compressed_anew(ggml):
    rng = np.random.default_rng(0)
    first, dense = pruned_weights(rng, (40, 256), 0.7), pruned_weights(rng, (40, 256), 0)
    edited = first.blocks.copy()
    edited["qs"][20, 4, 7] ^= 1
    second = q8mm.from_bytes(edited.tobytes(), "q8_0", first.shape)
    x = rng.standard_normal((1, 1, 2, 256), np.float32)
    shared = Operands(first.data[None, None].copy(), x, np.empty((1, 1, 2, 40), np.float32), None)
    message = Message(
        Kind.COMPUTE,
        Op("MUL_MAT", "q8_0", "f32", (1, 1, 40, 256), x.shape, (1, 1, 2, 40), True),
        "w",
        *[0] * 4,
    )
    with q8mm.Device("default") as device:
        offloader = Offloader(device, Settings("rtl", reference=GGML, sparse=True))
        for w in (first, first, second, dense, first):
            shared.w[...] = w.data
            assert offloader.compute([message], SimpleNamespace(operands=lambda _: shared))
            assert_same_bits(shared.y[0, 0], ggml.matmul(w, ggml.quantize(x[0, 0], "q8_0")))
    assert (offloader.tally.sparse_jobs, offloader.compressor.compressions) == (4, 2)


def test_what_is_remembered_is_bounded_and_known_by_its_shape_too():
    rng = np.random.default_rng(1)
    a, b, c = (pruned_weights(rng, (32, 256), 1) for _ in range(3))
    compressor = Compressor(2 * q8mm.compress(a).nbytes)
    counts = []
    for w in (a, b, a, c, a, b, q8mm.from_bytes(b.tobytes(), "q8_0", (64, 128))):
        assert compressor.smaller_of(w).decompress().data.tolist() == w.data.tolist()
        counts.append(compressor.compressions)
    assert counts == [1, 2, 2, 3, 3, 4, 5]


def test_llama_cpp_has_only_the_matrices_that_gain_compressed(tmp_path):
    model = write_llama(tmp_path / "m.gguf", width=256, hidden=512, zeros={"ffn_up": 0.6, "ffn_down": 0.8})
    command = [conda.environment("llama") / "bin/llama-bench", "-m", model, "-p", "0", "-n", "3"]
    command += ["-t", "1", "-r", "1", "--no-warmup"]
    dense, sparse = (bridged(f"--backend rtl --verify {option}", command) for option in ("", "--sparse"))
    assert (dense.report["sparse_jobs"], dense.report["compressions"]) == (0, 0)
    assert "12 jobs, on 4 compressed matrices" in sparse.stderr
    assert sparse.report["cycles"] < 0.9 * dense.report["cycles"]


def test_a_core_without_the_feature_is_refused(capsys):
    assert main(["run", "--sparse", "--config=tiny", "--", "true"]) == 1
    assert "lacks the feature sparse" in capsys.readouterr().err


def test_pruning_zeroes_the_least_and_exactly_its_share(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    pruned = runpy.run_path(SCRIPTS / "gguf_converter.py")["pruned"]
    weight = np.float32([[-4, 2, -2], [1, 2, 3]])
    assert pruned(weight, 0.5).tolist() == [[-4, 0, 0], [0, 2, 3]]
    assert pruned(weight, 0).tolist() == weight.tolist()
    assert not pruned(weight, 1).any()


@pytest.mark.nightly
def test_a_pruned_smollm2_gives_the_same_logits_in_fewer_cycles(capsys):
    model = pruned_smollm2(0.5)
    assert all(0.5 <= zero_share(w) < 0.51 for w in q8mm.load_gguf(model).values())
    command = [program("logits.c", "llama", "-lllama"), model, "Paris", "1"]
    dense, sparse = (bridged(f"--backend rtl {option}", command) for option in ("", "--sparse"))
    assert len(sparse.stdout) == 2 * 49_152 * 4
    assert sparse.stdout == dense.stdout == stock(command)
    assert (sparse.report["sparse_jobs"], sparse.report["compressions"]) == (2 * 211, 211)
    assert dense.report["cycles"] > 1.35 * sparse.report["cycles"]

    assert main(["profile", str(model), "--sparse", "--prompt-tokens=1", "--json"]) == 0
    decode = json.loads(capsys.readouterr().out)["cores"][0]["phases"]["decode"]["total"]
    assert sparse.report["rtl_macs"] == 2 * decode["macs"]
    assert sparse.report["cycles"] == pytest.approx(2 * decode["cycles"], rel=0.02)
