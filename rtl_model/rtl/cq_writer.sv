`include "assertions.svh"
`include "hbl.svh"

// Keeps each CQ's indices, and writes a CQE and then the producer index. It never overwrites.
// docs/internals/cq-writer.md is the contract of its ports. HBL_FIRST_INDEX adds the optional one.
module cq_writer (
    input  logic clk_i,
    input  logic rst_ni,
    output logic busy_o,

`ifdef HBL_FIRST_INDEX
    input logic [31:0] first_index_i,
`endif

    input  logic        req_valid_i,
    output logic        req_ready_o,
    input  logic [ 1:0] req_kind_i,
    input  logic [ 4:0] req_cq_i,
    // CqAppend
    input  logic [23:0] req_qpn_i,
    input  logic        req_requester_i,
    input  logic [31:0] req_wqe_index_i,
    input  logic [31:0] req_tag_i,
    input  logic [31:0] req_data_i,
    // CqConsumed
    input  logic [31:0] req_ci_i,
    // CqSetup
    input  logic        req_enabled_i,
    input  logic [ 9:0] req_asid_i,
    input  logic [63:0] req_address_i,
    input  logic [31:0] req_entries_i,
    input  logic [63:0] req_pi_address_i,

    output logic        rsp_valid_o,
    input  logic        rsp_ready_i,
    output logic        rsp_taken_o,
    output logic [31:0] rsp_pi_o,

    output logic         write_valid_o,
    input  logic         write_ready_i,
    output logic [  9:0] write_asid_o,
    output logic [ 63:0] write_address_o,
    output logic [  4:0] write_bytes_o,
    output logic [127:0] write_data_o
);
`ifndef HBL_FIRST_INDEX
  logic [31:0] first_index_i;
  assign first_index_i = '0;
`endif

  logic [hbl::Cqs-1:0] set_up_q, enabled_q;
  logic [9:0] asids_q[hbl::Cqs];
  logic [63:0] addresses_q[hbl::Cqs], pi_addresses_q[hbl::Cqs];
  logic [31:0] sizes_q[hbl::Cqs], pis_q[hbl::Cqs], cis_q[hbl::Cqs];

  // ---- Decide stage.

  logic take_request, append, enabled, full, store;
  logic [31:0] pi, size, unread;
  logic [127:0] cqe;

  assign take_request = req_valid_i && req_ready_o;
  assign append = take_request && req_kind_i == hbl::CqAppend;
  assign enabled = enabled_q[req_cq_i];
  assign pi = set_up_q[req_cq_i] ? pis_q[req_cq_i] : '0;
  assign size = sizes_q[req_cq_i];
  assign unread = pi - cis_q[req_cq_i];
  // Signed, so that a consumer index past the producer's does not block the ring for ever.
  assign full = enabled && !unread[31] && unread >= size;
  assign store = append && enabled && !full;

  always_comb begin
    cqe = '0;
    cqe[`CQE_QPN] = req_qpn_i;
    cqe[`CQE_REQUESTER] = req_requester_i;
    cqe[`CQE_VALID] = 1'b1;
    cqe[`CQE_WQE_INDEX] = req_wqe_index_i;
    cqe[`CQE_TAG] = req_tag_i;
    cqe[`CQE_DATA] = req_data_i;
  end

  always_ff @(posedge clk_i) begin
    if (store) pis_q[req_cq_i] <= pi + 32'd1;
    if (take_request && req_kind_i == hbl::CqConsumed) cis_q[req_cq_i] <= req_ci_i;
    if (take_request && req_kind_i == hbl::CqSetup) begin
      set_up_q[req_cq_i] <= 1'b1;
      enabled_q[req_cq_i] <= req_enabled_i && req_entries_i != '0;
      asids_q[req_cq_i] <= req_asid_i;
      addresses_q[req_cq_i] <= req_address_i;
      pi_addresses_q[req_cq_i] <= req_pi_address_i;
      sizes_q[req_cq_i] <= req_entries_i;
      pis_q[req_cq_i] <= first_index_i;
      cis_q[req_cq_i] <= first_index_i;
    end
    if (!rst_ni) begin
      set_up_q  <= '0;
      enabled_q <= '0;
    end
  end

  // ---- Write stage. The next request enters as the index leaves.

  logic cqe_due_q, index_due_q;
  logic [127:0] cqe_q;
  logic [63:0] cqe_address_q, pi_address_q;

  assign busy_o = 1'b0;
  assign req_ready_o = !rsp_valid_o && !cqe_due_q && (!index_due_q || write_ready_i);
  assign write_valid_o = index_due_q;
  assign write_address_o = cqe_due_q ? cqe_address_q : pi_address_q;
  assign write_bytes_o = cqe_due_q ? 5'(hbl::CqeBytes) : 5'd4;
  assign write_data_o = cqe_due_q ? cqe_q : {96'b0, rsp_pi_o};

  always_ff @(posedge clk_i) begin
    if (rsp_ready_i) rsp_valid_o <= 1'b0;
    if (write_ready_i) {cqe_due_q, index_due_q} <= {1'b0, cqe_due_q};
    if (append) begin
      rsp_valid_o <= 1'b1;
      rsp_taken_o <= !full;
      rsp_pi_o <= pi + {31'b0, store};
    end
    if (store) begin
      {cqe_due_q, index_due_q} <= 2'b11;
      cqe_q <= cqe;
      cqe_address_q <= addresses_q[req_cq_i] + {32'b0, pi & (size - 32'd1)} * 64'(hbl::CqeBytes);
      pi_address_q <= pi_addresses_q[req_cq_i];
      write_asid_o <= asids_q[req_cq_i];
    end
    if (!rst_ni) {rsp_valid_o, cqe_due_q, index_due_q} <= '0;
  end

  `HBL_ASSERT(index_follows_cqe, cqe_due_q |=> index_due_q)
  `HBL_ASSERT_HELD(rsp_held, rsp_valid_o, rsp_ready_i, {rsp_taken_o, rsp_pi_o})
  `HBL_ASSERT_HELD(write_held, write_valid_o, write_ready_i, {write_address_o, write_data_o})
endmodule
