"""The constant arrays of a C export, which stay in flash on every microcontroller."""

from typing import NamedTuple

import numpy as np

from slfn.export.c.text import Names, c_type, initialiser

_INTEGER_TYPES = ("int8", "uint8", "int16", "uint16", "int32")
_AVR_READERS = {1: "pgm_read_byte", 2: "pgm_read_word", 4: "pgm_read_dword"}
_AVR_MAX_BYTES = 60_000  # those readers reach the first 64 KB, and the program has constants of its own
_AVR_REFUSAL = '#error "These tables are too large for an AVR. Use fewer units."'


def narrowed(values: np.ndarray) -> np.ndarray:
    """Return whole numbers in the smallest type that holds them, if that is smaller than a float."""
    if values.dtype.kind == "f" and not ((values == values.round()) & (np.abs(values) < 2**15)).all():
        return values
    low, high = int(values.min()), int(values.max())
    ranges = (np.iinfo(name) for name in _INTEGER_TYPES)
    return values.astype(next(limits.dtype for limits in ranges if limits.min <= low and high <= limits.max))


class Table(NamedTuple):
    """A constant array, by its name in C."""

    name: str
    dtype: np.dtype

    def at(self, *indices: str) -> str:
        """Return the C that reads one element."""
        return read(self.dtype, self.name + "".join(f"[{index}]" for index in indices))


class Tables:
    """The constant arrays of one source file."""

    def __init__(self) -> None:
        self._arrays: dict[str, np.ndarray] = {}
        self._names = Names()

    @property
    def bytes(self) -> int:
        return sum(array.nbytes for array in self._arrays.values())

    @property
    def numbers(self) -> int:
        return sum(array.size for array in self._arrays.values())

    def add(self, name: str, values: np.ndarray, dtype: type | None = None) -> Table:
        """Store an array, by default in float32 or its smallest integer type. Equal ones are stored once."""
        with np.errstate(over="ignore"):
            if dtype or values.dtype.kind == "f":
                values = values.astype(dtype or np.float32)
            else:
                values = narrowed(values)
        for known, array in self._arrays.items():
            if array.dtype == values.dtype and np.array_equal(array, values, equal_nan=True):
                return Table(known, values.dtype)
        name = self._names(name)
        self._arrays[name] = values
        return Table(name, values.dtype)

    def definitions(self) -> list[str]:
        """Return the macros that read the arrays, and then the arrays."""
        return [self._macros(), *(_definition(name, array) for name, array in self._arrays.items())]

    def _macros(self) -> str:
        dtypes = sorted({array.dtype for array in self._arrays.values()}, key=str)
        lines = [
            "/* An AVR copies constants to its RAM, unless they are declared and read like this. */",
            "#ifdef __AVR__",
            *([_AVR_REFUSAL] if self.bytes > _AVR_MAX_BYTES else []),
            "#include <avr/pgmspace.h>",
            "#define IN_FLASH PROGMEM",
            *(f"#define {read(dtype, 'element')} {_avr_read(dtype)}" for dtype in dtypes),
            "#else",
            "#define IN_FLASH",
            *(f"#define {read(dtype, 'element')} (element)" for dtype in dtypes),
            "#endif",
        ]
        return "\n".join(lines)


def read(dtype: np.dtype, element: str) -> str:
    """Return the C that reads an element of a table of this type."""
    return f"READ_{dtype.name.upper()}({element})"


def _avr_read(dtype: np.dtype) -> str:
    reader = "pgm_read_float" if dtype.kind == "f" else _AVR_READERS[dtype.itemsize]
    return f"(({c_type(dtype)}){reader}(&(element)))"


def _definition(name: str, array: np.ndarray) -> str:
    sizes = "".join(f"[{size}]" for size in array.shape)
    return f"static const {c_type(array.dtype)} {name}{sizes} IN_FLASH = {initialiser(array)};"
