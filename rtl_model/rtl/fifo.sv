`include "assertions.svh"

// A queue whose head is visible without a read. Depth is a power of two.
module fifo #(
    parameter int Width = 8,
    parameter int Depth = 8
) (
    input  logic             clk_i,
    input  logic             rst_ni,
    input  logic             push_i,
    input  logic [Width-1:0] data_i,
    output logic             full_o,
    input  logic             pop_i,
    output logic [Width-1:0] head_o,
    output logic             empty_o
);
  localparam int Bits = $clog2(Depth);

  logic [Width-1:0] items_q[Depth];
  logic [Bits:0] write_q, read_q;  // the top bit counts laps

  assign empty_o = write_q == read_q;
  assign full_o  = write_q == {~read_q[Bits], read_q[Bits-1:0]};
  assign head_o  = items_q[read_q[Bits-1:0]];

  always_ff @(posedge clk_i) begin
    if (push_i) items_q[write_q[Bits-1:0]] <= data_i;
    write_q <= rst_ni ? write_q + (Bits + 1)'(push_i) : '0;
    read_q  <= rst_ni ? read_q + (Bits + 1)'(pop_i) : '0;
  end

  `HBL_ASSERT(no_overflow, push_i |-> !full_o)
  `HBL_ASSERT(no_underflow, pop_i |-> !empty_o)
endmodule
