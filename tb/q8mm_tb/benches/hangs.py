"""Memory that never answers. The wait must end by itself and name the channel, and a reset must mend it."""

from dataclasses import replace

import pytest

from q8mm.errors import RtlError
from q8mm_tb.env.bench import Bench, core_test
from q8mm_tb.env.port import MEMORY_CHANNELS
from q8mm_tb.env.stimulus import QUICK


@core_test(channel=MEMORY_CHANNELS)
def dead_channel(bench: Bench, channel: str) -> None:
    bench.set_traffic(replace(QUICK, stalls={channel: 1.0}))
    with pytest.raises(RtlError, match=rf"^hang: .* {channel.upper()}(READY| channel)"):
        bench.driver.execute(bench.job(2, 3, 32))
    bench.set_traffic(QUICK)
    bench.check(bench.job(2, 3, 32))
