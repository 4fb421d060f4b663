"""The benches on the exported Verilog, in Icarus: all state starts as X, and every idle payload is X."""

import pytest

from q8mm.commands.main import main
from q8mm.errors import RtlError
from q8mm_tb.runner import Run, simulate

# Icarus takes about a thousand cycles a second, so the lists are short.
MATRIX = {
    "tiny,rows=1,formats=all,features=all": (
        "directed.every_format_over_several_chunks,features.each_alone,queue.features_come_and_go,"
        "queue.bad_descriptors,streams.malformed"
    ),
    "small": "random.featured_jobs,queue.every_format_follows_every_kind",
}


def test_the_exported_file_passes_a_short_run(scratch):
    assert main(["export", "--config", "tiny"]) == 0
    tests = "smoke,registers.reset_values,directed.unaligned_tails"
    report = simulate(Run(tests, "tiny", "build/export/q8_0_matmul.f", simulator="icarus", waves=True))
    report.check()
    assert report.waves.stat().st_size > 10_000


@pytest.mark.nightly
@pytest.mark.parametrize(("config", "tests"), MATRIX.items())
def test_every_format_and_feature_passes(config, tests):
    report = simulate(Run(tests, config, simulator="icarus"))
    report.check()
    assert not report.skipped


@pytest.mark.nightly
@pytest.mark.parametrize(
    ("file", "old", "new", "complaint"),
    [
        ("store/q8mm_writer.sv", "&= {16{beat.strobe[i]}}", "&= '1", "(write |w)data is unknown"),
        ("store/q8mm_writer.sv", "rst_ni && answered_q && failed_q", "rst_ni && b_error_i", "unknown|hang"),
    ],
    ids=["data without a strobe", "a payload without its valid"],
)
def test_an_x_that_matters_is_caught(changed_core, file, old, new, complaint):
    with pytest.raises(RtlError, match=complaint):
        simulate(Run("smoke", "tiny", changed_core(file, old, new), simulator="icarus")).check()
