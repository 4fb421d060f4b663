"""The DRAM models: against their own figures, and against LiteDRAM's controller."""

import numpy as np
import pytest

import q8mm
from q8mm.debug.samples import checked, random_job
from q8mm.simulator.dram import DRAMS
from support.operands import random_operands

LITEDRAM_SEQUENTIAL = 0.878  # of the peak, on a plain read of consecutive addresses


def run(device, shape, format="q8_0"):
    job = random_job(shape, format)
    return checked(job, device.run(job.w, job.x))


def gb_s(result):
    return (result.bytes_read + result.bytes_written) / result.projected_seconds() / 1e9


@pytest.mark.parametrize("memory", DRAMS)
def test_a_sequential_read_loses_refresh_and_row_openings_at_any_clock(memory):
    dram = DRAMS[memory]
    row_ns = dram.row_bytes / dram.gb_s
    rows = row_ns / (row_ns + max(dram.bank_switch_ns + dram.activate_ns, 0))
    expected = dram.gb_s * rows * (1 - dram.refresh_ns / dram.refresh_interval_ns)
    for clock_mhz in (400, 1000):
        with q8mm.Device(f"default,memory={memory},clock_mhz={clock_mhz}") as device:
            assert 0.93 * expected < gb_s(run(device, (1, 4096, 1024))) < expected


def test_reads_and_writes_share_the_bandwidth():
    """This shape moves about as much each way, and the ideal memory moves both at once."""
    rates = []
    for memory in ("ideal", "ddr4-2400"):
        with q8mm.Device(f"default,memory={memory},clock_mhz=300") as device:
            rates.append(gb_s(run(device, (32, 4096, 128))))
    assert rates[0] > DRAMS["ddr4-2400"].gb_s > rates[1]


@pytest.mark.parametrize("memory", DRAMS)
def test_bits_are_right_and_cycles_depend_on_nothing_that_went_before(memory):
    rng = np.random.default_rng(1)
    with q8mm.Device(f"tiny,memory={memory},clock_mhz=2000") as device:
        first, kept = run(device, (3, 70, 512)), []
        for m, n, blocks in rng.integers(1, 50, (8, 3)).tolist():
            w, x = random_operands(rng, "q8_0", m, n, 32 * blocks)
            kept.append(device.upload(w))
            assert device.run(kept[-1], x).output.tobytes() == q8mm.golden.matmul(w, x).tobytes()
            assert run(device, (3, 70, 512)).counters == first.counters
    with pytest.raises(ValueError, match="depend on the clock"):
        first.projected_seconds(100)


@pytest.mark.nightly
def test_ddr4_is_within_a_tenth_of_litedram_on_the_cores_own_traffic(tmp_path):
    from support.litedram import CLOCK_MHZ, write_core_behind_litedram

    core = f"edge,clock_mhz={CLOCK_MHZ}"
    instant = "read_latency=1,write_latency=1,outstanding=1024"
    jobs = [
        *(((1, 2048, k), format) for k in (1024, 4096, 14336) for format in ("q8_0", "q4_K", "q6_K", "q4_0")),
        *(((1, 1024, 576), format) for format in ("q8_0", "q4_0")),
        *((shape, "q8_0") for shape in ((4, 1024, 4096), (64, 256, 4096), (32, 4096, 128), (1, 64, 256))),
        *((shape, "q4_0") for shape in ((64, 1024, 32), (8, 2048, 256), (2, 999, 2080), (16, 576, 1536))),
    ]
    with (
        q8mm.Device(f"{core},{instant}", rtl=write_core_behind_litedram(tmp_path)) as theirs,
        q8mm.Device(f"{core},memory=ddr4-2400") as ours,
    ):
        cycles = {job: [run(device, *job).cycles for device in (ours, theirs)] for job in jobs}
    # At this clock the DRAM's peak is a beat in each cycle.
    shares = {
        job: [random_job(*job).w.nbytes / ours.config.bus_bytes / it for it in cycles[job]] for job in jobs
    }
    print("Weights, as a share of the peak: our model, LiteDRAM")
    print(*(f"{job}: {model:.3f}, {real:.3f}" for job, (model, real) in shares.items()), sep="\n")
    assert {job: model / real for job, (model, real) in cycles.items()} == dict.fromkeys(
        jobs, pytest.approx(1, abs=0.1)
    )
    assert shares[(1, 2048, 4096), "q8_0"][1] > 0.95 * LITEDRAM_SEQUENTIAL
