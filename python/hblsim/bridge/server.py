"""The bridge's end inside the simulator."""

from __future__ import annotations

import os
import socket
import struct
from pathlib import Path
from typing import Any

import cocotb
from cocotb.triggers import Timer

from .ports import Design
from .unknowns import Unknowns

_NUMBER = struct.Struct("<I")
_ONES = str.maketrans("XZUW-LH", "0000001")
_UNKNOWNS = str.maketrans("XZUW-LH1", "11111000")
# Long enough for the unit delays that RTL often has.
_SETTLING_NS = 10


async def serve(top: Any) -> None:
    """Runs the instances `top.dut_N` for hblsim, until its run ends."""
    design = Design.read(Path(os.environ["HBLSIM_BRIDGE"], "ports"))
    unknowns = Unknowns(design.outputs)
    clock = 1 << design.inputs.ports["clk_i"].lsb
    running = 1 << design.inputs.ports["rst_ni"].lsb
    last_inputs = [0] * design.instances
    request_size = _NUMBER.size + design.inputs.size

    async def drive(slot: int, inputs: int) -> None:
        getattr(top, f"in_{slot}").value = last_inputs[slot] = inputs
        await Timer(_SETTLING_NS, "ns")

    await Timer(_SETTLING_NS, "ns")
    with socket.socket(fileno=os.dup(0)) as link, link.makefile("rb") as requests:
        while len(request := requests.read(request_size)) == request_size:
            (slot,) = _NUMBER.unpack_from(request)
            inputs = int.from_bytes(request[_NUMBER.size:], "little")
            # An edge takes the inputs that come with it, so they must not race it.
            if inputs & clock and not last_inputs[slot] & clock:
                if inputs & ~clock != last_inputs[slot]:
                    await drive(slot, inputs & ~clock)
            await drive(slot, inputs)

            bits = str(getattr(top, f"out_{slot}").value)
            known, unknown = int(bits.translate(_ONES), 2), int(bits.translate(_UNKNOWNS), 2)
            text = unknowns.complaint(known, unknown) if unknown and inputs & running else ""
            outputs = known.to_bytes(design.outputs.size, "little")
            link.sendall(outputs + _NUMBER.pack(len(text)) + text.encode())


@cocotb.test()
async def bridge(top: Any) -> None:
    await serve(top)
