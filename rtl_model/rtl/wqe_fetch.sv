`include "assertions.svh"
`include "hbl.svh"

// Reads runs of send entries, with up to eight reads in flight, and decodes one entry a cycle.
// docs/internals/wqe-fetch.md is the contract of its ports.
module wqe_fetch (
    input  logic clk_i,
    input  logic rst_ni,
    output logic busy_o,
    output logic driver_checks_o,

    input logic        gaudi3_i,
    input logic [63:0] send_base_i,
    input logic [31:0] send_stride_i,
    input logic [ 8:0] prefetch_i,

    input  logic        req_valid_i,
    output logic        req_ready_o,
    input  logic [23:0] req_qpn_i,
    input  logic [ 9:0] req_asid_i,
    input  logic [21:0] req_index_i,
    input  logic [21:0] req_last_index_i,
    input  logic [22:0] req_available_i,
    input  logic [ 1:0] req_wq_type_i,
    input  logic [ 4:0] req_log_peer_ring_i,
    input  logic        req_wide_i,
    input  logic        req_check_index_i,
    input  logic        req_plain_i,

    output logic        read_valid_o,
    input  logic        read_ready_i,
    output logic [ 9:0] read_asid_o,
    output logic [63:0] read_address_o,
    output logic [14:0] read_bytes_o,

    input  logic         entry_valid_i,
    output logic         entry_ready_o,
    input  logic [511:0] entry_data_i,

    output logic         work_valid_o,
    input  logic         work_ready_i,
    output logic         work_last_o,
    output logic [ 21:0] work_index_o,
    output logic [511:0] work_entry_o,
    output logic [  7:0] work_syndrome_o,
    output logic [  1:0] work_verb_o,
    output logic         work_ack_request_o,
    output logic [ 31:0] work_bytes_o,
    output logic [ 63:0] work_local_address_o,
    output logic [ 63:0] work_remote_address_o,
    output logic         work_inline_o,
    output logic [  5:0] work_inline_offset_o,
    output logic         work_local_strided_o,
    output logic [223:0] work_local_shape_o,
    output logic         work_remote_strided_o,
    output logic [223:0] work_remote_shape_o,
    output logic         work_reduce_o,
    output logic [  7:0] work_reduction_o,
    output logic         work_signal_o,
    output logic [ 31:0] work_signal_word_o,
    output logic [ 31:0] work_signal_tag_o,
    output logic         work_fetch_add_o,
    output logic         work_convert_o,
    output logic [  1:0] work_down_convert_o,
    output logic [ 21:0] work_peer_entry_o
);
  // Every stage is a register with a valid bit, so nothing moves without a handshake.
  assign busy_o = 1'b0;
  assign driver_checks_o = 1'b1;

  // ---- Address stage. A run stops at the end of the ring, so one read covers it.

  logic take_request, runs_full;
  logic [21:0] slot;
  logic [22:0] to_ring_end, wanted;
  logic [8:0] count;
  logic [2:0] entry_shift;

  assign req_ready_o = !runs_full && (!read_valid_o || read_ready_i);
  assign take_request = req_valid_i && req_ready_o;
  // Gaudi3's indices run free, and its rings' sizes are powers of two.
  assign slot = gaudi3_i ? req_index_i & req_last_index_i : req_index_i;
  assign to_ring_end = {1'b0, req_last_index_i - slot} + 23'd1;
  assign wanted = req_available_i < to_ring_end ? req_available_i : to_ring_end;
  assign count = wanted < {14'b0, prefetch_i} ? wanted[8:0] : prefetch_i;
  assign entry_shift = req_wide_i ? 3'($clog2(hbl::SwqeWideBytes)) : 3'($clog2(hbl::SwqeBytes));

  always_ff @(posedge clk_i) begin
    if (read_ready_i) read_valid_o <= 1'b0;
    if (take_request) begin
      read_valid_o <= 1'b1;
      read_asid_o <= req_asid_i;
      read_address_o <= send_base_i + {40'b0, req_qpn_i} * {32'b0, send_stride_i} +
          ({42'b0, slot} << entry_shift);
      read_bytes_o <= {6'b0, count} << entry_shift;
    end
    if (!rst_ni) read_valid_o <= 1'b0;
  end

  // ---- The runs whose entries are on their way.

  logic take_entry, run_ends, no_run;
  logic [21:0] run_index;
  logic [8:0] run_count, position_q;
  logic [9:0] run_queue, queue_q;  // what the checks need to know of the queue

  fifo #(
      .Width(22 + 9 + 10),
      .Depth(8)
  ) u_runs (
      .clk_i,
      .rst_ni,
      .push_i (take_request),
      .data_i ({req_index_i, count, req_wq_type_i, req_log_peer_ring_i, req_wide_i, req_check_index_i, req_plain_i}),
      .full_o (runs_full),
      .pop_i  (take_entry && run_ends),
      .head_o ({run_index, run_count, run_queue}),
      .empty_o(no_run)
  );

  // ---- Decode stage.

  assign entry_ready_o = !no_run && (!work_valid_o || work_ready_i);
  assign take_entry = entry_valid_i && entry_ready_o;
  assign run_ends = position_q + 9'd1 == run_count;

  always_ff @(posedge clk_i) begin
    if (work_ready_i) work_valid_o <= 1'b0;
    if (take_entry) begin
      work_valid_o <= 1'b1;
      work_last_o <= run_ends;
      work_index_o <= run_index + {13'b0, position_q};
      work_entry_o <= entry_data_i;
      queue_q <= run_queue;
      position_q <= run_ends ? '0 : position_q + 9'd1;
    end
    if (!rst_ni) begin
      work_valid_o <= 1'b0;
      position_q   <= '0;
    end
  end

  logic [1:0] wq_type;
  logic [4:0] log_peer_ring;
  logic wide, check_index, plain;
  assign {wq_type, log_peer_ring, wide, check_index, plain} = queue_q;

  swqe_decode u_decode (
      .gaudi3_i,
      .entry_i         (work_entry_o),
      .index_i         (work_index_o[7:0]),
      .wq_type_i       (wq_type),
      .log_peer_ring_i (log_peer_ring),
      .wide_i          (wide),
      .check_index_i   (check_index),
      .plain_i         (plain),
      .syndrome_o      (work_syndrome_o),
      .verb_o          (work_verb_o),
      .ack_request_o   (work_ack_request_o),
      .bytes_o         (work_bytes_o),
      .local_address_o (work_local_address_o),
      .remote_address_o(work_remote_address_o),
      .inline_o        (work_inline_o),
      .inline_offset_o (work_inline_offset_o),
      .local_strided_o (work_local_strided_o),
      .local_shape_o   (work_local_shape_o),
      .remote_strided_o(work_remote_strided_o),
      .remote_shape_o  (work_remote_shape_o),
      .reduce_o        (work_reduce_o),
      .reduction_o     (work_reduction_o),
      .signal_o        (work_signal_o),
      .signal_word_o   (work_signal_word_o),
      .signal_tag_o    (work_signal_tag_o),
      .fetch_add_o     (work_fetch_add_o),
      .convert_o       (work_convert_o),
      .down_convert_o  (work_down_convert_o),
      .peer_entry_o    (work_peer_entry_o)
  );

  `HBL_ASSERT(index_in_ring, req_valid_i |-> slot <= req_last_index_i)
  `HBL_ASSERT(run_not_empty, take_request |-> count != '0)
  `HBL_ASSERT(entry_was_asked_for, entry_valid_i |-> !no_run)
  `HBL_ASSERT_HELD(read_held, read_valid_o, read_ready_i, {read_address_o, read_bytes_o})
  `HBL_ASSERT_HELD(work_held, work_valid_o, work_ready_i, {work_index_o, work_syndrome_o})
endmodule
