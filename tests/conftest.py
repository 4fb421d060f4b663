"""Fixtures that several test files share. What is slow to make is cached across runs, under a lock."""

import os
import signal

import pytest

import q8mm
from q8mm.tools import conda
from q8mm.tools.ggml_cpu import Ggml
from support import models


@pytest.fixture(scope="session")
def ggml():
    """ggml's own scalar kernels and reference quantisers."""
    return Ggml(conda.environment("llama"))


@pytest.fixture(scope="module")
def core():
    with q8mm.Device("default") as device:
        yield device


@pytest.fixture(scope="session")
def smollm2():
    """`smollm2(format) -> Path`, for q8_0, q4_0, q5_0, q4_1, q5_1, q4_k_m, f16 or f32."""
    return models.smollm2


@pytest.fixture(scope="session")
def whisper_tiny():
    """`whisper_tiny(format) -> Path`, for q8_0, q4_0, q5_0, q4_1 or q5_1."""
    return models.whisper_tiny


@pytest.fixture(scope="session", autouse=True)
def _failures_folder(tmp_path_factory):
    """The jobs that tests make fail stay out of the user's own folder. CI may name one to keep."""
    with pytest.MonkeyPatch.context() as patch:
        if not os.environ.get("Q8MM_FAILURES"):
            patch.setenv("Q8MM_FAILURES", str(tmp_path_factory.mktemp("failures")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _plain_builds():
    """No test simulates for long enough to repay a guided build."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("Q8MM_BUILD", "plain")
        yield


@pytest.fixture(scope="session", autouse=True)
def _usual_python():
    """Containers often turn off buffering, which hides the order that a user's log has, and bytecode."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        patch.delenv("PYTHONUNBUFFERED", raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def _interruptible():
    """A shell starts its background jobs with SIGINT ignored, and the tests' children would inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
