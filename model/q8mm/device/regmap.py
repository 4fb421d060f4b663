"""Generated from rtl/regs/q8mm_regs.rdl by `make regs`. Do not edit."""

from q8mm.device.register import Field, Register

ID = Register(
    "id",
    0x000,
    Field("magic", 0, 32, "ro", 1362644301),
)
VERSION = Register(
    "version",
    0x004,
    Field("major", 0, 8, "ro", 1),
)
GEOMETRY = Register(
    "geometry",
    0x008,
    Field("rows", 0, 8, "ro", None),
    Field("cols", 8, 8, "ro", None),
    Field("bus_bytes", 16, 8, "ro", None),
)
TILING = Register(
    "tiling",
    0x00C,
    Field("tile_m", 0, 10, "ro", None),
    Field("tile_n", 10, 10, "ro", None),
    Field("chunk_blocks", 20, 7, "ro", None),
)
CAPABILITY = Register(
    "capability",
    0x010,
    Field("formats", 0, 16, "ro", None),
    Field("features", 16, 15, "ro", None),
    Field("more_formats", 31, 1, "ro", None),
)
FORMATS_LO = Register(
    "formats_lo",
    0x014,
    Field("value", 0, 32, "ro", None),
)
FORMATS_HI = Register(
    "formats_hi",
    0x018,
    Field("value", 0, 32, "ro", None),
)
CONTROL = Register(
    "control",
    0x020,
    Field("start", 0, 1, "wo", 0),
    Field("abort", 1, 1, "wo", 0),
    Field("start_queue", 2, 1, "wo", 0),
)
STATUS = Register(
    "status",
    0x024,
    Field("busy", 0, 1, "ro", None),
    Field("done", 1, 1, "w1c", 0),
    Field("error", 4, 4, "ro", None),
)
IRQ_ENABLE = Register(
    "irq_enable",
    0x028,
    Field("done", 0, 1, "rw", 0),
)
JOBS_DONE = Register(
    "jobs_done",
    0x02C,
    Field("value", 0, 21, "ro", None),
)
QUEUE_ADDR_LO = Register(
    "queue_addr_lo",
    0x030,
    Field("value", 0, 32, "rw", 0),
)
QUEUE_ADDR_HI = Register(
    "queue_addr_hi",
    0x034,
    Field("value", 0, 32, "rw", 0),
)
QUEUE_COUNT = Register(
    "queue_count",
    0x038,
    Field("value", 0, 32, "rw", 0),
)
M = Register(
    "m",
    0x080,
    Field("value", 0, 32, "rw", 0),
)
N = Register(
    "n",
    0x084,
    Field("value", 0, 32, "rw", 0),
)
K = Register(
    "k",
    0x088,
    Field("value", 0, 32, "rw", 0),
)
FORMAT = Register(
    "format",
    0x08C,
    Field("value", 0, 32, "rw", 0),
)
W_MATRIX_ADDR_LO = Register(
    "w_matrix_addr_lo",
    0x090,
    Field("value", 0, 32, "rw", 0),
)
W_MATRIX_ADDR_HI = Register(
    "w_matrix_addr_hi",
    0x094,
    Field("value", 0, 32, "rw", 0),
)
W_MATRIX_STRIDE = Register(
    "w_matrix_stride",
    0x098,
    Field("value", 0, 32, "rw", 0),
)
X_MATRIX_ADDR_LO = Register(
    "x_matrix_addr_lo",
    0x09C,
    Field("value", 0, 32, "rw", 0),
)
X_MATRIX_ADDR_HI = Register(
    "x_matrix_addr_hi",
    0x0A0,
    Field("value", 0, 32, "rw", 0),
)
X_MATRIX_STRIDE = Register(
    "x_matrix_stride",
    0x0A4,
    Field("value", 0, 32, "rw", 0),
)
Y_MATRIX_ADDR_LO = Register(
    "y_matrix_addr_lo",
    0x0A8,
    Field("value", 0, 32, "rw", 0),
)
Y_MATRIX_ADDR_HI = Register(
    "y_matrix_addr_hi",
    0x0AC,
    Field("value", 0, 32, "rw", 0),
)
Y_MATRIX_STRIDE = Register(
    "y_matrix_stride",
    0x0B0,
    Field("value", 0, 32, "rw", 0),
)
MODE = Register(
    "mode",
    0x0B4,
    Field("sparse", 0, 1, "rw", 0),
    Field("sums", 1, 1, "rw", 0),
    Field("add", 2, 1, "rw", 0),
    Field("relu", 3, 1, "rw", 0),
    Field("lookup", 4, 1, "rw", 0),
    Field("quantize", 5, 1, "rw", 0),
    Field("mul", 7, 1, "rw", 0),
    Field("stream", 8, 1, "rw", 0),
    Field("reduce", 9, 3, "rw", 0),
    Field("scale", 12, 1, "rw", 0),
    Field("exp", 13, 1, "rw", 0),
    Field("addend_column", 14, 1, "rw", 0),
    Field("factor_column", 15, 1, "rw", 0),
    Field("y_format", 16, 2, "rw", 0),
)
W_SIZE = Register(
    "w_size",
    0x0B8,
    Field("value", 0, 32, "rw", 0),
)
SUMS_MATRIX_ADDR_LO = Register(
    "sums_matrix_addr_lo",
    0x0BC,
    Field("value", 0, 32, "rw", 0),
)
SUMS_MATRIX_ADDR_HI = Register(
    "sums_matrix_addr_hi",
    0x0C0,
    Field("value", 0, 32, "rw", 0),
)
SUMS_MATRIX_STRIDE = Register(
    "sums_matrix_stride",
    0x0C4,
    Field("value", 0, 32, "rw", 0),
)
ADDEND_MATRIX_ADDR_LO = Register(
    "addend_matrix_addr_lo",
    0x0C8,
    Field("value", 0, 32, "rw", 0),
)
ADDEND_MATRIX_ADDR_HI = Register(
    "addend_matrix_addr_hi",
    0x0CC,
    Field("value", 0, 32, "rw", 0),
)
ADDEND_MATRIX_STRIDE = Register(
    "addend_matrix_stride",
    0x0D0,
    Field("value", 0, 32, "rw", 0),
)
AFTER = Register(
    "after",
    0x0D4,
    Field("value", 0, 32, "rw", 0),
)
FACTOR_MATRIX_ADDR_LO = Register(
    "factor_matrix_addr_lo",
    0x0D8,
    Field("value", 0, 32, "rw", 0),
)
FACTOR_MATRIX_ADDR_HI = Register(
    "factor_matrix_addr_hi",
    0x0DC,
    Field("value", 0, 32, "rw", 0),
)
FACTOR_MATRIX_STRIDE = Register(
    "factor_matrix_stride",
    0x0E0,
    Field("value", 0, 32, "rw", 0),
)
EPSILON = Register(
    "epsilon",
    0x0E4,
    Field("value", 0, 32, "rw", 0),
)
CYCLES_LO = Register(
    "cycles_lo",
    0x100,
    Field("value", 0, 32, "ro", None),
)
CYCLES_HI = Register(
    "cycles_hi",
    0x104,
    Field("value", 0, 16, "ro", None),
)
COMPUTE_CYCLES_LO = Register(
    "compute_cycles_lo",
    0x108,
    Field("value", 0, 32, "ro", None),
)
COMPUTE_CYCLES_HI = Register(
    "compute_cycles_hi",
    0x10C,
    Field("value", 0, 16, "ro", None),
)
LOAD_STALLS_LO = Register(
    "load_stalls_lo",
    0x110,
    Field("value", 0, 32, "ro", None),
)
LOAD_STALLS_HI = Register(
    "load_stalls_hi",
    0x114,
    Field("value", 0, 16, "ro", None),
)
STORE_STALLS_LO = Register(
    "store_stalls_lo",
    0x118,
    Field("value", 0, 32, "ro", None),
)
STORE_STALLS_HI = Register(
    "store_stalls_hi",
    0x11C,
    Field("value", 0, 16, "ro", None),
)
SUM_STALLS_LO = Register(
    "sum_stalls_lo",
    0x120,
    Field("value", 0, 32, "ro", None),
)
SUM_STALLS_HI = Register(
    "sum_stalls_hi",
    0x124,
    Field("value", 0, 16, "ro", None),
)
IDLE_CYCLES_LO = Register(
    "idle_cycles_lo",
    0x128,
    Field("value", 0, 32, "ro", None),
)
IDLE_CYCLES_HI = Register(
    "idle_cycles_hi",
    0x12C,
    Field("value", 0, 16, "ro", None),
)
READ_BEATS_LO = Register(
    "read_beats_lo",
    0x130,
    Field("value", 0, 32, "ro", None),
)
READ_BEATS_HI = Register(
    "read_beats_hi",
    0x134,
    Field("value", 0, 16, "ro", None),
)
WRITE_BEATS_LO = Register(
    "write_beats_lo",
    0x138,
    Field("value", 0, 32, "ro", None),
)
WRITE_BEATS_HI = Register(
    "write_beats_hi",
    0x13C,
    Field("value", 0, 16, "ro", None),
)
TABLE = range(0x400, 0x800, 4)
DESCRIPTOR = range(0x080, 0x100, 4)

ALL = (
    ID,
    VERSION,
    GEOMETRY,
    TILING,
    CAPABILITY,
    FORMATS_LO,
    FORMATS_HI,
    CONTROL,
    STATUS,
    IRQ_ENABLE,
    JOBS_DONE,
    QUEUE_ADDR_LO,
    QUEUE_ADDR_HI,
    QUEUE_COUNT,
    M,
    N,
    K,
    FORMAT,
    W_MATRIX_ADDR_LO,
    W_MATRIX_ADDR_HI,
    W_MATRIX_STRIDE,
    X_MATRIX_ADDR_LO,
    X_MATRIX_ADDR_HI,
    X_MATRIX_STRIDE,
    Y_MATRIX_ADDR_LO,
    Y_MATRIX_ADDR_HI,
    Y_MATRIX_STRIDE,
    MODE,
    W_SIZE,
    SUMS_MATRIX_ADDR_LO,
    SUMS_MATRIX_ADDR_HI,
    SUMS_MATRIX_STRIDE,
    ADDEND_MATRIX_ADDR_LO,
    ADDEND_MATRIX_ADDR_HI,
    ADDEND_MATRIX_STRIDE,
    AFTER,
    FACTOR_MATRIX_ADDR_LO,
    FACTOR_MATRIX_ADDR_HI,
    FACTOR_MATRIX_STRIDE,
    EPSILON,
    CYCLES_LO,
    CYCLES_HI,
    COMPUTE_CYCLES_LO,
    COMPUTE_CYCLES_HI,
    LOAD_STALLS_LO,
    LOAD_STALLS_HI,
    STORE_STALLS_LO,
    STORE_STALLS_HI,
    SUM_STALLS_LO,
    SUM_STALLS_HI,
    IDLE_CYCLES_LO,
    IDLE_CYCLES_HI,
    READ_BEATS_LO,
    READ_BEATS_HI,
    WRITE_BEATS_LO,
    WRITE_BEATS_HI,
)

ERRORS = {
    0: ("none", "The job ran to its end."),
    1: ("bad_size", "M, N, K or `queue_count` is over 2^20, or K is not whole blocks."),
    2: ("bad_address", "An address or stride is misaligned, or an address is 2^48 or more."),
    3: ("bad_format", "The core was built without this weight format."),
    4: ("read_error", "A read was answered with SLVERR or DECERR."),
    5: ("write_error", "A write was answered with SLVERR or DECERR."),
    6: ("aborted", "The host aborted the job."),
    7: ("bad_mode", "The core lacks the queue or a feature of `mode`, or the job cannot use it."),
    8: ("bad_stream", "The index or a record of sparse weights is malformed."),
    9: ("bad_descriptor", "`after` is over the job's own index, or a later word is not 0."),
}

REDUCE = {
    "none": 0,
    "sum": 1,
    "cumsum": 2,
    "max": 3,
    "negated_max": 4,
    "inverse_sum": 5,
    "inverse_rms": 6,
}

Y_FORMAT = {
    "q8_0": 0,
    "q8_1": 1,
    "q8_k": 2,
}
