`include "nic.svh"

// Fetches each turn's send entries, and offers them to the requester one at a time, with a look at
// the next. What is left of a turn that ends early is dropped: there is no cache of entries.
module transmitter (
    input  logic clk_i,
    input  logic rst_ni,
    output logic busy_o,

    input logic [63:0] send_base_i,
    input logic [31:0] send_stride_i,
    input logic [ 4:0] prefetch_i,
    input logic        check_index_i,

    input  logic          run_valid_i,
    output logic          run_ready_o,
    input  nic::run_t     run_i,
    // verilator lint_off UNUSEDSIGNAL
    input  logic [1023:0] qp_i,
    // verilator lint_on UNUSEDSIGNAL

    output logic         job_valid_o,
    input  logic         job_ready_i,
    output nic::job_t    job_o,
    output logic         job_wide_o,
    input  logic         entry_valid_i,
    output logic         entry_ready_o,
    input  logic [511:0] entry_data_i,

    output logic         work_valid_o,
    output nic::work_t   work_o,
    output logic         write_follows_o,
    input  logic         work_finished_i,
    input  logic         turn_ended_i
);
  logic [23:0] qpn;
  logic [21:0] index;
  logic [9:0] asid;
  logic [63:0] address, local_address, remote_address;
  logic [31:0] bytes, signal_word, signal_tag;
  logic [7:0] syndrome;
  logic [1:0] verb;
  logic [2:0] refusal;
  // verilator lint_off UNUSEDSIGNAL
  logic [511:0] entry;
  logic [14:0] read_bytes;
  // verilator lint_on UNUSEDSIGNAL
  logic decoded, takes, last, ack_request, is_inline, strided, reduces, signals;
  logic holding_q, skipping_q, skips;

  // verilator lint_off PINCONNECTEMPTY
  wqe_fetch u_fetch (
      .clk_i,
      .rst_ni,
      .busy_o               (),
      .gaudi3_i             (1'b0),
      .driver_checks_o      (),
      .send_base_i,
      .send_stride_i,
      .prefetch_i           (9'(prefetch_i)),
      .req_valid_i          (run_valid_i),
      .req_ready_o          (run_ready_o),
      .req_qpn_i            (run_i.qpn),
      .req_asid_i           (run_i.asid),
      .req_index_i          (run_i.index),
      .req_last_index_i     (qp_i[`REQUESTER_LAST_INDEX]),
      .req_available_i      (run_i.count),
      .req_wq_type_i        (qp_i[`REQUESTER_WQ_TYPE]),
      .req_log_peer_ring_i  (qp_i[`REQUESTER_LOG_PEER_RING]),
      .req_wide_i           (qp_i[`REQUESTER_WIDE_ENTRIES]),
      .req_check_index_i    (check_index_i),
      .req_plain_i          (1'b0),
      .read_valid_o         (job_valid_o),
      .read_ready_i         (job_ready_i),
      .read_asid_o          (asid),
      .read_address_o       (address),
      .read_bytes_o         (read_bytes),
      .entry_valid_i,
      .entry_ready_o,
      .entry_data_i,
      .work_valid_o         (decoded),
      .work_ready_i         (takes),
      .work_last_o          (last),
      .work_index_o         (index),
      .work_entry_o         (entry),
      .work_syndrome_o      (syndrome),
      .work_verb_o          (verb),
      .work_ack_request_o   (ack_request),
      .work_bytes_o         (bytes),
      .work_local_address_o (local_address),
      .work_remote_address_o(remote_address),
      .work_inline_o        (is_inline),
      .work_inline_offset_o (),
      .work_local_strided_o (strided),
      .work_local_shape_o   (),
      .work_remote_strided_o(),
      .work_remote_shape_o  (),
      .work_reduce_o        (reduces),
      .work_reduction_o     (),
      .work_fetch_add_o     (),
      .work_convert_o       (),
      .work_down_convert_o  (),
      .work_peer_entry_o    (),
      .work_signal_o        (signals),
      .work_signal_word_o   (signal_word),
      .work_signal_tag_o    (signal_tag)
  );

  queue #(.Width(24), .Depth(16)) u_turns (
      .clk_i, .rst_ni,
      .valid_i(run_valid_i && run_ready_o), .ready_o(), .data_i(run_i.qpn),
      .valid_o(), .ready_i(takes && last), .data_o(qpn)
  );
  // verilator lint_on PINCONNECTEMPTY

  always_comb begin
    if (verb == hbl::VerbNop) refusal = '0;
    else if (verb != hbl::VerbWrite) refusal = hbl::RefusalRendezvous;
    else if (strided) refusal = hbl::RefusalStride;
    else refusal = reduces ? hbl::RefusalReduction : '0;
  end

  assign job_o = {asid, address, read_bytes[13:0]};
  assign work_valid_o = holding_q && (work_o.last || decoded);
  assign write_follows_o = verb == hbl::VerbWrite;
  assign skips = skipping_q || (turn_ended_i && !work_o.last);
  assign takes = decoded && (!holding_q || work_finished_i || turn_ended_i);
  assign busy_o = takes;

  always_ff @(posedge clk_i) begin
    if (run_valid_i && run_ready_o) job_wide_o <= qp_i[`REQUESTER_WIDE_ENTRIES];
    if (work_finished_i || turn_ended_i) holding_q <= 1'b0;
    skipping_q <= skips && !(takes && last);
    if (takes && !skips) begin
      holding_q <= 1'b1;
      work_o <= {
        qpn, index, last, syndrome, refusal, verb == hbl::VerbNop, ack_request, bytes, local_address,
        remote_address, is_inline, entry[511:128], signals, signal_word, signal_tag
      };
    end
    if (!rst_ni) {holding_q, skipping_q} <= '0;
  end
endmodule
