"""The parts of the bridge that need no simulator."""

import unittest

from hblsim.bridge.ports import Word, declared_directions
from hblsim.bridge.unknowns import Unknowns


class Directions(unittest.TestCase):
    def check(self, source, **wanted):
        found = declared_directions(source, "top")
        self.assertEqual({name: way for name, way in found.items() if len(name) == 1}, wanted)

    def test_ports_declared_in_the_header(self):
        self.check(
            """module top_too(input x); endmodule
            module top #(parameter W = 8) (input logic [W-1:0] a, b,  // output y
                /* input z, */ output reg [3:0] c = 0, d, inout e, input wire f);
              logic g;
              function automatic int twice(input int c, output int g); endfunction
            endmodule""",
            a="input", b="input", c="output", d="output", f="input",
        )

    def test_ports_declared_in_the_body(self):
        self.check(
            """module top(a, b); input [1:0] a; wire c; output b;
              initial $display("input d // ");
            endmodule""",
            a="input", b="output",
        )


class Sampling(unittest.TestCase):
    outputs = Word([
        ("busy_o", 1), ("debug_o", 8), ("write_valid_o", 1), ("write_bytes_o", 5),
        ("write_data_o", 64), ("m_axi_wvalid", 1), ("m_axi_wstrb", 4), ("m_axi_wdata", 32),
    ])

    def complaint(self, known, unknown):
        def word(values):
            return sum(value << self.outputs.ports[name].lsb for name, value in values.items())

        return Unknowns(self.outputs).complaint(word(known), word(unknown))

    def test_a_handshake_is_always_sampled_and_data_only_while_valid(self):
        self.assertEqual(self.complaint({}, {"busy_o": 1}), "busy_o is X or Z")
        self.assertEqual(self.complaint({}, {"m_axi_wvalid": 1}), "m_axi_wvalid is X or Z")
        self.assertEqual(self.complaint({"m_axi_wvalid": 1}, {"write_bytes_o": 1}), "")
        self.assertEqual(self.complaint({"write_valid_o": 1}, {"debug_o": 1}), "")
        self.assertIn("bits 0x2", self.complaint({"write_valid_o": 1}, {"write_bytes_o": 2}))

    def test_bytes_that_are_not_written_may_be_unknown(self):
        four = {"write_valid_o": 1, "write_bytes_o": 4}
        self.assertEqual(self.complaint(four, {"write_data_o": 1 << 32}), "")
        self.assertIn("bits 0x80000000", self.complaint(four, {"write_data_o": 3 << 31}))
        lanes = {"m_axi_wvalid": 1, "m_axi_wstrb": 0b0101}
        self.assertEqual(self.complaint(lanes, {"m_axi_wdata": 0xFF00FF00}), "")
        self.assertIn("bits 0x10000", self.complaint(lanes, {"m_axi_wdata": 0x10000}))


if __name__ == "__main__":
    unittest.main()
