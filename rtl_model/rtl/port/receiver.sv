`include "nic.svh"

// The responder's side of the transport. A request takes one of 16 slices, and passes three stages
// in order: its context admits it, its payload is written, and once memory has answered it is
// signalled and acknowledged.
module receiver (
    input  logic clk_i,
    input  logic rst_ni,
    output logic busy_o,

    input  logic         write_context_i,
    output logic         write_context_done_o,
    input  logic [ 23:0] write_qpn_i,
    input  logic [255:0] write_data_i,
    input  logic [255:0] write_mask_i,

    input  logic          request_valid_i,
    output logic          request_ready_o,
    input  nic::request_t request_i,
    input  logic          payload_valid_i,
    output logic          payload_ready_o,
    input  logic [511:0]  payload_data_i,

    output logic         req_valid_o,
    input  logic         req_ready_i,
    output logic [ 23:0] req_qpn_o,
    input  logic         rsp_valid_i,
    input  logic [255:0] rsp_context_i,
    output logic         update_valid_o,
    output logic [255:0] qp_o,

    output logic        job_valid_o,
    input  logic        job_ready_i,
    output nic::job_t   job_o,
    input  logic        piece_valid_i,
    output logic        piece_ready_o,
    input  nic::piece_t piece_i,
    output logic        write_valid_o,
    input  logic        write_ready_i,
    output nic::burst_t write_o,
    input  logic        written_i,

    output logic         signal_valid_o,
    input  logic         signal_ready_i,
    output nic::signal_t signal_o,
    output logic         reply_valid_o,
    output nic::reply_t  reply_o,
    output logic         event_valid_o,
    input  logic         event_ready_i,
    output nic::event_t  event_o,
    output logic [  2:0] refusal_o
);
  // ---- Admission.

  nic::write_t write;
  nic::reply_t reply;
  nic::signal_t signal;
  logic [255:0] qp_q;
  logic [4:0] open_q;
  logic working_q, by_driver_q, admitting, executes, replies;
  logic [7:0] syndrome;
  logic [4:0] ecn_count;
  logic [1:0] state;
  logic [23:0] expected;
  // verilator lint_off UNUSEDSIGNAL
  logic [255:0] entry;  // its last word is what the signal header carries
  // verilator lint_on UNUSEDSIGNAL
  logic [1:0] completion;

  assign req_valid_o = !working_q && (write_context_i || (request_valid_i && !open_q[4]));
  assign req_qpn_o = write_context_i ? write_qpn_i : request_i.qpn;
  assign write = request_i.write;
  assign state = qp_q[`RESPONDER_STATE];
  assign expected = qp_q[`RESPONDER_EXPECTED_PSN];
  assign admitting = working_q && !by_driver_q && request_i.refusal == '0 && qp_q[`RESPONDER_VALID] &&
      (state == hbl::StateOpen || state == hbl::StateResync);
  assign ecn_count = qp_q[`RESPONDER_ECN_COUNT] + 5'(request_i.ecn && qp_q[`RESPONDER_ECN_COUNT] != '1);

  always_comb begin
    qp_o = by_driver_q ? qp_q & ~write_mask_i | write_data_i & write_mask_i : qp_q;
    {executes, replies, syndrome} = '0;
    reply = {
      qp_q[`RESPONDER_DESTINATION_MAC], qp_q[`RESPONDER_DESTINATION_IP], qp_q[`RESPONDER_DESTINATION_QPN],
      qp_q[`RESPONDER_PRIORITY], qp_q[`RESPONDER_ENCAP_ENABLE], qp_q[`RESPONDER_ENCAP_ID], 14'(request_i.qpn),
      write.psn, hbl::AckNoCredits, ecn_count
    };
    if (admitting && write.key != qp_q[`RESPONDER_LOCAL_KEY]) begin
      {syndrome, qp_o[`RESPONDER_STATE]} = {hbl::Gaudi2SyndromeKeyMismatch, hbl::StateError};
    end else if (admitting) begin
      if (write.psn == expected) begin
        {executes, replies} = {1'b1, write.ack_request};
        {qp_o[`RESPONDER_EXPECTED_PSN], qp_o[`RESPONDER_STATE]} = {expected + 24'd1, hbl::StateOpen};
      end else if (nic::precedes(write.psn, expected)) begin
        replies   = 1'b1;
        reply.psn = expected - 24'd1;
      end else begin
        // Only the first packet after a loss gets a NAK.
        {replies, qp_o[`RESPONDER_STATE]} = {state != hbl::StateResync, hbl::StateResync};
        reply.psn = expected;
        reply.syndrome = hbl::SequenceNak;
      end
      qp_o[`RESPONDER_ECN_COUNT] = replies ? '0 : ecn_count;
    end
  end

  assign entry = {write.signal.word, 224'b0};
  assign completion = executes && write.signal.valid ? entry[`SWQE_COMPLETION_TYPE] : '0;
  assign signal = {
    completion[0], entry[`SWQE_SYNC_ADDRESS], entry[`SWQE_SYNC_COMMAND], 1'b0, entry[`SWQE_SYNC_DATA],
    completion[1], qp_q[`RESPONDER_CQ], request_i.qpn, 23'b0, write.signal.tag, write.length
  };
  assign job_valid_o = executes && write.bytes != '0;
  assign job_o = {qp_q[`RESPONDER_ASID], write.address, write.bytes};
  assign event_valid_o = syndrome != '0;
  assign event_o = {hbl::EventQpError, 32'(request_i.qpn), 32'(syndrome)};
  assign update_valid_o = working_q && (!job_valid_o || job_ready_i) && (!event_valid_o || event_ready_i);
  assign write_context_done_o = update_valid_o && by_driver_q;
  assign request_ready_o = update_valid_o && !by_driver_q;
  assign refusal_o = request_ready_o ? request_i.refusal : '0;

  // ---- The payload. That of a request which is not executed, or of a page that faults, is dropped.

  nic::piece_t piece;
  logic has_slice, executed, moving_q, active, aligned, has_piece, keeps, may_move, moves, last, moved;
  logic [5:0] lane, from, to, beat_q;
  logic [13:0] bytes;
  logic [7:0] bursts_q, answers_q;
  logic [63:0] strobes;
  logic [511:0] data;

  assign lane = 6'(write.address);

  // verilator lint_off PINCONNECTEMPTY
  queue #(.Width(1 + 6 + 6 + 14), .Depth(16)) u_slices (
      .clk_i, .rst_ni,
      .valid_i(request_ready_o), .ready_o(), .data_i({executes, write.lane, lane, write.bytes}),
      .valid_o(has_slice), .ready_i(moved), .data_o({executed, from, to, bytes})
  );
  // verilator lint_on PINCONNECTEMPTY

  queue #(.Width($bits(piece)), .Depth(64)) u_pieces (
      .clk_i, .rst_ni,
      .valid_i(piece_valid_i), .ready_o(piece_ready_o), .data_i(piece_i),
      .valid_o(has_piece), .ready_i(moves && executed && beat_q == piece.last_beat), .data_o(piece)
  );

  assign keeps = executed && has_piece && !piece.fault;
  assign may_move = !executed || (has_piece && (piece.fault || write_ready_i));

  realign u_realign (
      .clk_i,
      .rst_ni,
      .start_i      (has_slice && !moving_q),
      .from_i       (from),
      .to_i         (to),
      .bytes_i      (bytes),
      .active_o     (active),
      .in_valid_i   (payload_valid_i),
      .in_ready_o   (payload_ready_o),
      .in_data_i    (payload_data_i),
      .out_valid_o  (aligned),
      .out_ready_i  (may_move),
      .out_last_o   (last),
      .out_strobes_o(strobes),
      .out_data_o   (data)
  );

  assign write_valid_o = aligned && keeps;
  assign write_o = {piece.address, piece.last_beat, strobes, data};
  assign moves = aligned && may_move;
  assign moved = moving_q && (!active || (moves && last));

  // ---- The end. Each slice notes how many bursts there had been by its last.

  logic [7:0] bursts, awaited;
  logic is_written, must_reply, ends;

  assign bursts = bursts_q + 8'(moves && keeps && beat_q == piece.last_beat);

  // verilator lint_off PINCONNECTEMPTY
  queue #(.Width(8), .Depth(16)) u_written (
      .clk_i, .rst_ni,
      .valid_i(moved), .ready_o(), .data_i(bursts),
      .valid_o(is_written), .ready_i(ends), .data_o(awaited)
  );

  queue #(.Width(1 + $bits(reply) + $bits(signal)), .Depth(16)) u_endings (
      .clk_i, .rst_ni,
      .valid_i(request_ready_o), .ready_o(), .data_i({replies, reply, signal}),
      .valid_o(), .ready_i(ends), .data_o({must_reply, reply_o, signal_o})
  );
  // verilator lint_on PINCONNECTEMPTY

  assign signal_valid_o = is_written && answers_q - awaited < 8'd128;
  assign ends = signal_valid_o && signal_ready_i;
  assign reply_valid_o = ends && must_reply;
  assign busy_o = update_valid_o || rsp_valid_i || moves || moved || ends;

  always_ff @(posedge clk_i) begin
    if (req_valid_o && req_ready_i) by_driver_q <= write_context_i;
    if (update_valid_o) working_q <= 1'b0;
    if (rsp_valid_i) {working_q, qp_q} <= {1'b1, rsp_context_i};
    open_q <= open_q + 5'(request_ready_o) - 5'(ends);
    moving_q <= has_slice && !moved;
    if (moves && executed) beat_q <= beat_q == piece.last_beat ? '0 : beat_q + 6'd1;
    bursts_q  <= bursts;
    answers_q <= answers_q + 8'(written_i);
    if (!rst_ni) {working_q, open_q, moving_q, beat_q, bursts_q, answers_q} <= '0;
  end
endmodule
