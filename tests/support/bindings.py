"""ggml's Python bindings as pip installs them, each in a folder of the per-user cache."""

import os
import sys

from q8mm.tools import cache
from q8mm.tools.paths import build_folder
from q8mm.tools.process import run, usable_cores
from q8mm.tools.verilator import cpu_identity, find_verilator

# llama-cpp-python is published as source alone. Its binding needs only libllama and ggml, and no speed.
_CMAKE = """
set(LLAMA_BUILD_COMMON OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O0 -DNDEBUG")
set(CMAKE_C_FLAGS_RELEASE "-O1 -DNDEBUG")
"""


def environment_with(requirement):
    """The environment variables under which our Python imports this package."""

    def install(folder):
        tools = find_verilator()
        with build_folder() as scratch:
            (scratch / "quick.cmake").write_text(_CMAKE)
            env = tools.env | {
                "CXX": tools.cxx,
                "CC": tools.cxx.removesuffix("c++") + "cc" if tools.pinned else "cc",
                "CMAKE_ARGS": f"-DCMAKE_PROJECT_llama_cpp_INCLUDE={scratch}/quick.cmake -DLLAVA_BUILD=OFF"
                " -DGGML_OPENMP=OFF",
                "CMAKE_BUILD_PARALLEL_LEVEL": str(usable_cores()),
            }
            pip = [sys.executable, "-m", "pip", "install", "--no-compile", "--no-cache-dir"]
            run([*pip, "--target", folder, requirement], what=f"installing {requirement}", env=env)

    key = cache.digest(requirement, _CMAKE, sys.implementation.cache_tag, cpu_identity())
    return os.environ | {"PYTHONPATH": str(cache.cached("test-bindings", key, install))}
