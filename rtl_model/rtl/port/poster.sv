`include "nic.svh"

// Makes the small writes, in order: sync objects, CQEs, events and indices. Those under the kernel's
// ASID need no translation, so they need not wait behind a page walk.
module poster (
    input  logic clk_i,
    input  logic rst_ni,
    output logic idle_o,  // all that it has taken has been answered

    input  logic [      3:0] post_valid_i,
    output logic [      3:0] post_ready_o,
    input  logic [4*203-1:0] posts_i,

    output logic        job_valid_o,
    input  logic        job_ready_i,
    output nic::job_t   job_o,
    input  logic        piece_valid_i,
    input  logic        piece_fault_i,
    input  logic [63:0] piece_address_i,

    output logic        write_valid_o,
    input  logic        write_ready_i,
    output nic::burst_t write_o,
    input  logic        written_i
);
  nic::post_t offer, post;
  logic ready, has_post, asked_q, translated_q, fault_q, sent, dropped;
  logic [63:0] address, address_q;
  logic [127:0] data;
  logic [15:0] unanswered_q;

  // verilator lint_off PINCONNECTEMPTY
  arbiter #(.Count(4), .Width($bits(post))) u_sources (
      .valid_i(post_valid_i), .ready_o(post_ready_o), .data_i(posts_i),
      .ready_i(ready), .data_o(offer), .number_o()
  );
  // verilator lint_on PINCONNECTEMPTY

  queue #(.Width($bits(post)), .Depth(64)) u_posts (
      .clk_i, .rst_ni,
      .valid_i(post_valid_i != '0), .ready_o(ready), .data_i(offer),
      .valid_o(has_post), .ready_i(sent || dropped), .data_o(post)
  );

  assign job_valid_o = has_post && post.asid != '0 && !asked_q;
  assign job_o = {post.asid, post.address, 14'd1};
  assign address = translated_q ? address_q : post.address;
  assign data = post.data;
  assign write_valid_o = has_post && (post.asid == '0 || (translated_q && !fault_q));
  assign write_o = {
    address, 6'd0, (post.whole ? 64'hFFFF : 64'hF) << address[5:0], {4{post.whole ? data : {4{data[31:0]}}}}
  };
  assign sent = write_valid_o && write_ready_i;
  assign dropped = translated_q && fault_q;
  assign idle_o = !has_post && unanswered_q == '0;

  always_ff @(posedge clk_i) begin
    unanswered_q <= unanswered_q + 16'(sent) - 16'(written_i);
    if (job_valid_o && job_ready_i) asked_q <= 1'b1;
    if (piece_valid_i) {translated_q, fault_q, address_q} <= {1'b1, piece_fault_i, piece_address_i};
    if (sent || dropped || !rst_ni) {asked_q, translated_q} <= '0;
    if (!rst_ni) unanswered_q <= '0;
  end
endmodule
