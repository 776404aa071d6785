"""hblsim as a golden model: cards that a testbench drives, and whose clock it steps.

docs/guides/golden-model.md is the manual. Times are in picoseconds.
"""

from __future__ import annotations

import ctypes
import enum
import os
import weakref
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from . import _library
from ._library import API_VERSION, Error, call

__all__ = ["API_VERSION", "PORTS", "Card", "Error", "Event", "Kind", "Simulation", "generate_case"]

PORTS = 24


class Kind(enum.IntEnum):
    """As hblsim.h describes them."""

    FRAME = 1
    DMA_READ = 2
    DMA_WRITE = 3
    INTERRUPT = 4
    REGISTER_WRITE = 5
    MESSAGE = 6
    CASE_PASSED = 7
    CASE_FAILED = 8
    REGISTER_READ = 9
    RETIRED = 10


@dataclass(frozen=True)
class Event:
    kind: Kind
    time_ps: int
    card: int
    port: int
    address: int  # of an interrupt, its vector
    size: int
    qpn: int
    index: int
    data: bytes

    @property
    def text(self) -> str:
        """What a message, or a case that failed, has to say."""
        return self.data.decode(errors="replace")


def generate_case(seed: int, chip: str = "gaudi2") -> str:
    """The traffic file that `hblsim stress` makes of a seed."""
    text: bytes = call("generate_case", chip.encode(), seed)
    return text.decode()


class Simulation:
    """Cards and their cables, with a clock and host memories of their own."""

    def __init__(
        self,
        chip: str = "gaudi2",
        topology: str | os.PathLike[str] = "",
        settings: Mapping[str, str | float] | None = None,
    ) -> None:
        words = (f"{key}={value}".replace(" ", "") for key, value in (settings or {}).items())
        self._own(call("create", chip.encode(), os.fsencode(topology), " ".join(words).encode()))

    @classmethod
    def of_case(cls, traffic: str, own_cards: Iterable[int] = ()) -> Simulation:
        """Two cards that play the text of a traffic file. The last event is the verdict.

        The caller's own cards take the places in `own_cards`.
        """
        mask = sum(1 << card for card in set(own_cards))
        simulation = cls.__new__(cls)
        simulation._own(call("create_case", traffic.encode(), mask))
        return simulation

    def _own(self, pointer: int) -> None:
        self._pointer = pointer
        self._destroy = weakref.finalize(self, call, "destroy", pointer)

    @property
    def _handle(self) -> int:
        if not self._destroy.alive:
            raise Error("the simulation is closed")
        return self._pointer

    def close(self) -> None:
        self._destroy()

    def __enter__(self) -> Simulation:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def card(self, index: int) -> Card:
        return Card(self, index)

    @property
    def now_ps(self) -> int:
        return int(call("now", self._handle))

    @property
    def next_time_ps(self) -> int | None:
        """Nothing happens before this unless the caller acts. None if nothing is left."""
        time = int(call("next_time", self._handle))
        return None if time == _library.FOREVER else time

    def answer_register_read(self, data: bytes) -> None:
        call("answer_register_read", self._handle, bytes(data), len(data))

    def idle(self) -> None:
        """The caller's own cards have no work and no timer left."""
        call("idle", self._handle)

    def run(self, until_ps: int | None = None) -> Event | None:
        """Runs to the next event. None if there is none, up to and including `until_ps`."""
        raw = _library.Event()
        until = _library.FOREVER if until_ps is None else until_ps
        if not call("run", self._handle, until, ctypes.byref(raw)):
            return None
        size = 0 if raw.kind in (Kind.DMA_READ, Kind.REGISTER_READ) else raw.size
        data = ctypes.string_at(call("event_data", self._handle), size)
        where = (raw.card, raw.port, raw.address, raw.size, raw.qpn, raw.index)
        return Event(Kind(raw.kind), raw.time_ps, *where, data)

    def events(self, until_ps: int | None = None) -> Iterator[Event]:
        """Each event in turn, with the clock at it."""
        while event := self.run(until_ps):
            yield event


@dataclass(frozen=True)
class Card:
    simulation: Simulation
    index: int

    def _call(self, name: str, *arguments: object) -> None:
        call(name, self.simulation._handle, self.index, *arguments)

    def _read(self, name: str, address: int, size: int) -> bytes:
        buffer = ctypes.create_string_buffer(size)
        self._call(name, address, buffer, size)
        return buffer.raw

    def reset(self) -> None:
        self._call("reset")

    def write_registers(self, address: int, data: bytes) -> None:
        """formats/registers.h is the map. A block is written whole."""
        self._call("write_registers", address, bytes(data), len(data))

    def read_registers(self, address: int, size: int) -> bytes:
        return self._read("read_registers", address, size)

    def write_memory(self, address: int, data: bytes) -> None:
        """The card's host memory or its HBM, by bus address."""
        self._call("write_memory", address, bytes(data), len(data))

    def read_memory(self, address: int, size: int) -> bytes:
        return self._read("read_memory", address, size)

    def take_dma(self) -> None:
        """From now on DMA comes as events, one access at a time, and touches no memory."""
        self._call("take_dma")

    def answer_dma(self, data: bytes = b"") -> None:
        """Ends the access, now or at any later time. A read needs its bytes."""
        self._call("answer_dma", bytes(data), len(data))

    def fail_dma(self) -> None:
        """Ends the access with an error, which is a bus fault."""
        self._call("fail_dma")

    def take_port(self, port: int) -> None:
        """From now on the frames that the port sends come as events."""
        self._call("take_port", port)

    def send_frame(self, port: int, frame: bytes) -> None:
        """The last bit of an Ethernet frame, with no FCS, reaches the port now."""
        self._call("send_frame", port, bytes(frame), len(frame))

    def raise_interrupt(self, vector: int) -> None:
        """Only for one of the caller's own cards, as is retire()."""
        self._call("raise_interrupt", vector)

    def retire(self, port: int, qpn: int, index: int) -> None:
        """The card has finished with a WQE, whether or not that signals."""
        self._call("retire", port, qpn, index)
