"""hblsim.h, for ctypes."""

import ctypes
import functools
from ctypes import c_char_p, c_int, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

API_VERSION = 1
FOREVER = 2**64 - 1
FOLDER = Path(__file__).resolve().parents[2]


class Error(Exception):
    """The library has refused a call."""


class Event(ctypes.Structure):
    _fields_ = [
        ("time_ps", c_uint64),
        ("address", c_uint64),
        ("kind", c_uint32),
        ("card", c_uint32),
        ("port", c_uint32),
        ("size", c_uint32),
        ("qpn", c_uint32),
        ("index", c_uint32),
    ]


_ACCESS = (c_int, c_void_p, c_uint32, c_uint64, c_void_p, c_uint32)
# The result, then the parameters.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "error": (c_char_p,),
    "create": (c_void_p, c_char_p, c_char_p, c_char_p),
    "generate_case": (c_char_p, c_char_p, c_uint64),
    "create_case": (c_void_p, c_char_p, c_uint32),
    "destroy": (None, c_void_p),
    "reset": (c_int, c_void_p, c_uint32),
    "write_registers": _ACCESS,
    "read_registers": _ACCESS,
    "write_memory": _ACCESS,
    "read_memory": _ACCESS,
    "take_dma": (c_int, c_void_p, c_uint32),
    "answer_dma": (c_int, c_void_p, c_uint32, c_void_p, c_uint32),
    "fail_dma": (c_int, c_void_p, c_uint32),
    "take_port": (c_int, c_void_p, c_uint32, c_uint32),
    "send_frame": (c_int, c_void_p, c_uint32, c_uint32, c_void_p, c_uint32),
    "answer_register_read": (c_int, c_void_p, c_void_p, c_uint32),
    "raise_interrupt": (c_int, c_void_p, c_uint32, c_uint32),
    "retire": (c_int, c_void_p, c_uint32, c_uint32, c_uint32, c_uint32),
    "idle": (c_int, c_void_p),
    "run": (c_int, c_void_p, c_uint64, ctypes.POINTER(Event)),
    "event_data": (c_void_p, c_void_p),
    "now": (c_uint64, c_void_p),
    "next_time": (c_uint64, c_void_p),
}


@functools.cache
def _functions() -> dict[str, Any]:
    library = ctypes.CDLL(str(FOLDER / "libhblsim.so.1"))
    if library.hblsim_api_version() < API_VERSION:
        raise Error(f"the library in {FOLDER} is older than this package")
    functions = {}
    for name, (result, *parameters) in _SIGNATURES.items():
        functions[name] = library[f"hblsim_{name}"]
        functions[name].restype = result
        functions[name].argtypes = parameters
    return functions


def call(name: str, *arguments: Any) -> Any:
    """Calls hblsim_NAME, and raises Error if it fails."""
    function = _functions()[name]
    for kind, value in zip(function.argtypes, arguments):
        # ctypes would cut these short in silence.
        if kind in (c_uint32, c_uint64) and kind(value).value != value:
            raise Error(f"{value} is not an unsigned number of {8 * ctypes.sizeof(kind)} bits")
        if kind is c_char_p and b"\0" in value:
            raise Error("the text holds a zero byte")
    result = function(*arguments)
    if result == -1 or (result is None and function.restype is not None):
        raise Error(_functions()["error"]().decode(errors="replace"))
    return result
