"""What the generated register map is made of."""

from typing import NamedTuple


class Field(NamedTuple):
    name: str
    lsb: int
    width: int
    access: str  # "ro", "rw", "wo" or "w1c"
    reset: int | None  # None where the hardware supplies the value

    @property
    def mask(self) -> int:
        return ((1 << self.width) - 1) << self.lsb


class Register:
    def __init__(self, name: str, offset: int, *fields: Field) -> None:
        self.name = name
        self.offset = offset
        self.fields = {field.name: field for field in fields}

    def pack(self, **values: int) -> int:
        """The word that has these fields, and zero in the others."""
        word = 0
        for name, value in values.items():
            field = self.fields[name]
            if value >> field.width:
                raise ValueError(f"{value} does not fit the {field.width} bits of {self.name}.{name}")
            word |= value << field.lsb
        return word

    def unpack(self, word: int) -> dict[str, int]:
        return {name: (word & field.mask) >> field.lsb for name, field in self.fields.items()}

    def __repr__(self) -> str:
        return f"Register({self.name!r}, {self.offset:#x})"
