`include "hbl.svh"

// The owner of a port's QP contexts: a cache for requesters, one for responders, and the checks on
// doorbells. docs/internals/qp-context.md is the contract of its ports.
module qp_context (
    input  logic clk_i,
    input  logic rst_ni,
    output logic busy_o,

    input logic        gaudi3_i,
    input logic [23:0] qp_count_i,
    input logic [ 5:0] set_mask_i,

    input  logic [  63:0] requester_table_i,
    input  logic          requester_req_valid_i,
    output logic          requester_req_ready_o,
    input  logic [  23:0] requester_req_qpn_i,
    output logic          requester_rsp_valid_o,
    input  logic          requester_rsp_ready_i,
    output logic [1023:0] requester_rsp_context_o,
    input  logic          requester_update_valid_i,
    output logic          requester_update_ready_o,
    input  logic [1023:0] requester_update_context_i,
    output logic          requester_mem_valid_o,
    input  logic          requester_mem_ready_i,
    output logic          requester_mem_write_o,
    output logic [  63:0] requester_mem_address_o,
    output logic [1023:0] requester_mem_data_o,
    input  logic          requester_fill_valid_i,
    output logic          requester_fill_ready_o,
    input  logic [1023:0] requester_fill_data_i,

    // These travel with requester_req and requester_rsp.
    input  logic        requester_req_doorbell_i,
    input  logic [21:0] requester_req_pi_i,
    input  logic [ 9:0] requester_req_asid_i,
    output logic        requester_rsp_refused_o,
    output logic [ 7:0] requester_rsp_syndrome_o,

    input  logic [  63:0] responder_table_i,
    input  logic          responder_req_valid_i,
    output logic          responder_req_ready_o,
    input  logic [  23:0] responder_req_qpn_i,
    output logic          responder_rsp_valid_o,
    input  logic          responder_rsp_ready_i,
    output logic [ 255:0] responder_rsp_context_o,
    input  logic          responder_update_valid_i,
    output logic          responder_update_ready_o,
    input  logic [ 255:0] responder_update_context_i,
    output logic          responder_mem_valid_o,
    input  logic          responder_mem_ready_i,
    output logic          responder_mem_write_o,
    output logic [  63:0] responder_mem_address_o,
    output logic [ 255:0] responder_mem_data_o,
    input  logic          responder_fill_valid_i,
    output logic          responder_fill_ready_o,
    input  logic [ 255:0] responder_fill_data_i
);
  logic requesters_busy, responders_busy;
  logic [hbl::RequesterBits-1:0] qp;
  logic doorbell_q;
  logic [21:0] pi_q;
  logic [9:0] asid_q;
  logic bad_index, refused;
  logic [7:0] refusal;

  assign busy_o = requesters_busy || responders_busy;

  always_ff @(posedge clk_i) begin
    if (requester_req_valid_i && requester_req_ready_o) begin
      doorbell_q <= requester_req_doorbell_i;
      pi_q <= requester_req_pi_i;
      asid_q <= requester_req_asid_i;
    end
  end

  // Gaudi2's indices wrap at the ring's size. Gaudi3's run free, at most one ring ahead.
  logic [21:0] ahead;
  assign ahead = pi_q - qp[`REQUESTER_CI];
  assign bad_index = gaudi3_i ? {1'b0, ahead} > {1'b0, qp[`REQUESTER_LAST_INDEX]} + 23'd1
                              : pi_q > qp[`REQUESTER_LAST_INDEX];

  // The lowest syndrome wins.
  always_comb begin
    refused = 1'b1;
    if (!qp[`REQUESTER_VALID])
      refusal = gaudi3_i ? hbl::Gaudi3SyndromeDoorbellInvalidQp : hbl::Gaudi2SyndromeDoorbellInvalidQp;
    else if (gaudi3_i && qp[`REQUESTER_ASID] != asid_q) refusal = hbl::Gaudi3SyndromeDoorbellAsid;
    else if (qp[`REQUESTER_TRUST] != '0)
      refusal = gaudi3_i ? hbl::Gaudi3SyndromeDoorbellTrust : hbl::Gaudi2SyndromeDoorbellTrust;
    else if (bad_index)
      refusal = gaudi3_i ? hbl::Gaudi3SyndromeDoorbellIndex : hbl::Gaudi2SyndromeDoorbellIndex;
    else if (qp[`REQUESTER_WQ_TYPE] == hbl::WqTypeRead)
      refusal = gaudi3_i ? hbl::Gaudi3SyndromeDoorbellReadWq : hbl::Gaudi2SyndromeDoorbellReadWq;
    else {refused, refusal} = '0;
  end

  assign requester_rsp_refused_o  = doorbell_q && refused;
  assign requester_rsp_syndrome_o = doorbell_q ? refusal : '0;

  always_comb begin
    requester_rsp_context_o = qp;
    if (doorbell_q && !refused) requester_rsp_context_o[`REQUESTER_LOCAL_PI] = pi_q;
  end

  context_cache #(
      .Width(hbl::RequesterBits)
  ) u_requesters (
      .clk_i,
      .rst_ni,
      .qp_count_i,
      .set_mask_i,
      .busy_o          (requesters_busy),
      .table_i         (requester_table_i),
      .req_valid_i     (requester_req_valid_i),
      .req_ready_o     (requester_req_ready_o),
      .req_qpn_i       (requester_req_qpn_i),
      .rsp_valid_o     (requester_rsp_valid_o),
      .rsp_ready_i     (requester_rsp_ready_i),
      .rsp_context_o   (qp),
      .update_valid_i  (requester_update_valid_i),
      .update_ready_o  (requester_update_ready_o),
      .update_context_i(requester_update_context_i),
      .mem_valid_o     (requester_mem_valid_o),
      .mem_ready_i     (requester_mem_ready_i),
      .mem_write_o     (requester_mem_write_o),
      .mem_address_o   (requester_mem_address_o),
      .mem_data_o      (requester_mem_data_o),
      .fill_valid_i    (requester_fill_valid_i),
      .fill_ready_o    (requester_fill_ready_o),
      .fill_data_i     (requester_fill_data_i)
  );

  context_cache #(
      .Width(hbl::ResponderBits)
  ) u_responders (
      .clk_i,
      .rst_ni,
      .qp_count_i,
      .set_mask_i,
      .busy_o          (responders_busy),
      .table_i         (responder_table_i),
      .req_valid_i     (responder_req_valid_i),
      .req_ready_o     (responder_req_ready_o),
      .req_qpn_i       (responder_req_qpn_i),
      .rsp_valid_o     (responder_rsp_valid_o),
      .rsp_ready_i     (responder_rsp_ready_i),
      .rsp_context_o   (responder_rsp_context_o),
      .update_valid_i  (responder_update_valid_i),
      .update_ready_o  (responder_update_ready_o),
      .update_context_i(responder_update_context_i),
      .mem_valid_o     (responder_mem_valid_o),
      .mem_ready_i     (responder_mem_ready_i),
      .mem_write_o     (responder_mem_write_o),
      .mem_address_o   (responder_mem_address_o),
      .mem_data_o      (responder_mem_data_o),
      .fill_valid_i    (responder_fill_valid_i),
      .fill_ready_o    (responder_fill_ready_o),
      .fill_data_i     (responder_fill_data_i)
  );
endmodule
