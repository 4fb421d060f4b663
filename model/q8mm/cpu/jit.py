"""A thin layer over llvmlite: vectors with Python's operators, loops, and compiling for this machine.

The code is portable LLVM. It has no fast-math flags, so no float operation is fused or reordered.
"""

import ctypes
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from llvmlite import binding, ir

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
F32 = ir.FloatType()

CACHE_LINE = 64
_lock = threading.Lock()  # LLVM's context is the whole process's.


@dataclass(frozen=True)
class Value:
    """A scalar or a vector in the function being written. An address is a scalar of 64 bits."""

    builder: Any
    raw: Any

    def __add__(self, other: "Value | int") -> "Value":
        return self._binary("fadd" if self._element == F32 else "add", other)

    def __mul__(self, other: "Value | int") -> "Value":
        return self._binary("fmul" if self._element == F32 else "mul", other)

    def __sub__(self, other: "Value | int") -> "Value":
        return self._binary("fsub" if self._element == F32 else "sub", other)

    def __neg__(self) -> "Value":
        return self._call("fneg", self.raw)

    def __and__(self, other: "Value | int | Sequence[int]") -> "Value":
        return self._binary("and_", other)

    def __or__(self, other: "Value") -> "Value":
        return self._binary("or_", other)

    def __lshift__(self, other: int) -> "Value":
        return self._binary("shl", other)

    def __rshift__(self, other: Sequence[int]) -> "Value":
        return self._binary("lshr", other)

    def __len__(self) -> int:
        count: int = self.raw.type.count
        return count

    def __getitem__(self, lanes: slice | Iterable[int]) -> "Value":
        return self.shuffle(self, range(len(self))[lanes] if isinstance(lanes, slice) else lanes)

    def shuffle(self, other: "Value", lanes: Iterable[int]) -> "Value":
        """These lanes of this vector followed by the other."""
        chosen = list(lanes)
        return self._call("shuffle_vector", self.raw, other.raw, ir.VectorType(I32, len(chosen))(chosen))

    def look_up(self, table: Sequence[int]) -> "Value":
        """The table's entry for each lane. LLVM knows this pattern as one shuffle."""
        entries = ir.VectorType(self._element, len(table))(list(table))
        places = (self.builder.extract_element(self.raw, I32(lane)) for lane in range(len(self)))
        return vector([self._call("extract_element", entries, place) for place in places])

    def minimum(self, other: "Value | int") -> "Value":
        """Of unsigned integers."""
        bound = self._like(other)
        return self._call("select", self.builder.icmp_unsigned("<", self.raw, bound), self.raw, bound)

    def cast(self, how: str, element: Any) -> "Value":
        """Each lane by LLVM's conversion of this name."""
        return self._call(how, self.raw, _type(element, getattr(self.raw.type, "count", None)))

    def view(self, element: Any, lanes: int) -> "Value":
        return self._call("bitcast", self.raw, _type(element, lanes))

    def splat(self, lanes: int) -> "Value":
        return vector([self])[[0] * lanes]

    def load(self, element: Any, lanes: int | None = None) -> "Value":
        return Value(self.builder, self.builder.load(self._pointer(_type(element, lanes)), align=1))

    def store(self, value: "Value") -> None:
        self.builder.store(value.raw, self._pointer(value.raw.type), align=1)

    def prefetch(self) -> None:
        """Ask for the cache line at this address, which need not be mapped."""
        pointer, for_reading, locality, as_data = self._pointer(I8), I32(0), I32(2), I32(1)
        signature = ir.FunctionType(ir.VoidType(), [pointer.type, I32, I32, I32])
        intrinsic = self.builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=signature)
        self.builder.call(intrinsic, [pointer, for_reading, locality, as_data])

    @property
    def _element(self) -> Any:
        return getattr(self.raw.type, "element", self.raw.type)

    def _pointer(self, type: Any) -> Any:
        return self.builder.inttoptr(self.raw, type.as_pointer())

    def _like(self, other: "Value | int | Sequence[int]") -> Any:
        return other.raw if isinstance(other, Value) else ir.Constant(self.raw.type, other)

    def _binary(self, name: str, other: "Value | int | Sequence[int]") -> "Value":
        return self._call(name, self.raw, self._like(other))

    def _call(self, name: str, *arguments: Any) -> "Value":
        return Value(self.builder, getattr(self.builder, name)(*arguments))


def _type(element: Any, lanes: int | None) -> Any:
    return element if lanes is None else ir.VectorType(element, lanes)


def vector(scalars: Sequence[Value]) -> Value:
    builder = scalars[0].builder
    raw = ir.VectorType(scalars[0].raw.type, len(scalars))(ir.Undefined)
    for lane, scalar in enumerate(scalars):
        raw = builder.insert_element(raw, scalar.raw, I32(lane))
    return Value(builder, raw)


class Function:
    """One that takes so many integers or addresses, and returns nothing."""

    def __init__(self, arguments: int) -> None:
        self._function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), [I64] * arguments), "kernel")
        self._builder = ir.IRBuilder(self._function.append_basic_block())
        self.arguments = [Value(self._builder, raw) for raw in self._function.args]

    def zeros(self, lanes: int) -> Value:
        return Value(self._builder, _type(F32, lanes)(None))

    def room(self, size: int) -> Value:
        """The address of so many bytes on the stack. Take it outside of any loop."""
        room = self._builder.alloca(I8, size)
        room.align = CACHE_LINE
        return Value(self._builder, self._builder.ptrtoint(room, I64))

    @contextmanager
    def loop(self, stop: Value | int, step: int = 1) -> Iterator[Value]:
        """Over `range(0, stop, step)`, which may not be empty."""
        builder = self._builder
        before, body, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        index = Value(builder, builder.phi(I64))
        yield index
        following = (index + step).raw
        index.raw.add_incoming(I64(0), before)
        index.raw.add_incoming(following, builder.block)
        end = stop.raw if isinstance(stop, Value) else I64(stop)
        builder.cbranch(builder.icmp_signed("<", following, end), body, after)
        builder.position_at_end(after)

    def compile(self) -> Callable[..., None]:
        self._builder.ret_void()
        with _lock:
            binding.initialize_native_target()
            binding.initialize_native_asmprinter()
            machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
                binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), jit=True
            )
            engine = binding.create_mcjit_compiler(
                binding.parse_assembly(str(self._function.module)), machine
            )
            engine.finalize_object()
        signature = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(self.arguments))
        compiled: Any = signature(engine.get_function_address(self._function.name))
        compiled.engine = engine  # It owns the machine code.
        return compiled  # type: ignore[no-any-return]
