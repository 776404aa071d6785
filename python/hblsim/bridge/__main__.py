"""python3 -m hblsim.bridge: makes FILE.so, and beside it the folder FILE.so.d."""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path

from .. import PORTS
from .._library import FOLDER
from .ports import Design, declared_directions

TOP = "hblsim_bridge"
MAX_INSTANCES = 256 * PORTS


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python3 -m hblsim.bridge",
        description="Makes a plug-in for `hblsim --rtl` of a design that runs under cocotb.",
    )
    add = parser.add_argument
    add("sources", nargs="+", type=Path, metavar="SOURCE", help="a Verilog or SystemVerilog file")
    add("--top", required=True, metavar="MODULE", help="the module that has hblsim's ports")
    add("-o", "--output", required=True, type=Path, metavar="FILE.so")
    add("--simulator", default="icarus", metavar="NAME", help="as cocotb names it; default icarus")
    add("-I", dest="includes", action="append", default=[], type=Path, metavar="FOLDER")
    add("--build-arg", action="append", default=[], metavar="ARG", help="as --build-arg=-DNAME")
    add("--instances", type=int, default=2 * PORTS, metavar="N", help="the most that a run may use")
    add("--test-module", type=Path, metavar="FILE.py", help="your cocotb test, which calls serve()")
    add("--adapter", type=Path, metavar="FILE.so", help="a library with a whole port's adapter")
    add("--waves", action="store_true", help="the simulator dumps waves into FILE.so.d")
    options = parser.parse_args()
    if not 1 <= options.instances <= MAX_INSTANCES:
        parser.error(f"--instances takes 1 to {MAX_INSTANCES}")
    if options.output.suffix != ".so":
        parser.error("the name of --output must end in .so")
    for path in [*options.sources, options.test_module, options.adapter]:
        if path and not path.is_file():
            parser.error(f"there is no file {path}")
    return options


def wrapper(module: str, design: Design) -> str:
    """A module with all instances. Each has one word in and one out, which is quick to cross."""
    lines = [f"module {TOP};"]
    for slot in range(design.instances):
        lines.append(f"  reg [{8 * design.inputs.size - 1}:0] in_{slot} = 0;")
        lines.append(f"  wire [{8 * design.outputs.size - 1}:0] out_{slot};")
        for port in design.outputs.ports.values():
            if padding := -port.width % 8:
                lines.append(f"  assign out_{slot}[{port.lsb + port.width}+:{padding}] = 0;")
        connections = [
            f"    .{port.name}({name}_{slot}[{port.lsb}+:{port.width}])"
            for name, word in (("in", design.inputs), ("out", design.outputs))
            for port in word.ports.values()
        ]
        lines += [f"  {module} dut_{slot} (", ",\n".join(connections), "  );"]
    return "\n".join([*lines, "endmodule\n"])


def source_text(options: argparse.Namespace) -> str:
    """With macros and includes resolved, if the simulator is one whose preprocessor we know."""
    if options.simulator != "icarus":
        return "\n".join(source.read_text(errors="replace") for source in options.sources)
    command = ["iverilog", "-g2012", "-E", "-o", "-", *(f"-I{each}" for each in options.includes)]
    return subprocess.check_output(
        [*command, *options.build_arg, *options.sources], text=True, errors="replace"
    )


def build(options: argparse.Namespace) -> None:
    from .simulator import Simulator  # here, so that --help needs no cocotb

    # A build that fails must not leave an older design in use.
    options.output.unlink(missing_ok=True)
    directions = declared_directions(source_text(options), options.top)
    if not directions:
        raise ValueError(f"no source declares a module '{options.top}' with ports")
    folder = Path(f"{options.output}.d").resolve()
    folder.mkdir(parents=True, exist_ok=True)

    alone = Simulator(options.simulator, str(folder), options.top)
    alone.build(options.sources, options.includes, options.build_arg)
    alone.run(f"{__package__}.probe")
    widths = json.loads((folder / "widths.json").read_text())
    (folder / "widths.json").unlink()
    ports = [(way, widths[name], name) for name, way in directions.items() if name in widths]
    design = Design.of(options.instances, ports)
    for name in ("clk_i", "rst_ni"):
        if name not in design.inputs.ports:
            raise ValueError(f"{options.top} lacks `input {name}`")
    design.write(folder / "ports")

    (folder / f"{TOP}.v").write_text(wrapper(options.top, design))
    together = Simulator(options.simulator, str(folder), TOP, options.waves)
    together.build([*options.sources, folder / f"{TOP}.v"], options.includes, options.build_arg)

    paths = [str(FOLDER / "python")]
    test = f"{__package__}.server"
    if options.test_module:
        paths.append(str(options.test_module.resolve().parent))
        test = options.test_module.stem
    (folder / "run").write_text(
        f"#!{sys.executable}\n"
        "import os, sys\n"
        f"sys.path[:0] = {paths!r}\n"
        f"from {__package__}.simulator import Simulator\n"
        "folder = os.path.dirname(os.path.abspath(__file__))\n"
        f"Simulator({options.simulator!r}, folder, {TOP!r}, {options.waves}).run({test!r})\n"
    )
    (folder / "run").chmod(0o755)
    (folder / "adapter.so").unlink(missing_ok=True)
    if options.adapter:
        shutil.copyfile(options.adapter, folder / "adapter.so")
    shutil.copyfile(FOLDER / "hblsim_bridge.so", options.output)


def main() -> None:
    options = parse_options()
    try:
        build(options)
    except ModuleNotFoundError as error:
        sys.exit(f"hblsim.bridge: {sys.executable} needs cocotb 2: {error}")
    except subprocess.CalledProcessError:
        sys.exit(f"hblsim.bridge: {options.simulator} cannot compile the design")
    except (OSError, ValueError) as error:
        sys.exit(f"hblsim.bridge: {error}")


if __name__ == "__main__":
    main()
