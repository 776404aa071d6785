`include "nic.svh"

// Carries one context cache's fills and write-backs over the bus. AXI does not order a read after a
// write, so a fill waits until the last write-back has been answered.
module context_bus #(
    parameter int Width = 256  // half a beat, or 1024 for two
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic             mem_valid_i,
    output logic             mem_ready_o,
    input  logic             mem_write_i,
    input  logic [     63:0] mem_address_i,
    input  logic [Width-1:0] mem_data_i,
    output logic             fill_valid_o,
    input  logic             fill_ready_i,
    output logic [Width-1:0] fill_data_o,

    output logic        read_valid_o,
    input  logic        read_ready_i,
    output logic [69:0] read_o,

    input  logic         beat_valid_i,
    output logic         beat_ready_o,
    input  logic         beat_last_i,
    input  logic [511:0] beat_data_i,

    output logic        write_valid_o,
    input  logic        write_ready_i,
    input  logic        write_begun_i,
    output nic::burst_t write_o,
    input  logic        written_i
);
  localparam logic Double = Width > 512;

  logic unanswered_q;

  assign read_valid_o = mem_valid_i && !mem_write_i && !unanswered_q;
  assign read_o = {mem_address_i, 6'(Double)};
  assign write_valid_o = mem_valid_i && mem_write_i;
  assign mem_ready_o = mem_write_i ? write_ready_i && write_begun_i == Double : read_ready_i && !unanswered_q;
  assign fill_valid_o = beat_valid_i && beat_last_i;
  assign beat_ready_o = fill_ready_i || !beat_last_i;

  if (Double) begin : g_double
    logic [511:0] first_q;
    always_ff @(posedge clk_i) if (beat_valid_i && !beat_last_i) first_q <= beat_data_i;
    assign fill_data_o = {beat_data_i, first_q};
    assign write_o = {mem_address_i, 6'd1, {64{1'b1}}, write_begun_i ? mem_data_i[1023:512] : mem_data_i[511:0]};
  end else begin : g_half
    logic upper_q;
    always_ff @(posedge clk_i) if (read_valid_o) upper_q <= mem_address_i[5];
    assign fill_data_o = upper_q ? beat_data_i[511:256] : beat_data_i[255:0];
    assign write_o = {mem_address_i, 6'd0, {32{mem_address_i[5]}}, {32{!mem_address_i[5]}}, {2{mem_data_i}}};
  end

  always_ff @(posedge clk_i) begin
    if (written_i || !rst_ni) unanswered_q <= 1'b0;
    else if (write_valid_o && mem_ready_o) unanswered_q <= 1'b1;
  end
endmodule
