`include "nic.svh"

// Gives QPs their turns: round robin within a priority, and the lowest priority number first. Up to
// eight have turns at once, so that one's entries are fetched while another's packets go out.
module scheduler (
    input logic clk_i,
    input logic rst_ni,

    input logic                   wake_i,
    input logic [hbl::QpBits-1:0] wake_qpn_i,
    input logic [            1:0] wake_priority_i,

    output logic                   turn_valid_o,
    input  logic                   turn_begun_i,
    output logic [hbl::QpBits-1:0] turn_qpn_o,
    input  logic                   turn_ended_i,
    output logic                   uncontended_o
);
  logic [3:0] empty, pop, turns_q;
  logic [4*hbl::QpBits-1:0] heads;
  logic [hbl::QpBits-1:0] first;
  logic pick;

  // A QP is in at most one queue, once, so none can overflow.
  // verilator lint_off PINCONNECTEMPTY
  for (genvar i = 0; i < 4; i++) begin : g_priority
    fifo #(
        .Width(hbl::QpBits),
        .Depth(hbl::Qps)
    ) u_queue (
        .clk_i,
        .rst_ni,
        .push_i (wake_i && wake_priority_i == 2'(i)),
        .data_i (wake_qpn_i),
        .full_o (),
        .pop_i  (pop[i]),
        .head_o (heads[i*hbl::QpBits+:hbl::QpBits]),
        .empty_o(empty[i])
    );
  end

  arbiter #(
      .Count(4),
      .Width(hbl::QpBits)
  ) u_priorities (
      .valid_i (~empty),
      .ready_o (pop),
      .data_i  (heads),
      .ready_i (pick),
      .data_o  (first),
      .number_o()
  );
  // verilator lint_on PINCONNECTEMPTY

  assign pick = empty != '1 && turns_q < 4'd8 && (!turn_valid_o || turn_begun_i);
  assign uncontended_o = empty == '1 && turns_q == 4'd1;

  always_ff @(posedge clk_i) begin
    turns_q <= turns_q + 4'(pick) - 4'(turn_ended_i);
    if (turn_begun_i) turn_valid_o <= 1'b0;
    if (pick) {turn_valid_o, turn_qpn_o} <= {1'b1, first};
    if (!rst_ni) {turns_q, turn_valid_o} <= '0;
  end
endmodule
