"""Finding the headers of a program's ggml, and refusing those that do not fit it."""

import os
import shutil
import sys

import pytest

from q8mm.bridge.headers import Ggml, find_headers
from q8mm.errors import ToolError
from q8mm.tools import conda
from support.bindings import environment_with
from support.bridge import bridged, program
from support.models import smollm2, whisper_tiny

TINY = ["--config", "tiny", "--backend", "rtl"]
PRIVATE = "ggml-backend-impl.h"


def write_source(folder, headers, version):
    for name, text in headers.items():
        place = folder / ("src" if name == PRIVATE else "include")
        place.mkdir(parents=True, exist_ok=True)
        (place / name).write_bytes(text)
    numbers = zip(("MAJOR", "MINOR", "PATCH"), version.split("."), strict=True)
    (folder / "CMakeLists.txt").write_text("".join(f"set(GGML_VERSION_{p} {n})\n" for p, n in numbers))


def library_in(folder):
    folder.mkdir(parents=True)
    (folder / "libggml-base.so").touch()
    return folder / "libggml-base.so"


@pytest.mark.parametrize(
    ("headers", "stated", "complaint"),
    [
        ("0.12.0", "0.12.0", None),
        ("0.12.0", "0.11.1", "holds ggml 0.11.1"),
        ("0.9.5", "0.12.0", "do not fit"),
    ],
)
def test_the_users_own_source(tmp_path, headers, stated, complaint):
    write_source(tmp_path / "llama cpp" / "ggml", find_headers(Ggml(headers)), stated)
    options = [*TINY, "--ggml-source", tmp_path / "llama cpp"]
    report = bridged(options, [program("graphs.c"), "plain"], status=1 if complaint else 0).report
    assert report["rtl_ops"] == (0 if complaint else 2)
    assert complaint in report["error"] if complaint else report["error"] is None


@pytest.mark.parametrize(
    ("name", "one", "other"),
    [
        (
            PRIVATE,
            b"bool (*supports_op)(ggml_backend_dev_t dev, const struct ggml_tensor * op);",
            b"void (*event_free)",
        ),
        (
            PRIVATE,
            b"const char * (*get_description)(ggml_backend_dev_t dev);",
            b"const char * (*get_name)(ggml_backend_dev_t",
        ),
        ("ggml.h", b"void * data;", b"struct ggml_tensor * view_src;"),
    ],
)
def test_headers_with_the_right_sizes_but_another_order_are_refused(tmp_path, name, one, other):
    headers = dict(find_headers(Ggml("0.12.0")))
    text = b" ".join(filter(None, headers[name].split(b" ")))
    assert text.count(one) == text.count(other) == 1
    headers[name] = text.replace(one, b"").replace(other, one + other)
    write_source(tmp_path, headers, "0.12.0")
    report = bridged([*TINY, "--ggml-source", tmp_path], [program("graphs.c"), "plain"], status=1).report
    assert "do not fit" in report["error"]


def claiming(version, folder):
    """A program on the pinned ggml 0.12.0, which is installed with its public headers."""
    (folder / "other.c").write_text(
        f'#include <ggml-backend.h>\nconst char *ggml_version(void) {{ return "{version}"; }}\n'
        'int main(void) { return !ggml_backend_dev_by_name("Q8MM"); }\n'
    )
    return [program(folder / "other.c", "llama", "-rdynamic")]


def test_a_later_release_works_while_its_interface_stands(tmp_path):
    assert bridged("--backend cpu", claiming("0.99.0-dev", tmp_path)).report["error"] is None


@pytest.mark.parametrize("version", ["0.1.2", "unknown"])
def test_an_unknown_ggml_is_refused(tmp_path, version):
    outcome = bridged("--backend cpu", claiming(version, tmp_path), status=1)
    assert f"the program has ggml {version}" in outcome.stderr
    assert "--ggml-source" in outcome.report["error"]


def test_a_later_release_needs_its_own_public_headers(tmp_path):
    ggml = Ggml("0.99.0", library_in(tmp_path / "prefix/lib"))
    with pytest.raises(ToolError, match="cannot find its headers"):
        find_headers(ggml)
    shutil.copytree(
        conda.environment("whisper") / "include",
        tmp_path / "prefix/include",
        symlinks=True,
        ignore=lambda _, names: [n for n in names if not n.startswith("ggml")],
    )
    assert find_headers(ggml)["ggml.h"] == (tmp_path / "prefix/include/ggml.h").read_bytes()


def test_a_build_folder_leads_to_its_source_unless_that_has_moved_on(tmp_path):
    headers = {name: f"// {name}".encode() for name in find_headers(Ggml("0.12.0"))}
    write_source(tmp_path / "some source", headers, "7.0.1")
    library = library_in(tmp_path / "build/bin")
    (tmp_path / "build/CMakeCache.txt").write_text(f"//\nggml_SOURCE_DIR:STATIC={tmp_path}/some source\n")
    assert find_headers(Ggml("7.0.1", library)) == headers
    with pytest.raises(ToolError, match="cannot find its headers"):
        find_headers(Ggml("7.0.0", library))


TRANSCRIBE = """
import sys, numpy
from pywhispercpp.model import Model
model = Model(sys.argv[1], n_threads=1)
model.transcribe(numpy.zeros(32000, "f4"), audio_ctx=64, max_tokens=2, single_segment=True)
"""
COMPLETE = """
import sys, llama_cpp
model = llama_cpp.Llama(sys.argv[1], n_ctx=256, n_threads=1, n_threads_batch=1)
print(model("One, two, three, four,", max_tokens=1, temperature=0)["choices"][0]["text"])
"""


@pytest.mark.parametrize(
    ("release", "ggml"), [pytest.param("1.4.1", "0.9.4", marks=pytest.mark.nightly), ("1.5.1", "0.13.1")]
)
def test_pywhispercpp(release, ggml):
    """Version 1.5.1 is in none of our lists, as no later one will be."""
    command = [sys.executable, "-c", TRANSCRIBE, whisper_tiny("q8_0")]
    env = environment_with(f"pywhispercpp=={release}")
    report = bridged("--verify --min-macs 9000000", command, env=env).report
    assert report["ggml_versions"] == [ggml]
    assert report["verified_ops"] == report["rtl_ops"]
    # Four layers, each with six matmuls in the encoder and two that prepare the decoder's cross-attention.
    assert sum(shape["jobs"] for shape in report["shapes"] if shape["m"] == 64) == 4 * (6 + 2)


@pytest.mark.nightly
def test_llama_cpp_python():
    """Its build has vector kernels, which would hide Q4_0 weights from us by repacking them."""
    command = [sys.executable, "-c", COMPLETE, smollm2("q4_0")]
    outcome = bridged("--verify --backend rtl", command, env=environment_with("llama-cpp-python==0.3.38"))
    assert outcome.report["ggml_versions"] == ["1.0.0"]
    assert outcome.report["verified_ops"] == outcome.report["rtl_ops"] == 211
    assert b"five" in outcome.stdout


@pytest.mark.nightly
def test_two_copies_of_ggml_in_one_process_are_refused():
    paths = [
        environment_with(name)["PYTHONPATH"] for name in ("llama-cpp-python==0.3.38", "pywhispercpp==1.5.1")
    ]
    script = f"import llama_cpp; llama_cpp.llama_supports_gpu_offload()\n{TRANSCRIBE}"
    env = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    outcome = bridged(
        "--backend cpu", [sys.executable, "-c", script, whisper_tiny("q8_0")], env=env, status=1
    )
    assert "two copies of ggml" in outcome.stderr
