"""`load_gguf` on files as people have them: mixed, split, oddly aligned, cut short or not GGUF at all."""

import os
import struct
import subprocess
import tracemalloc

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type

from q8mm.errors import ModelFileError
from q8mm.formats import TensorInfo, load_gguf
from q8mm.tools import conda
from support.operands import WEIGHT_FORMATS, random_blocks

RNG = np.random.default_rng(0)
TENSORS = {format: random_blocks(RNG, format, (3, 256)) for format in WEIGHT_FORMATS} | {
    "experts": random_blocks(RNG, "q4_0", (4, 5, 64)),
    "größe": random_blocks(RNG, "q8_0", (32,)),
    "empty": random_blocks(RNG, "q8_0", (0, 64)),
}


def write(path, *, alignment=None, **options):
    """`TENSORS` and two of other types, by the gguf package."""
    writer = gguf.GGUFWriter(path, "llama", **options)
    if alignment:
        writer.add_custom_alignment(alignment)
    writer.add_token_list(["a", "é", ""])
    writer.add_token_scores([0.5, 1.5, 2.5])
    writer.add_array("nested", [["x"], ["y", "z"]])
    writer.add_bool("flag", True)
    writer.add_tensor("norm", np.ones(7, np.float32))
    writer.add_tensor("k_quant", np.zeros((2, 84), np.uint8), raw_dtype=Type.Q2_K)
    for name, tensor in TENSORS.items():
        writer.add_tensor(name, tensor.data.copy(), raw_dtype=Type(tensor.spec.ggml_type))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def string(text):
    return struct.pack("<Q", len(text)) + text.encode()


def tensor_entry(name, sizes, ggml_type=8, offset=0):
    return string(name) + struct.pack(f"<I{len(sizes)}QIQ", len(sizes), *sizes, ggml_type, offset)


def header(tensors, keys, body=b"", version=3):
    return (b"GGUF" + struct.pack("<IQQ", version, tensors, keys) + body).ljust(256, b"\0")


def described(tensors):
    return {name: (tensor.format, tensor.shape, tensor.tobytes()) for name, tensor in tensors.items()}


@pytest.fixture
def path(tmp_path):
    return write(tmp_path / "a b.gguf")


@pytest.fixture
def shards(tmp_path):
    write(tmp_path / "m.gguf", split_max_tensors=6, small_first_shard=True)
    return sorted(tmp_path.glob("m-*"))


@pytest.mark.parametrize("alignment", [None, 1, 8, 64, 4096])
def test_tensors_read_back_at_any_alignment(tmp_path, alignment):
    assert described(load_gguf(str(write(tmp_path / "m.gguf", alignment=alignment)))) == described(TENSORS)


def test_metadata(path):
    metadata = load_gguf(path).metadata
    assert metadata["general.architecture"] == "llama"
    assert metadata["tokenizer.ggml.tokens"] == ["a", "é", ""]
    assert metadata["tokenizer.ggml.scores"].tolist() == [0.5, 1.5, 2.5]
    assert metadata["nested"] == [["x"], ["y", "z"]]
    assert metadata["flag"] is True


def test_other_types_are_listed_and_declined_by_name(path):
    model = load_gguf(path)
    assert list(model.tensors) == ["norm", "k_quant", *TENSORS]
    assert model.tensors["norm"] == TensorInfo("norm", "F32", (7,), supported=False)
    assert model.tensors["k_quant"] == TensorInfo("k_quant", "Q2_K", (2, 256), supported=False)
    assert model.tensors["experts"] == TensorInfo("experts", "Q4_0", (4, 5, 64), supported=True)
    assert "k_quant" not in model
    assert model.get("k_quant") is None
    with pytest.raises(ModelFileError, match=r"^k_quant .* is Q2_K, .*Q8_0"):
        model["k_quant"]
    with pytest.raises(KeyError, match="did you mean experts"):
        model["expert"]


def test_a_type_from_the_future_does_not_hide_the_rest(tmp_path):
    path = tmp_path / "m.gguf"
    path.write_bytes(
        header(2, 0, tensor_entry("new", [64], 999) + tensor_entry("old", [32], offset=32), version=2)
    )
    model = load_gguf(path)
    assert (list(model), model.tensors["new"].type) == (["old"], "type 999")


def test_tensors_of_odd_shapes_are_left_out_and_the_rest_is_read(tmp_path):
    path = tmp_path / "m.gguf"
    entries = tensor_entry("video", [2, 1, 2, 1, 2], 0) + tensor_entry("conv", [4, 4, 2], offset=32)
    path.write_bytes(header(3, 0, entries + tensor_entry("w", [32, 1], offset=96)) + bytes(128))
    model = load_gguf(path)
    assert list(model) == ["w"]
    assert model.tensors["video"] == TensorInfo("video", "F32", (2, 1, 2, 1, 2), supported=False)
    assert model.tensors["conv"] == TensorInfo("conv", "Q8_0", (2, 4, 4), supported=False)
    with pytest.raises(ModelFileError, match="its blocks span rows"):
        model["conv"]


def test_a_huge_tensor_is_mapped_and_not_read(tmp_path):
    path, rows = tmp_path / "m.gguf", 1 << 20
    with path.open("wb") as file:
        file.write(header(1, 0, tensor_entry("w", [4096, rows])))
        file.truncate(96 + rows * 128 * 34)  # sparse
    tracemalloc.start()
    w = load_gguf(path)["w"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1e6
    assert w.shape == (rows, 4096)
    assert not w[-1].dequantize().any()
    assert not w.data.flags.writeable


def test_a_split_model_opens_from_any_shard(shards):
    assert len(shards) == 4
    for shard in shards:
        model = load_gguf(shard)
        assert described(model) == described(TENSORS)
        assert (model.paths, model.metadata["flag"]) == (tuple(shards), True)


def test_shards_named_in_capitals(shards):
    renamed = [shard.rename(shard.with_name(shard.name.upper())) for shard in shards]
    assert described(load_gguf(renamed[1])) == described(TENSORS)


def test_shards_that_are_links_into_a_download_cache(shards):
    for index, shard in enumerate(shards):
        shard.symlink_to(shard.rename(shard.with_name(f"blob{index}")))
    assert described(load_gguf(shards[2])) == described(TENSORS)


@pytest.mark.parametrize("lost", [0, 3])
def test_a_missing_shard_is_named(shards, lost):
    shards[lost].unlink()
    with pytest.raises(ModelFileError, match=f"shard {lost + 1} of 4 is missing.*{shards[lost].name}"):
        load_gguf(shards[1])


def test_a_renamed_shard_is_refused(shards):
    with pytest.raises(ModelFileError, match="one of 4 shards"):
        load_gguf(shards[0].rename(shards[0].with_name("m.gguf")))


def test_a_shard_in_the_place_of_another_is_refused(shards):
    shards[2].write_bytes(shards[1].read_bytes())
    with pytest.raises(ModelFileError, match="named as shard 3 of 4"):
        load_gguf(shards[0])


def test_a_shard_of_another_model_is_refused(shards):
    write(shards[0].with_name("other.gguf"), split_max_tensors=5)
    shards[3].with_name("other-00004-of-00004.gguf").replace(shards[3])
    with pytest.raises(ModelFileError, match="hold 13 tensors, where the model has 16"):
        load_gguf(shards[0])


def test_big_endian_is_refused(tmp_path):
    with pytest.raises(ModelFileError, match="big-endian"):
        load_gguf(write(tmp_path / "m.gguf", endianess=gguf.GGUFEndian.BIG))


def test_a_download_cut_anywhere_is_called_truncated(tmp_path):
    path = write(tmp_path / "m.gguf", alignment=1)
    for size in reversed(range(1, path.stat().st_size)):
        os.truncate(path, size)
        with pytest.raises(ModelFileError, match="is truncated"):
            load_gguf(path)


def test_a_damaged_header_gives_no_other_kind_of_error(path):
    content, rng, refused = np.memmap(path), np.random.default_rng(1), 0
    for place in range(gguf.GGUFReader(path).data_offset):
        flip = rng.integers(1, 256, dtype=np.uint8)
        content[place] ^= flip
        try:
            load_gguf(path)
        except ModelFileError:
            refused += 1
        content[place] ^= flip
    assert refused > 300


BAD_FILES = [
    (b"", "is empty"),
    (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS pointer"),
    (b"<!DOCTYPE html><title>404</title>", "web page"),
    (b'\x3c\0\0\0\0\0\0\0{"__metadata__":{}}', "safetensors"),
    (b"PK\x03\x04" + bytes(40), "zip archive"),
    (b"lmgg" + bytes(40), "old ggml format"),
    (b"\x89PNG" + bytes(40), "not a GGUF file"),
    (header(0, 0, version=1), "version 1"),
    (header(2**62, 0), "claims 4,611,686,018,427,387,904 tensors"),
    (header(0, 2**64 - 1), "claims .* metadata keys"),
    (header(0, 1, struct.pack("<Q", 2**40)), "claims .* bytes in a string"),
    (header(0, 1, string("k") + struct.pack("<IIQ", 9, 8, 2**40)), "claims .* strings"),
    (header(0, 1, string("k") + struct.pack("<IIQQ", 9, 8, 1, 2**63)), "claims .* bytes in a string"),
    (header(0, 1, string("k") + struct.pack("<IIQ", 9, 6, 2**40)), "claims .* numbers"),
    (header(0, 1, string("k") + struct.pack("<I", 9) + struct.pack("<IQ", 9, 1) * 2000), "nests"),
    (header(0, 1, string("k") + struct.pack("<I", 77)), "unknown type 77"),
    (header(0, 2), "key '' occurs twice"),
    (header(0, 1, string("general.alignment") + struct.pack("<II", 4, 0)), "alignment is 0"),
    (header(1, 0, string("w") + struct.pack("<I", 2**31)), "dimensions"),
    (header(1, 0, tensor_entry("w", [48])), r"cannot be Q8_0 of shape \(48,\)"),
    (header(1, 0, tensor_entry("w", [2**40, 2**40, 0])), "cannot be Q8_0"),
    (header(1, 0, tensor_entry("w", [32], offset=2**63)), "truncated"),
    (
        header(1, 0, tensor_entry("w", [32], offset=2)),
        "offset 2, which is no multiple of its alignment of 32",
    ),
    (header(2, 0, tensor_entry("a", [32]) + tensor_entry("b", [32], offset=32)), "'b' overlaps 'a'"),
    (header(2, 0, tensor_entry("a", [32], offset=32) + tensor_entry("b", [9], 0)), "'a' overlaps 'b'"),
    (header(2, 0, tensor_entry("new", [32], 999) + tensor_entry("b", [32])), "'b' overlaps 'new'"),
    (header(2, 0, tensor_entry("w", [32]) * 2), "'w' occurs twice"),
]


@pytest.mark.parametrize(("content", "message"), BAD_FILES, ids=[message for _, message in BAD_FILES])
def test_bad_files_are_refused_with_the_cause(tmp_path, content, message):
    path = tmp_path / "m.gguf"
    path.write_bytes(content)
    with pytest.raises(ModelFileError, match=f"m.gguf .*{message}"):
        load_gguf(path)


def test_a_path_that_is_no_file_is_refused(tmp_path):
    with pytest.raises(ModelFileError, match="is a directory"):
        load_gguf(tmp_path)
    with pytest.raises(ModelFileError, match=r"m\.gguf: No such file"):
        load_gguf(tmp_path / "m.gguf")


def test_a_real_mixed_model_reads_as_in_the_gguf_package(smollm2):
    model, reader = load_gguf(smollm2("q4_k_m")), gguf.GGUFReader(smollm2("q4_k_m"))
    assert {info.type for info in model.tensors.values()} == {"F32", "Q4_K", "Q5_0", "Q6_K", "Q8_0"}
    for info, expected in zip(model.tensors.values(), reader.tensors, strict=True):
        assert (info.name, info.type) == (expected.name, expected.tensor_type.name)
        assert info.shape == tuple(expected.shape[::-1])
        if info.supported:
            assert np.array_equal(model[info.name].data, expected.data)
    for key, value in model.metadata.items():
        assert np.array_equal(value, reader.fields[key].contents()), key


def test_a_real_model_split_by_llama_cpp(smollm2, tmp_path):
    split = conda.environment("llama") / "bin/llama-gguf-split"
    options = ["--split-max-tensors", "100", "--no-tensor-first-split"]
    subprocess.run([split, *options, smollm2("q4_0"), tmp_path / "m"], check=True, capture_output=True)
    assert described(load_gguf(tmp_path / "m-00003-of-00004.gguf")) == described(load_gguf(smollm2("q4_0")))
