// A fifo between two channels.
module queue #(
    parameter int Width = 8,
    parameter int Depth = 8
) (
    input  logic             clk_i,
    input  logic             rst_ni,
    input  logic             valid_i,
    output logic             ready_o,
    input  logic [Width-1:0] data_i,
    output logic             valid_o,
    input  logic             ready_i,
    output logic [Width-1:0] data_o
);
  logic full, empty;

  assign {ready_o, valid_o} = {!full, !empty};

  fifo #(
      .Width(Width),
      .Depth(Depth)
  ) u_fifo (
      .clk_i,
      .rst_ni,
      .push_i (valid_i && !full),
      .data_i,
      .full_o (full),
      .pop_i  (ready_i && !empty),
      .head_o (data_o),
      .empty_o(empty)
  );
endmodule
