`include "nic.svh"

// The requester's side of the transport, which is go-back-N. Everything that changes a requester's
// context is a visit here: the context is read, changed and written back, one visit at a time. A
// visitor holds its request until its bit of done_o. No visit waits for the wire or for a CQ.
module requester (
    input  logic clk_i,
    input  logic rst_ni,
    output logic busy_o,

    input logic [47:0] time_us_i,
    input logic [ 7:0] timeout_limit_i,
    input logic [ 7:0] nak_limit_i,
    input logic        check_index_i,
    input logic [ 7:0] tunnels_set_i,

    // The visitors, by nic::Visit*, and what each brings.
    input  logic [   6:0] visit_i,
    input  logic [ 167:0] visit_qpns_i,
    output logic [   6:0] done_o,
    output logic [  23:0] qpn_o,
    input  logic [2047:0] args_i,
    // verilator lint_off UNUSEDSIGNAL
    input  nic::ack_t     ack_i,
    input  nic::work_t    work_i,
    input  logic [ 127:0] entry_i,
    // verilator lint_on UNUSEDSIGNAL
    input  logic          write_follows_i,
    input  logic          uncontended_i,
    input  logic [  21:0] entry_index_i,
    input  logic          entry_last_i,

    output logic          req_valid_o,
    input  logic          req_ready_i,
    output logic [  23:0] req_qpn_o,
    output logic          req_doorbell_o,
    input  logic          rsp_valid_i,
    input  logic [1023:0] rsp_context_i,
    input  logic [   7:0] rsp_syndrome_i,
    output logic          update_valid_o,
    output logic [1023:0] qp_o,

    output logic         fetch_valid_o,
    input  logic         fetch_ready_i,
    output nic::run_t    run_o,          // of send entries to fetch, or receive entries to retire
    output logic         retire_o,
    output logic         wake_o,
    output logic         turn_ended_o,
    output logic         work_finished_o,
    output logic         packet_valid_o,
    output nic::packet_t packet_o,
    output nic::job_t    payload_o,
    output logic         abort_o,
    output logic         timer_runs_o,
    output logic         timer_enlists_o,
    output logic         retired_o,
    output nic::signal_t signal_o,
    output logic         event_valid_o,
    input  logic         event_ready_i,
    output nic::event_t  event_o,
    output logic [  2:0] refusal_o,
    output logic         timed_out_o,
    output logic         stale_ack_o
);
  // ---- Whose visit is next, in a round. The one that is ending still shows its old request.

  logic [2:0] kind, kind_q;
  logic [6:0] waiting;
  logic working_q, proceeds, leaves;
  logic [1023:0] qp_q;
  logic [7:0] doorbell_syndrome_q;
  logic [21:0] turn_packets, turn_packets_q;

  assign waiting = visit_i & ~(7'(working_q) << kind_q);
  assign req_valid_o = waiting != '0;
  assign req_qpn_o = visit_qpns_i[24*kind+:24];
  assign req_doorbell_o = kind == nic::VisitDoorbell;

  always_comb begin
    kind = '0;
    for (int i = 6; i >= 0; i--) if (waiting[i]) kind = 3'(i);
    for (int i = 6; i >= 0; i--) if (waiting[i] && 3'(i) > kind_q) kind = 3'(i);
  end

  always_ff @(posedge clk_i) begin
    if (req_valid_o && req_ready_i) {kind_q, qpn_o} <= {kind, req_qpn_o};
    if (proceeds) {working_q, qp_q, turn_packets_q} <= {!leaves, qp_o, turn_packets};
    if (rsp_valid_i) {working_q, qp_q, doorbell_syndrome_q} <= {1'b1, rsp_context_i, rsp_syndrome_i};
    if (!rst_ni) {working_q, kind_q, turn_packets_q} <= '0;
  end

  // ---- Questions about a context.

  function automatic logic [22:0] distance(input logic [21:0] last, input logic [21:0] from, input logic [21:0] to);
    distance = 23'(to) - 23'(from) + (to >= from ? '0 : 23'(last) + 23'd1);
  endfunction

  function automatic logic [21:0] following(input logic [21:0] last, input logic [21:0] index);
    following = index >= last ? '0 : index + 22'd1;
  endfunction

  function automatic logic [23:0] packets_of(input logic [1:0] mtu, input logic [31:0] bytes);
    packets_of = bytes == '0 ? 24'd1 : 24'((bytes - 32'd1) >> 10 >> mtu) + 24'd1;
  endfunction

  // More than half the PSN ring in flight could not be told from the past.
  `define IN_FLIGHT 24'(qp_o[`REQUESTER_NEXT_PSN] - qp_o[`REQUESTER_OLDEST_UNACKED_PSN])
  `define HEALTHY (qp_o[`REQUESTER_VALID] && !qp_o[`REQUESTER_ERROR])
  `define CAN_SEND (`HEALTHY && qp_o[`REQUESTER_EXECUTION_INDEX] != qp_o[`REQUESTER_LOCAL_PI] && \
      `IN_FLIGHT < 24'h7F_FFFF && (qp_o[`REQUESTER_CC_MODE] == '0 || `IN_FLIGHT < qp_o[`REQUESTER_WINDOW]))
  // CI never passes the execution index, even when an acknowledgement overtakes a rollback.
  `define MAY_RETIRE (`HEALTHY && qp_o[`REQUESTER_CI] != qp_o[`REQUESTER_EXECUTION_INDEX] && \
      24'(qp_o[`REQUESTER_OLDEST_UNACKED_PSN] - qp_o[`REQUESTER_COMPLETING_BASE_PSN]) >= \
      qp_o[`REQUESTER_COMPLETING_PSNS])

  // ---- The entry at the execution index, and the packet of it that is due.

  logic [1:0] mtu;
  logic [21:0] last_index, burst;
  logic [23:0] span, packet_number;
  logic [31:0] offset, mtu_bytes;
  logic [63:0] source;
  logic [13:0] packet_bytes;
  logic last_packet, asks_for_ack;

  assign mtu = qp_q[`REQUESTER_MTU];
  assign last_index = qp_q[`REQUESTER_LAST_INDEX];
  assign burst = qp_q[`REQUESTER_BURST];
  assign mtu_bytes = 32'd1024 << mtu;
  assign span = work_i.nop ? '0 : packets_of(mtu, work_i.bytes);
  assign packet_number = qp_q[`REQUESTER_NEXT_PSN] - qp_q[`REQUESTER_SENDING_BASE_PSN];
  assign offset = 32'(packet_number) << 10 << mtu;
  assign last_packet = packet_number + 24'd1 == span;
  assign packet_bytes = 14'(last_packet ? work_i.bytes - offset : mtu_bytes);
  assign source = work_i.is_inline ? '0 : work_i.local_address + 64'(offset);
  assign payload_o = {qp_q[`REQUESTER_ASID], source, packet_bytes};

  always_comb begin
    packet_o.route = {
      qp_q[`REQUESTER_DESTINATION_MAC], qp_q[`REQUESTER_DESTINATION_IP], qp_q[`REQUESTER_DESTINATION_QPN],
      qp_q[`REQUESTER_PRIORITY], qp_q[`REQUESTER_ENCAP_ENABLE], qp_q[`REQUESTER_ENCAP_ID], qpn_o[13:0]
    };
    packet_o.write.psn = qp_q[`REQUESTER_NEXT_PSN];
    packet_o.write.ack_request = asks_for_ack;
    packet_o.write.address = work_i.remote_address + 64'(offset);
    packet_o.write.key = qp_q[`REQUESTER_REMOTE_KEY];
    packet_o.write.signal = last_packet ? work_i.signal : '0;
    packet_o.write.length = last_packet && work_i.signal.valid ? work_i.bytes : 32'(packet_bytes);
    packet_o.write.bytes = packet_bytes;
    packet_o.write.lane = source[5:0];
    packet_o.is_inline = work_i.is_inline;
    packet_o.data = work_i.data;
  end

  // ---- The receive entry at CI.

  logic [7:0] entry_syndrome;
  logic [23:0] entry_span;

  rwqe_decode u_decode (
      .entry_i,
      .index_i   (entry_index_i),
      .check_index_i,
      .qpn_i     (qpn_o),
      .cq_i      (qp_q[`REQUESTER_CQ]),
      .packets_i (packets_of(mtu, entry_i[`RWQE_SIZE])),
      .syndrome_o(entry_syndrome),
      .span_o    (entry_span),
      .signal_o
  );

  // ---- The visit.

  logic nak, progress, rolls_back, pokes, fetches, ends_turn, finishes_work, sends, retires;
  logic wakes, reads_entries, enlists, reports, timed_out, stale;
  logic [23:0] first_unacked;
  logic [7:0] syndrome;
  logic [2:0] refusal;
  logic [22:0] unretired, to_ring_end;

  assign nak = ack_i.syndrome == hbl::SequenceNak;
  assign first_unacked = ack_i.psn + 24'(!nak);

  always_comb begin
    qp_o = qp_q;
    turn_packets = turn_packets_q;
    {progress, rolls_back, pokes, fetches, ends_turn, finishes_work, sends, retires} = '0;
    {wakes, reads_entries, enlists, reports, timed_out, stale, asks_for_ack, syndrome, refusal} = '0;
    leaves = 1'b1;

    if (working_q) begin
      case (kind_q)
        // The bits that say which queues hold the QP are not the driver's to change.
        nic::VisitWrite: begin
          qp_o = qp_q & ~args_i[2047:1024] | args_i[1023:0] & args_i[2047:1024];
          qp_o[`REQUESTER_IN_WORK] = qp_q[`REQUESTER_IN_WORK];
          qp_o[`REQUESTER_RETIRING] = qp_q[`REQUESTER_RETIRING];
          qp_o[`REQUESTER_LISTED] = qp_q[`REQUESTER_LISTED];
          pokes = 1'b1;
        end

        nic::VisitDoorbell: syndrome = doorbell_syndrome_q;

        nic::VisitAck: begin
          if (!qp_q[`REQUESTER_VALID]) syndrome = hbl::Gaudi2SyndromeAckInvalidQp;
          else if (qp_q[`REQUESTER_ERROR]) stale = 1'b1;
          else if (!nak && ack_i.syndrome > hbl::AckNoCredits) stale = 1'b1;
          else if (nic::precedes(first_unacked, qp_q[`REQUESTER_OLDEST_UNACKED_PSN])) stale = 1'b1;
          else if (nic::precedes(qp_q[`REQUESTER_FIRST_UNSENT_PSN], first_unacked)) stale = 1'b1;
          else begin
            progress = first_unacked != qp_q[`REQUESTER_OLDEST_UNACKED_PSN];
            if (progress) begin
              qp_o[`REQUESTER_OLDEST_UNACKED_PSN] = first_unacked;
              if (nic::precedes(qp_q[`REQUESTER_NEXT_PSN], first_unacked)) qp_o[`REQUESTER_NEXT_PSN] = first_unacked;
              {qp_o[`REQUESTER_NAK_RETRIES], qp_o[`REQUESTER_TIMEOUT_RETRIES], qp_o[`REQUESTER_ARMED]} = '0;
            end
            rolls_back = nak && `IN_FLIGHT != '0;
            if (rolls_back && qp_o[`REQUESTER_NAK_RETRIES] >= nak_limit_i) syndrome = hbl::Gaudi2SyndromeNakRetries;
            else qp_o[`REQUESTER_NAK_RETRIES] = qp_o[`REQUESTER_NAK_RETRIES] + 8'(rolls_back);
            {pokes, stale} = {progress, !progress && !rolls_back};
          end
        end

        nic::VisitTimer: begin
          qp_o[`REQUESTER_LISTED] = 1'b0;
          timed_out = `HEALTHY && qp_q[`REQUESTER_ARMED] && time_us_i >= qp_q[`REQUESTER_DEADLINE];
          rolls_back = timed_out;
          if (timed_out && qp_q[`REQUESTER_TIMEOUT_RETRIES] >= timeout_limit_i) syndrome = hbl::Gaudi2SyndromeTimeoutRetries;
          else qp_o[`REQUESTER_TIMEOUT_RETRIES] = qp_q[`REQUESTER_TIMEOUT_RETRIES] + 8'(timed_out);
        end

        nic::VisitBegin: begin
          if (!qp_q[`REQUESTER_VALID]) syndrome = hbl::Gaudi2SyndromeScheduledInvalidQp;
          fetches   = `CAN_SEND;
          ends_turn = !fetches;
        end

        // A rollback or an error since the fetch ends a turn too: its entries are no longer next.
        nic::VisitStep: begin
          if (!`CAN_SEND || work_i.index != qp_q[`REQUESTER_EXECUTION_INDEX]) ends_turn = 1'b1;
          else if (work_i.syndrome != '0) syndrome = work_i.syndrome;
          else if (qp_q[`REQUESTER_ENCAP_ENABLE] && !tunnels_set_i[qp_q[`REQUESTER_ENCAP_ID]]) syndrome = hbl::Gaudi2SyndromeTunnelEmpty;
          else if (work_i.refusal != '0) refusal = work_i.refusal;
          else if (packet_number >= span) {finishes_work, pokes} = 2'b11;
          else {sends, finishes_work} = {1'b1, last_packet};

          if (sends) begin
            qp_o[`REQUESTER_NEXT_PSN] = qp_q[`REQUESTER_NEXT_PSN] + 24'd1;
            if (qp_q[`REQUESTER_NEXT_PSN] == qp_q[`REQUESTER_FIRST_UNSENT_PSN]) begin
              qp_o[`REQUESTER_FIRST_UNSENT_PSN] = qp_o[`REQUESTER_NEXT_PSN];
            end
            // A QP that has the port to itself goes straight on to its next burst.
            if (turn_packets_q + 22'd1 < burst) turn_packets = turn_packets_q + 22'd1;
            else {turn_packets, ends_turn} = {22'b0, !uncontended_i};
          end
          if (finishes_work) begin
            qp_o[`REQUESTER_SENDING_BASE_PSN] = qp_q[`REQUESTER_SENDING_BASE_PSN] + span;
            qp_o[`REQUESTER_EXECUTION_INDEX]  = following(last_index, work_i.index);
          end
          if (syndrome != '0 || refusal != '0 || (finishes_work && work_i.last) || !`CAN_SEND) ends_turn = 1'b1;
          if (ends_turn) turn_packets = '0;

          // What follows a packet may send none, as a NOP does, so look before leaving it unasked.
          asks_for_ack = ends_turn || (last_packet && (work_i.ack_request || !write_follows_i)) ||
              9'(qp_q[`REQUESTER_PSNS_SINCE_ACK_REQUEST]) + 9'd1 >= 9'(qp_q[`REQUESTER_ACK_REQUEST_FREQUENCY]);
          if (sends) begin
            qp_o[`REQUESTER_PSNS_SINCE_ACK_REQUEST] = asks_for_ack ? '0 : qp_q[`REQUESTER_PSNS_SINCE_ACK_REQUEST] + 8'd1;
          end
        end

        // It stays for as long as entries come, one a cycle.
        default: begin
          if (visit_i[nic::VisitRetire]) begin
            if (`MAY_RETIRE && entry_index_i == qp_q[`REQUESTER_CI]) begin
              syndrome = entry_syndrome;
              qp_o[`REQUESTER_COMPLETING_PSNS] = entry_span;
              retires = syndrome == '0 && `MAY_RETIRE;
            end
            if (retires) begin
              qp_o[`REQUESTER_COMPLETING_BASE_PSN] = qp_q[`REQUESTER_COMPLETING_BASE_PSN] + entry_span;
              qp_o[`REQUESTER_COMPLETING_PSNS] = '0;
              qp_o[`REQUESTER_CI] = following(last_index, entry_index_i);
            end
            if (entry_last_i) qp_o[`REQUESTER_RETIRING] = 1'b0;
            {leaves, pokes} = {2{entry_last_i}};
          end
        end
      endcase

      // ---- What follows from any visit.

      if (rolls_back) begin
        qp_o[`REQUESTER_NEXT_PSN] = qp_o[`REQUESTER_OLDEST_UNACKED_PSN];
        qp_o[`REQUESTER_SENDING_BASE_PSN] = qp_q[`REQUESTER_COMPLETING_BASE_PSN];
        qp_o[`REQUESTER_EXECUTION_INDEX] = qp_q[`REQUESTER_CI];
      end
      reports = syndrome != '0 && !qp_q[`REQUESTER_ERROR];
      if (reports || refusal != '0) qp_o[`REQUESTER_ERROR] = qp_q[`REQUESTER_VALID];

      if (`IN_FLIGHT == '0 || !`HEALTHY) begin
        qp_o[`REQUESTER_ARMED] = 1'b0;
      end else if (!qp_o[`REQUESTER_ARMED] && qp_o[`REQUESTER_TIMER_GRANULARITY] - 7'd1 < 7'd31) begin
        qp_o[`REQUESTER_ARMED] = 1'b1;
        qp_o[`REQUESTER_DEADLINE] = time_us_i + (48'd4 << qp_o[`REQUESTER_TIMER_GRANULARITY]) + 48'd1;
      end
      enlists = qp_o[`REQUESTER_ARMED] && !qp_o[`REQUESTER_LISTED];
      wakes = (ends_turn || !qp_o[`REQUESTER_IN_WORK]) && `CAN_SEND;
      reads_entries = pokes && !qp_o[`REQUESTER_RETIRING] && `MAY_RETIRE;
      if (enlists) qp_o[`REQUESTER_LISTED] = 1'b1;
      if (ends_turn || wakes) qp_o[`REQUESTER_IN_WORK] = wakes;
      if (reads_entries) qp_o[`REQUESTER_RETIRING] = 1'b1;
    end
  end

  // A message that is under way is probably long, so reading ahead of it would be wasted.
  assign unretired = distance(qp_o[`REQUESTER_LAST_INDEX], qp_o[`REQUESTER_CI], qp_o[`REQUESTER_EXECUTION_INDEX]);
  assign to_ring_end = 23'(qp_o[`REQUESTER_LAST_INDEX]) - 23'(qp_o[`REQUESTER_CI]) + 23'd1;

  always_comb begin
    run_o.qpn  = qpn_o;
    run_o.asid = qp_o[`REQUESTER_ASID];
    if (kind_q == nic::VisitBegin) begin
      run_o.index = qp_q[`REQUESTER_EXECUTION_INDEX];
      run_o.count = packet_number != '0 ? 23'd1 :
          distance(last_index, qp_q[`REQUESTER_EXECUTION_INDEX], qp_q[`REQUESTER_LOCAL_PI]);
    end else begin
      run_o.index = qp_o[`REQUESTER_CI];
      run_o.count = unretired < to_ring_end ? unretired : to_ring_end;
    end
  end

  assign fetch_valid_o = fetches;
  assign event_valid_o = reports;
  assign event_o = {hbl::EventQpError, 32'(qpn_o), 32'(syndrome)};
  assign proceeds = working_q && (!fetches || fetch_ready_i) && (!reports || event_ready_i);
  assign update_valid_o = proceeds && leaves;
  assign done_o = 7'(proceeds) << kind_q & visit_i;
  assign busy_o = proceeds || (req_valid_o && req_ready_i) || rsp_valid_i;

  assign {retire_o, wake_o, turn_ended_o, work_finished_o, packet_valid_o} =
      {5{proceeds}} & {reads_entries, wakes, ends_turn, finishes_work, sends};
  assign {timer_runs_o, timer_enlists_o, retired_o, timed_out_o, stale_ack_o, refusal_o} =
      {8{proceeds}} & {qp_o[`REQUESTER_ARMED], enlists, retires, timed_out, stale, refusal};
  // The QP is being taken down, perhaps with the memory that its packets were to be read from.
  assign abort_o = done_o[nic::VisitWrite] && (!qp_o[`REQUESTER_VALID] ||
      (qp_o[`REQUESTER_CC_MODE] != '0 && qp_o[`REQUESTER_WINDOW] == '0));

  `undef IN_FLIGHT
  `undef HEALTHY
  `undef CAN_SEND
  `undef MAY_RETIRE

  `HBL_ASSERT(visitor_waits, working_q && kind_q != nic::VisitRetire |-> visit_i[kind_q])
endmodule
