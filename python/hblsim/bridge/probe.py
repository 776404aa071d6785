"""A cocotb test that lists the widths of the top module's signals."""

import json
import os
from pathlib import Path
from typing import Any

import cocotb
from cocotb.handle import LogicArrayObject, LogicObject


@cocotb.test()
async def probe(top: Any) -> None:
    signals = (each for each in top if isinstance(each, (LogicObject, LogicArrayObject)))
    widths = {signal._name: len(signal) for signal in signals}
    Path(os.environ["HBLSIM_BRIDGE"], "widths.json").write_text(json.dumps(widths))
