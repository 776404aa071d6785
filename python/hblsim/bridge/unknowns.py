"""Finds X and Z on the outputs that hblsim samples."""

from __future__ import annotations

from .ports import Port, Word

_ALWAYS_SAMPLED = ("valid", "ready", "busy", "irq", "alarm_us")


class Unknowns:
    def __init__(self, outputs: Word) -> None:
        self._by_role = {port.role: port for port in outputs.ports.values()}
        channels = [role.removesuffix("valid") for role in self._by_role if role.endswith("valid")]
        self._controls = [p for role, p in self._by_role.items() if role.endswith(_ALWAYS_SAMPLED)]
        self._payloads = [
            (port, max(owners, key=len))
            for role, port in self._by_role.items()
            if (owners := [channel for channel in channels if channel and role.startswith(channel)])
        ]

    def complaint(self, known: int, unknown: int) -> str:
        """Takes all outputs: their bits that are 1, and those that are X or Z."""
        for port in self._controls:
            if port.of(unknown):
                return f"{port.name} is X or Z"
        for port, channel in self._payloads:
            valid = self._by_role[channel + "valid"]
            if port.of(unknown) and valid.of(known):
                if bits := port.of(unknown) & self._bits_in_use(port, channel, known):
                    return f"{port.name} has X or Z in bits {bits:#x} while {valid.name} is high"
        return ""

    def _bits_in_use(self, port: Port, channel: str, known: int) -> int:
        if port.role != channel + "data":
            return -1
        if count := self._by_role.get(channel + "bytes"):
            return (1 << 8 * count.of(known)) - 1
        if lanes := self._by_role.get(channel + "keep") or self._by_role.get(channel + "strb"):
            return sum(0xFF << 8 * i for i in range(lanes.width) if lanes.of(known) >> i & 1)
        return -1
