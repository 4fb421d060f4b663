"""Every column of the benchmark's tables, by its key in the JSON."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Column:
    heading: str
    spec: str = ""
    """How a number is shown. A column of text has none."""

    def show(self, value: object) -> str:
        return "-" if value is None else format(value, self.spec)


COLUMNS = {
    "shape": Column("M×N×K"),
    "format": Column("format"),
    "backend": Column("backend"),
    "build": Column("build"),
    "what": Column("what"),
    "cycles": Column("simulated\ncycles", ","),
    "utilization": Column("array\nutilisation", ".1%"),
    "bus_share": Column("weights'\nbus share", ".1%"),
    "simulated_gmacs": Column("simulator\nGMAC/s", ".3f"),
    "cpu_path_gmacs": Column("CPU path\nGMAC/s", ".2f"),
    "ggml_gmacs": Column("ggml\nGMAC/s", ".2f"),
    "numpy_gmacs": Column("NumPy\nGMAC/s", ".1f"),
    "simulated_to_ggml": Column("simulator\n÷ ggml", ".3f"),
    "simulated_to_numpy": Column("simulator\n÷ NumPy", ".4f"),
    "cpu_path_to_ggml": Column("CPU path\n÷ ggml", ".2f"),
    "byte_ratio": Column("dense ÷ sparse\nbytes", ".2f"),
    "to_bare": Column("÷ the bare\nmatmul", ".3f"),
    "to_queued": Column("÷ the same\nin a queue", ".3f"),
    "simulated_to_first": Column("simulator ÷\nthe first row", ".2f"),
    "first_to_this": Column("the first's\nspeed ÷ this", ".2f"),
    "cpu_path_first_to_this": Column("the same for\nthe CPU path", ".2f"),
    "workers": Column("workers", "d"),
    "wall_seconds": Column("wall s", ".2f"),
    "cpu_seconds": Column("CPU s", ".2f"),
    "speedup": Column("speed-up", ".2f"),
    "cpu_us": Column("CPU µs", ",.1f"),
    "projected_us": Column("projected µs", ",.1f"),
    "projected_speedup": Column("projected\nspeed-up", ".2f"),
    "faster": Column("faster"),
    "threshold_route": Column("the threshold\nchooses"),
    "mvalues": Column("q8mm\nM values/s", ",.0f"),
    "ggml_mvalues": Column("ggml\nM values/s", ",.0f"),
    "to_ggml": Column("q8mm\n÷ ggml", ".2f"),
    "data_mb": Column("operands and\nresult MB", ",.1f"),
    "peak_mb": Column("peak MB", ",.0f"),
    "rtl_ops": Column("ops on\nthe RTL", ","),
    "cpu_ops": Column("ops on\nthe CPU", ","),
    "stock_seconds": Column("stock\nCPU s", ".2f"),
    "bridged_seconds": Column("bridged\nCPU s", ".2f"),
    "ratio_to_stock": Column("bridged\n÷ stock", ".1f"),
    "overhead": Column("overhead", ".1%"),
    "cycles_per_second": Column("cycles a\nsecond", ",.0f"),
}
