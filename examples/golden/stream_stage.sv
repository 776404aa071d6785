// The design under test: one register stage of a stream of frames.
module stream_stage #(
    parameter int Bytes = 128
) (
    input  logic               clk_i,
    input  logic               in_valid_i,
    input  logic               in_last_i,
    input  logic [        5:0] in_dest_i,
    input  logic [  Bytes-1:0] in_keep_i,
    input  logic [8*Bytes-1:0] in_data_i,
    output logic               out_valid_o,
    output logic               out_last_o,
    output logic [        5:0] out_dest_o,
    output logic [  Bytes-1:0] out_keep_o,
    output logic [8*Bytes-1:0] out_data_o
);
  always_ff @(posedge clk_i) begin
    out_valid_o <= in_valid_i;
    out_last_o  <= in_last_i;
    out_dest_o  <= in_dest_i;
    out_keep_o  <= in_keep_i;
    out_data_o  <= in_data_i;
  end
endmodule
