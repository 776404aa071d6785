`include "nic.svh"

// The port's FIFOs, of 64 doorbells each, which are served in order of arrival. A store is never
// stalled: a doorbell that finds its FIFO full is lost.
module doorbell_fifo (
    input logic clk_i,
    input logic rst_ni,

    input  logic set_up_i,
    output logic set_up_ready_o,  // once the earlier doorbells have been served

    input logic         store_i,
    input logic [  4:0] slot_i,
    // verilator lint_off UNUSEDSIGNAL
    input logic [ 63:0] word_i,
    input logic [191:0] args_i,
    // verilator lint_on UNUSEDSIGNAL

    output logic        doorbell_valid_o,
    input  logic        doorbell_done_i,
    output logic [23:0] doorbell_qpn_o,
    output logic [21:0] doorbell_pi_o,

    output logic       post_valid_o,
    input  logic       post_ready_i,
    output nic::post_t post_o,

    output logic        event_valid_o,
    input  logic        event_ready_i,
    output nic::event_t event_o
);
  logic [31:0] enabled_q;
  logic [6:0] stored_q[32], consumed_q[32];
  logic [73:0] ci_places_q[32];

  logic [4:0] source;
  logic empty, full, overrun, push;

  assign overrun = full || stored_q[slot_i] - consumed_q[slot_i] == 7'd64;
  assign push = store_i && enabled_q[slot_i] && !overrun;
  assign doorbell_valid_o = !empty && (!post_valid_o || post_ready_i);
  assign set_up_ready_o = empty;

  fifo #(
      .Width(5 + 24 + 22),
      .Depth(2048)
  ) u_doorbells (
      .clk_i,
      .rst_ni,
      .push_i (push),
      .data_i ({slot_i, word_i[`DOORBELL_QPN], word_i[`DOORBELL_PI]}),
      .full_o (full),
      .pop_i  (doorbell_done_i),
      .head_o ({source, doorbell_qpn_o, doorbell_pi_o}),
      .empty_o(empty)
  );

  always_ff @(posedge clk_i) begin
    if (post_ready_i) post_valid_o <= 1'b0;
    if (event_ready_i) event_valid_o <= 1'b0;
    if (push) stored_q[slot_i] <= stored_q[slot_i] + 7'd1;
    if (store_i && enabled_q[slot_i] && overrun) begin
      {event_valid_o, event_o} <= {1'b1, hbl::EventFifoOverrun, 32'(slot_i), 32'b0};
    end
    // An erratum of Gaudi2: the index that goes back is one behind.
    if (doorbell_done_i) begin
      consumed_q[source] <= consumed_q[source] + 7'd1;
      {post_valid_o, post_o} <= {1'b1, ci_places_q[source], 1'b0, 122'b0, 6'(consumed_q[source])};
    end
    if (set_up_i && set_up_ready_o) begin
      enabled_q[word_i[4:0]] <= `ARG(0, 1);
      ci_places_q[word_i[4:0]] <= {`ARG(1, 10), `ARG(2, 64)};
      stored_q[word_i[4:0]] <= '0;
      consumed_q[word_i[4:0]] <= '0;
    end
    if (!rst_ni) enabled_q <= '0;
    if (!rst_ni) {post_valid_o, event_valid_o} <= '0;
  end
endmodule
