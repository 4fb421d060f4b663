"""Generate all that follows from the register map: RTL, C header, Python and the manual's page."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from generated import ROOT, update
from peakrdl_cheader.exporter import CHeaderExporter
from peakrdl_regblock import RegblockExporter
from peakrdl_regblock.cpuif.passthrough import PassthroughCpuif
from peakrdl_regblock.udps import ALL_UDPS
from systemrdl.compiler import RDLCompiler
from systemrdl.node import AddressableNode, AddrmapNode, FieldNode, MemNode, Node, RegfileNode, RegNode

SOURCE = "rtl/regs/q8mm_regs.rdl"
NOTICE = f"Generated from {SOURCE} by `make regs`. Do not edit."
DESCRIPTOR_BYTES = 128  # The job registers, and room for more.
_ERROR = "status.error"
_MODE_FIELDS = ("reduce", "y_format")


def registers(top: AddrmapNode) -> list[tuple[str, RegNode]]:
    """Each with its flat name, which leaves out the group that it is in."""
    return [
        ("_".join(node.get_path_segments()[2 if node.external else 1 :]), node)
        for node in top.descendants()
        if isinstance(node, RegNode)
    ]


def title(name: str) -> str:
    return name.title().replace("_", "")


def word_lines(top: AddrmapNode) -> Iterator[str]:
    """Where the members of the two external groups lie, for the RTL that holds them."""
    yield f"// {NOTICE}\npackage q8mm_words_pkg;"
    for name, prefix, count, unit in (("job", "Job", "JobWords", 4), ("counters", "Counter", "Counters", 8)):
        group = top.get_child_by_name(name)
        assert isinstance(group, RegfileNode)
        yield f"  localparam int unsigned {count} = {group.size // unit};"
        for member in group.children():
            assert isinstance(member, AddressableNode)
            index = member.address_offset // unit
            yield f"  localparam int unsigned {prefix}{title(member.inst_name)} = {index};"
    yield f"  localparam int unsigned DescriptorBytes = {DESCRIPTOR_BYTES};"
    mode = dict(registers(top))["mode"].fields()
    yield f"  localparam int unsigned Modes = {mode[-1].msb + 1};"
    yield from (f"  localparam int unsigned Mode{title(field.inst_name)} = {field.lsb};" for field in mode)
    for field in mode:
        if field.inst_name in _MODE_FIELDS:
            values = codes(top, f"job.mode.{field.inst_name}")
            yield f"  typedef enum logic [{field.width - 1}:0] {{"
            yield ",\n".join(
                f"    {title(field.inst_name)}{title(name)} = {value}" for name, value, _ in values
            )
            yield f"  }} {field.inst_name}_e;"
    yield "endpackage"


def access(field: FieldNode) -> str:
    if field.get_property("woclr"):
        return "w1c"
    return {(True, True): "rw", (True, False): "ro", (False, True): "wo"}[
        field.is_sw_readable, field.is_sw_writable
    ]


def reset(field: FieldNode) -> int | None:
    value = field.get_property("reset")
    return value if isinstance(value, int) else None


def table(top: AddrmapNode) -> MemNode:
    node = top.get_child_by_name("table")
    assert isinstance(node, MemNode)
    return node


def codes(top: AddrmapNode, path: str) -> list[tuple[str, int, str]]:
    """The named values of a field, with their meanings."""
    field = top.find_by_path(path)
    assert isinstance(field, FieldNode)
    encoding = field.get_property("encode")
    assert encoding is not None
    return [(code.name, code.value, code.rdl_desc or "") for code in encoding]


def python_lines(top: AddrmapNode) -> Iterator[str]:
    yield f'"""{NOTICE}"""\n'
    yield "from q8mm.device.register import Field, Register\n"
    for name, register in registers(top):
        yield f'{name.upper()} = Register(\n    "{name}",\n    0x{register.absolute_address:03X},'
        for field in register.fields():
            facts = f'"{field.inst_name}", {field.lsb}, {field.width}, "{access(field)}", {reset(field)}'
            yield f"    Field({facts}),"
        yield ")"
    start, job = table(top).absolute_address, top.get_child_by_name("job")
    assert isinstance(job, RegfileNode)
    at = job.absolute_address
    yield f"TABLE = range(0x{start:03X}, 0x{start + table(top).size:03X}, 4)"
    yield f"DESCRIPTOR = range(0x{at:03X}, 0x{at + DESCRIPTOR_BYTES:03X}, 4)"
    yield "\nALL = ("
    yield from (f"    {name.upper()}," for name, _ in registers(top))
    yield ")\n\nERRORS = {"
    yield from (f'    {value}: ("{name}", "{text}"),' for name, value, text in codes(top, _ERROR))
    yield "}"
    for field_name in _MODE_FIELDS:
        yield f"\n{field_name.upper()} = {{"
        yield from (f'    "{name}": {value},' for name, value, _ in codes(top, f"job.mode.{field_name}"))
        yield "}"


def description(node: Node) -> str:
    return str(node.get_property("desc") or "")


def manual_lines(top: AddrmapNode) -> Iterator[str]:
    yield f"<!-- {NOTICE} -->\n# Registers\n"
    yield "All registers are 32 bits wide. An unmapped address answers SLVERR, and a write to a"
    yield "read-only field is ignored. [Integration](integration.md) tells how to run a job.\n"
    yield "| Offset | Register | Bits | Field | Access | Reset | Meaning |\n|---|---|---|---|---|---|---|"
    for name, register in registers(top):
        fields = register.fields()
        for field in fields:
            around = [register.parent, register] if len(fields) == 1 else []
            text = " ".join(filter(None, (description(node) for node in [*around, field] if node != top)))
            value = "" if reset(field) is None else hex(reset(field) or 0)
            yield (
                f"| 0x{register.absolute_address:03x} | `{name}` | {field.msb}:{field.lsb} "
                f"| `{field.inst_name}` | {access(field)} | {value} | {text} |"
            )
    yield f"| 0x{table(top).absolute_address:03x} | `table` | 31:0 | | wo | | {description(table(top))} |"
    titles = {_ERROR: "Errors", "job.mode.reduce": "Reductions", "job.mode.y_format": "Quantised outputs"}
    for path, heading in titles.items():
        yield f"\n## {heading}\n\n| `{path.removeprefix('job.')}` | Name | Meaning |\n|---|---|---|"
        yield from (f"| {value} | `{name}` | {text} |" for name, value, text in codes(top, path))


def generate() -> dict[str, str]:
    compiler = RDLCompiler()
    for udp in ALL_UDPS:
        compiler.register_udp(udp)
    compiler.compile_file(str(ROOT / SOURCE))
    top = compiler.elaborate().top
    with tempfile.TemporaryDirectory() as scratch:
        RegblockExporter().export(
            top,
            scratch,
            cpuif_cls=PassthroughCpuif,
            default_reset_activelow=True,
            err_if_bad_addr=True,
            retime_read_fanin=True,
            retime_read_response=True,
        )
        CHeaderExporter().export(top, f"{scratch}/q8mm_regs.h")
        made = {path.name: path.read_text() for path in Path(scratch).iterdir()}
    defines = "".join(f"#define Q8MM_ERROR_{name.upper()} {value}\n" for name, value, _ in codes(top, _ERROR))
    defines += "\n// A descriptor is the job registers, then zeros\n"
    defines += f"#define Q8MM_DESCRIPTOR_BYTES {DESCRIPTOR_BYTES}\n"
    return {
        "rtl/regs/q8mm_regs.sv": made["q8mm_regs.sv"],
        "rtl/regs/q8mm_regs_pkg.sv": made["q8mm_regs_pkg.sv"],
        "rtl/regs/q8mm_words_pkg.sv": "\n".join(word_lines(top)) + "\n",
        "rtl/regs/q8mm_regs.h": f"{made['q8mm_regs.h']}\n// Values of status.error\n{defines}",
        "model/q8mm/device/regmap.py": "\n".join(python_lines(top)) + "\n",
        "docs/registers.md": "\n".join(manual_lines(top)) + "\n",
    }


if __name__ == "__main__":
    sys.exit(update(__doc__, generate, "regs"))
