`include "nic.svh"

// Moves a run of bytes that starts at one lane of its first beat to another lane. Lanes outside the
// run come out as zero.
module realign (
    input logic clk_i,
    input logic rst_ni,

    input  logic        start_i,
    input  logic [ 5:0] from_i,
    input  logic [ 5:0] to_i,
    input  logic [13:0] bytes_i,
    output logic        active_o,

    input  logic         in_valid_i,
    output logic         in_ready_o,
    input  logic [511:0] in_data_i,

    output logic         out_valid_o,
    input  logic         out_ready_i,
    output logic         out_last_o,
    output logic [ 63:0] out_strobes_o,
    output logic [511:0] out_data_o
);
  logic [7:0] inputs_q, outputs_q;
  logic [5:0] rotation_q, first_q, spare_q;
  logic priming_q;  // the first beat out needs two beats in
  logic [511:0] previous_q;
  logic [5:0] spare;

  assign active_o = outputs_q != '0;
  assign out_valid_o = active_o && !priming_q && (in_valid_i || inputs_q == '0);
  assign in_ready_o = inputs_q != '0 && (priming_q || out_ready_i);
  assign out_last_o = outputs_q == 8'd1;
  assign spare = out_last_o ? spare_q : '0;
  assign out_strobes_o = {64{1'b1}} << first_q & {64{1'b1}} >> spare;

  always_comb begin
    out_data_o = '0;
    if (out_valid_o) begin
      out_data_o = 512'({in_data_i, previous_q} >> {7'd64 - 7'(rotation_q), 3'b0}) &
          {512{1'b1}} << {first_q, 3'b0} & {512{1'b1}} >> {spare, 3'b0};
    end
  end

  always_ff @(posedge clk_i) begin
    if (in_valid_i && in_ready_o) begin
      previous_q <= in_data_i;
      inputs_q   <= inputs_q - 8'd1;
      priming_q  <= 1'b0;
    end
    if (out_valid_o && out_ready_i) begin
      outputs_q <= outputs_q - 8'd1;
      first_q   <= '0;
    end
    if (start_i) begin
      inputs_q <= nic::beats(from_i, bytes_i);
      outputs_q <= nic::beats(to_i, bytes_i);
      rotation_q <= to_i - from_i;
      first_q <= to_i;
      spare_q <= -(to_i + bytes_i[5:0]);
      priming_q <= from_i > to_i;
    end
    if (!rst_ni) {inputs_q, outputs_q} <= '0;
  end

  `HBL_ASSERT(one_run_at_a_time, start_i |-> !active_o && inputs_q == '0)
endmodule
