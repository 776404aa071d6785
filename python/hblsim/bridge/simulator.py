"""Builds and starts a simulation, through cocotb's runner."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cocotb_tools.runner import Verilog, get_runner


@dataclass(frozen=True)
class Simulator:
    name: str
    folder: str
    top: str
    waves: bool = False

    def build(self, sources: Sequence[Path], includes: Sequence[Path], args: Sequence[str]) -> None:
        get_runner(self.name).build(
            sources=[Verilog(str(source)) for source in sources],
            includes=includes,
            build_args=args,
            hdl_toplevel=self.top,
            build_dir=self._build_dir,
            timescale=("1ns", "1ps"),
            waves=self.waves,
            always=True,
        )

    def run(self, test_module: str) -> None:
        os.environ.setdefault("COCOTB_LOG_LEVEL", "WARNING")
        os.environ.setdefault("GPI_LOG_LEVEL", "ERROR")
        os.environ["HBLSIM_BRIDGE"] = self.folder
        # The jobs of a stress campaign share the build.
        with tempfile.TemporaryDirectory() as scratch:
            get_runner(self.name).test(
                test_module=test_module,
                hdl_toplevel=self.top,
                hdl_toplevel_lang="verilog",
                build_dir=self._build_dir,
                test_dir=Path.cwd(),
                results_xml=f"{scratch}/results.xml",
                waves=self.waves,
            )

    @property
    def _build_dir(self) -> Path:
        return Path(self.folder, self.top)
