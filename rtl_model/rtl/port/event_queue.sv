`include "nic.svh"

// Errors and link changes, for the driver: an entry in its ring, the ring's index, then an
// interrupt.
module event_queue (
    input  logic clk_i,
    input  logic rst_ni,
    output logic busy_o,

    input logic         set_up_i,
    // verilator lint_off UNUSEDSIGNAL
    input logic [319:0] args_i,
    // verilator lint_on UNUSEDSIGNAL

    input  logic [     4:0] event_valid_i,
    output logic [     4:0] event_ready_o,
    input  logic [5*68-1:0] events_i,

    output logic       post_valid_o,
    input  logic       post_ready_i,
    output nic::post_t post_o,
    input  logic       posts_idle_i,
    output logic       interrupt_o
);
  logic enabled_q, index_due_q, announce_q;
  logic [9:0] asid_q;
  logic [63:0] address_q, pi_address_q;
  logic [31:0] entries_q, pi_q;

  nic::event_t offer, first;
  logic ready, has_event, posted;
  logic [127:0] entry;

  // verilator lint_off PINCONNECTEMPTY
  arbiter #(.Count(5), .Width($bits(offer))) u_sources (
      .valid_i(event_valid_i), .ready_o(event_ready_o), .data_i(events_i),
      .ready_i(ready), .data_o(offer), .number_o()
  );
  // verilator lint_on PINCONNECTEMPTY

  queue #(.Width($bits(offer)), .Depth(8)) u_events (
      .clk_i, .rst_ni,
      .valid_i(event_valid_i != '0 && enabled_q), .ready_o(ready), .data_i(offer),
      .valid_o(has_event), .ready_i(posted && index_due_q), .data_o(first)
  );

  always_comb begin
    entry = '0;
    entry[`EQE_TYPE] = first.kind;
    entry[`EQE_VALID] = 1'b1;
    entry[`EQE_SUBJECT] = first.subject;
    entry[`EQE_DATA] = first.data;
  end

  assign post_valid_o = has_event;
  assign post_o = index_due_q ? {asid_q, pi_address_q, 1'b0, 96'b0, pi_q} :
      {asid_q, address_q + {28'b0, pi_q & (entries_q - 32'd1), 4'b0}, 1'b1, entry};
  assign posted = post_valid_o && post_ready_i;
  assign interrupt_o = announce_q && posts_idle_i;
  assign busy_o = posted || (event_valid_i != '0 && ready);

  always_ff @(posedge clk_i) begin
    if (interrupt_o) announce_q <= 1'b0;
    if (posted) begin
      index_due_q <= !index_due_q;
      if (index_due_q) announce_q <= 1'b1;
      else pi_q <= pi_q + 32'd1;
    end
    if (set_up_i) begin
      {enabled_q, pi_q} <= {`ARG(0, 1) && `ARG(3, 32) != '0, 32'b0};
      {asid_q, address_q, entries_q, pi_address_q} <= {`ARG(1, 10), `ARG(2, 64), `ARG(3, 32), `ARG(4, 64)};
    end
    if (!rst_ni) {enabled_q, index_due_q, announce_q} <= '0;
  end
endmodule
