"""A design's ports, as they cross the bridge."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

FIRST_LINE = "hblsim-bridge 1"


@dataclass(frozen=True)
class Port:
    name: str
    width: int
    lsb: int  # in the word of all inputs, or of all outputs

    @property
    def role(self) -> str:
        return re.sub(r"_[io]$", "", self.name)

    def of(self, word: int) -> int:
        return word >> self.lsb & (1 << self.width) - 1


class Word:
    """Ports side by side, each from a byte of its own."""

    def __init__(self, widths: Iterable[tuple[str, int]]) -> None:
        self.ports: dict[str, Port] = {}
        self.size = 0
        for name, width in widths:
            self.ports[name] = Port(name, width, 8 * self.size)
            self.size += (width + 7) // 8


@dataclass(frozen=True)
class Design:
    instances: int
    inputs: Word
    outputs: Word

    @staticmethod
    def of(instances: int, ports: Iterable[tuple[str, int, str]]) -> Design:
        """Each port is its direction, its width and its name."""
        listed = list(ports)
        inputs, outputs = (
            Word((name, width) for direction, width, name in listed if direction == wanted)
            for wanted in ("input", "output")
        )
        return Design(instances, inputs, outputs)

    @staticmethod
    def read(path: Path) -> Design:
        _, instances, *ports = (line.split() for line in path.read_text().splitlines())
        return Design.of(int(instances[1]), ((way, int(bits), name) for way, bits, name in ports))

    def write(self, path: Path) -> None:
        lines = [FIRST_LINE, f"instances {self.instances}"]
        for direction, word in (("input", self.inputs), ("output", self.outputs)):
            lines += [f"{direction} {port.width} {port.name}" for port in word.ports.values()]
        path.write_text("\n".join(lines) + "\n")


def declared_directions(source: str, top: str) -> Mapping[str, str]:
    """The direction before each word in the port declarations of `top`.

    cocotb cannot tell a port from a signal. The words include types, which no signal is named.
    """
    source = re.sub(r'"(?:\\.|[^"\n])*"|//[^\n]*|/\*.*?\*/', " ", source, flags=re.S)
    module = re.search(rf"\bmodule\s+{re.escape(top)}\b(.*?)\bendmodule\b", source, flags=re.S)
    if not module:
        return {}
    body = re.sub(r"\b(function|task)\b.*?\bend\1\b|\[[^]]*]|=[^,;)]*", " ", module[1], flags=re.S)
    directions = {}
    direction = None
    for word in re.findall(r"[A-Za-z_][\w$]*|;", body):
        if word in ("input", "output"):
            direction = word
        elif word in ("inout", ";"):
            direction = None
        elif direction:
            directions[word] = direction
    return directions
