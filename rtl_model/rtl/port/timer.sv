`include "nic.svh"

// The list of QPs whose retransmission timers may be running. The deadlines are in their contexts,
// and only the earliest is here. When it comes, each QP on the list gets a visit, which puts it
// back if its timer still runs. So a stream of acknowledgements costs nothing here.
module timer (
    input logic clk_i,
    input logic rst_ni,

    input  logic [47:0] time_us_i,
    output logic [47:0] alarm_us_o,  // all ones for none

    input logic                   runs_i,
    input logic [           47:0] deadline_us_i,
    input logic                   enlist_i,
    input logic [hbl::QpBits-1:0] qpn_i,

    output logic                   check_valid_o,
    input  logic                   check_done_i,
    output logic [hbl::QpBits-1:0] check_qpn_o
);
  logic [hbl::QpBits:0] listed_q, unchecked_q;
  logic due;

  // verilator lint_off PINCONNECTEMPTY
  fifo #(
      .Width(hbl::QpBits),
      .Depth(hbl::Qps)
  ) u_list (
      .clk_i,
      .rst_ni,
      .push_i (enlist_i),
      .data_i (qpn_i),
      .full_o (),
      .pop_i  (check_done_i),
      .head_o (check_qpn_o),
      .empty_o()
  );
  // verilator lint_on PINCONNECTEMPTY

  assign check_valid_o = unchecked_q != '0;
  assign due = !check_valid_o && time_us_i >= alarm_us_o;

  always_ff @(posedge clk_i) begin
    listed_q <= listed_q + (hbl::QpBits + 1)'(enlist_i) - (hbl::QpBits + 1)'(check_done_i);
    unchecked_q <= due ? listed_q : unchecked_q - (hbl::QpBits + 1)'(check_done_i);
    if (due) alarm_us_o <= '1;
    if (runs_i && (due || deadline_us_i < alarm_us_o)) alarm_us_o <= deadline_us_i;
    if (!rst_ni) {listed_q, unchecked_q, alarm_us_o} <= {{2 * hbl::QpBits + 2{1'b0}}, {48{1'b1}}};
  end
endmodule
