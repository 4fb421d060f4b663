"""For objects that stand for an array without being one."""

from typing import ClassVar, NoReturn


class Opaque:
    """NumPy and `==` would go by the object's identity, so a check of its values could not fail."""

    _values: ClassVar[str]
    """What to write to get the values."""

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(f"{type(self).__name__} is not an array: its values are in {self._values}")

    __array__ = __array_function__ = __array_ufunc__ = __eq__ = _refuse
    __hash__ = object.__hash__
