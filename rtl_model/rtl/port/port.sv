`include "nic.svh"

// A whole port of a Gaudi2, but for its MAC, on standard buses. It does linear and inline writes,
// acknowledgements, go-back-N and completions. docs/reference/rtl-port.md is the contract of its
// ports, and docs/internals/rtl-port.md its theory of operation.
module port (
    input  logic clk_i,
    input  logic rst_ni,
    output logic busy_o,
    output logic irq_o,

    input  logic [47:0] time_us_i,
    output logic [47:0] alarm_us_o,

    output logic        retire_valid_o,
    output logic [23:0] retire_qpn_o,
    output logic [21:0] retire_index_o,

    input  logic [11:0] s_axil_awaddr,
    input  logic        s_axil_awvalid,
    output logic        s_axil_awready,
    input  logic [63:0] s_axil_wdata,
    input  logic [ 7:0] s_axil_wstrb,
    input  logic        s_axil_wvalid,
    output logic        s_axil_wready,
    output logic [ 1:0] s_axil_bresp,
    output logic        s_axil_bvalid,
    input  logic        s_axil_bready,
    input  logic [11:0] s_axil_araddr,
    input  logic        s_axil_arvalid,
    output logic        s_axil_arready,
    output logic [63:0] s_axil_rdata,
    output logic [ 1:0] s_axil_rresp,
    output logic        s_axil_rvalid,
    input  logic        s_axil_rready,

    output logic [  2:0] m_axi_awid,
    output logic [ 63:0] m_axi_awaddr,
    output logic [  7:0] m_axi_awlen,
    output logic [  2:0] m_axi_awsize,
    output logic [  1:0] m_axi_awburst,
    output logic         m_axi_awvalid,
    input  logic         m_axi_awready,
    output logic [511:0] m_axi_wdata,
    output logic [ 63:0] m_axi_wstrb,
    output logic         m_axi_wlast,
    output logic         m_axi_wvalid,
    input  logic         m_axi_wready,
    input  logic [  2:0] m_axi_bid,
    input  logic [  1:0] m_axi_bresp,
    input  logic         m_axi_bvalid,
    output logic         m_axi_bready,
    output logic [  2:0] m_axi_arid,
    output logic [ 63:0] m_axi_araddr,
    output logic [  7:0] m_axi_arlen,
    output logic [  2:0] m_axi_arsize,
    output logic [  1:0] m_axi_arburst,
    output logic         m_axi_arvalid,
    input  logic         m_axi_arready,
    input  logic [  2:0] m_axi_rid,
    input  logic [511:0] m_axi_rdata,
    input  logic [  1:0] m_axi_rresp,
    input  logic         m_axi_rlast,
    input  logic         m_axi_rvalid,
    output logic         m_axi_rready,

    output logic [511:0] m_axis_tdata,
    output logic [ 63:0] m_axis_tkeep,
    output logic         m_axis_tlast,
    output logic         m_axis_tuser,
    output logic         m_axis_tvalid,
    input  logic         m_axis_tready,

    input  logic [511:0] s_axis_tdata,
    // verilator lint_off UNUSEDSIGNAL
    input  logic [ 63:0] s_axis_tkeep,  // the IPv4 header has the length
    // verilator lint_on UNUSEDSIGNAL
    input  logic         s_axis_tlast,
    input  logic         s_axis_tvalid,
    output logic         s_axis_tready
);
  // Incrementing bursts of whole beats.
  assign {m_axi_awsize, m_axi_arsize, m_axi_awburst, m_axi_arburst, m_axi_bready} = {3'd6, 3'd6, 2'd1, 2'd1, 1'b1};

  // ---- The channels between the modules.

  logic [hbl::Commands-1:0] command;
  logic [63:0] word;
  logic [4:0] slot;
  logic [2047:0] args_i;
  logic command_waits, fifo_set_up_ready, cq_command_ready, invalidate_ready, responder_written;

  logic [6:0] visit, visited;
  logic [23:0] qpn, doorbell_qpn, entry_qpn;
  logic [21:0] doorbell_pi, entry_index;
  logic [hbl::QpBits-1:0] timer_qpn, turn_qpn;
  logic [1023:0] qp;
  logic fetch_valid, fetch_ready, reads_entries, wake, turn_ended, uncontended, work_valid, write_follows;
  logic work_finished, opens_packet, abort, has_room, timer_runs, timer_enlists, retired;
  nic::run_t run;
  nic::work_t work;
  nic::job_t payload, payload_job, send_job, receive_job, arrival_job;
  nic::packet_t new_packet, packet;
  logic packet_valid, packet_taken, packet_spoilt, reply_valid, request_valid, request_ready;
  logic arrival_valid, arrival_ready, responder_signals, signal_ready;
  logic [511:0] arrival;
  logic [7:0] tunnels_set;
  nic::ack_t ack;
  nic::reply_t reply;
  nic::request_t request;
  nic::signal_t requester_signal, responder_signal;

  logic [1:0] req_valid, req_ready, rsp_valid, update_valid, mem_valid, mem_ready, mem_write, fill_valid, fill_ready;
  logic [47:0] req_qpns;
  logic req_doorbell;
  logic [7:0] doorbell_syndrome;
  logic [255:0] responder;
  logic [127:0] mem_addresses;
  logic [1279:0] contexts, mem_data, fill_data;

  logic [3:0] job_valid, job_ready, post_valid, post_ready;
  logic [4:0] event_valid, event_ready;
  logic [2:0] item_valid, item_ready;
  // verilator lint_off UNUSEDSIGNAL
  logic [2:0] item_last;  // each reader's client needs only some of these
  logic [3*512-1:0] items;
  logic [3*11-1:0] held_beats;
  // verilator lint_on UNUSEDSIGNAL
  logic wide_entries, piece_valid, piece_ready, write_valid, write_ready, written, posts_idle;
  nic::piece_t piece;
  nic::burst_t write;
  logic [4*203-1:0] posts;
  logic [5*68-1:0] events;

  logic announces, bus_error, fault, tlb_hit, tlb_miss, timed_out, stale_ack;
  logic [74:0] fault_place;
  logic [2:0] send_refusal, receive_refusal;
  logic [hbl::Counters-1:0] count;
  logic [9:0] busy;

  // ---- Set-up.

  logic [47:0] mac_q;
  logic [31:0] ip_q, send_stride_q, receive_stride_q;
  logic [63:0] requester_table_q, responder_table_q, send_base_q, receive_base_q;
  logic [23:0] qp_count_q;
  logic [7:0] timeout_limit_q, nak_limit_q;
  logic [5:0] set_mask_q;
  logic [4:0] prefetch_q;
  logic ecn_capable_q, check_index_q;

  always_ff @(posedge clk_i) begin
    if (command[hbl::CommandPort]) begin
      {mac_q, ip_q, ecn_capable_q, check_index_q} <= {`ARG(0, 48), `ARG(1, 32), `ARG(2, 1), `ARG(3, 1)};
      {timeout_limit_q, nak_limit_q} <= {`ARG(4, 8), `ARG(5, 8)};
      {requester_table_q, responder_table_q, qp_count_q} <= {`ARG(6, 64), `ARG(7, 64), `ARG(8, 24)};
      {set_mask_q, prefetch_q} <= {`ARG(9, 6), `ARG(10, 5)};
    end
    if (command[hbl::CommandWorkQueues]) begin
      {send_base_q, send_stride_q} <= {`ARG(0, 64), `ARG(1, 32)};
      {receive_base_q, receive_stride_q} <= {`ARG(2, 64), `ARG(3, 32)};
    end
    if (!rst_ni) {qp_count_q, set_mask_q} <= '0;
  end

  assign command_waits = (command[hbl::CommandFifo] && !fifo_set_up_ready) ||
      ((command[hbl::CommandCq] || command[hbl::CommandCqIndex]) && !cq_command_ready) ||
      (command[hbl::CommandInvalidate] && !invalidate_ready) || (event_valid[4] && !event_ready[4]) ||
      (command[hbl::CommandRequester] && !visited[nic::VisitWrite]) ||
      (command[hbl::CommandResponder] && !responder_written);

  always_comb begin
    count[hbl::CounterTimeouts] = timed_out;
    count[hbl::CounterStaleAcks] = stale_ack;
    count[hbl::CounterRequesterAccesses] = rsp_valid[0];
    count[hbl::CounterResponderAccesses] = rsp_valid[1];
    count[hbl::CounterContextMisses] = (fill_valid & fill_ready) != '0;
    count[hbl::CounterTlbHits] = tlb_hit;
    count[hbl::CounterTlbMisses] = tlb_miss;
    count[hbl::CounterMmuFaults] = fault;
  end

  registers u_registers (
      .*, .busy_o(busy[0]),
      .command_o(command), .command_waits_i(command_waits), .word_o(word), .slot_o(slot), .args_o(args_i),
      .event_i(announces), .bus_error_i(bus_error), .fault_i(fault), .fault_place_i(fault_place),
      .refusal_i(send_refusal != '0 ? send_refusal : receive_refusal),
      .refused_qpn_i(send_refusal != '0 ? qpn : request.qpn), .count_i(count)
  );

  // ---- The contexts.

  // verilator lint_off PINCONNECTEMPTY
  qp_context u_contexts (
      .clk_i, .rst_ni, .busy_o(busy[1]), .qp_count_i(qp_count_q), .set_mask_i(set_mask_q), .gaudi3_i(1'b0),

      .requester_table_i(requester_table_q),
      .requester_req_valid_i(req_valid[0]), .requester_req_ready_o(req_ready[0]), .requester_req_qpn_i(req_qpns[23:0]),
      .requester_req_doorbell_i(req_doorbell), .requester_req_pi_i(doorbell_pi), .requester_req_asid_i(10'b0),
      .requester_rsp_valid_o(rsp_valid[0]), .requester_rsp_ready_i(1'b1),
      .requester_rsp_context_o(contexts[1023:0]), .requester_rsp_syndrome_o(doorbell_syndrome), .requester_rsp_refused_o(),
      .requester_update_valid_i(update_valid[0]), .requester_update_ready_o(), .requester_update_context_i(qp),
      .requester_mem_valid_o(mem_valid[0]), .requester_mem_ready_i(mem_ready[0]), .requester_mem_write_o(mem_write[0]),
      .requester_mem_address_o(mem_addresses[63:0]), .requester_mem_data_o(mem_data[1023:0]),
      .requester_fill_valid_i(fill_valid[0]), .requester_fill_ready_o(fill_ready[0]),
      .requester_fill_data_i(fill_data[1023:0]),

      .responder_table_i(responder_table_q),
      .responder_req_valid_i(req_valid[1]), .responder_req_ready_o(req_ready[1]), .responder_req_qpn_i(req_qpns[47:24]),
      .responder_rsp_valid_o(rsp_valid[1]), .responder_rsp_ready_i(1'b1), .responder_rsp_context_o(contexts[1279:1024]),
      .responder_update_valid_i(update_valid[1]), .responder_update_ready_o(), .responder_update_context_i(responder),
      .responder_mem_valid_o(mem_valid[1]), .responder_mem_ready_i(mem_ready[1]), .responder_mem_write_o(mem_write[1]),
      .responder_mem_address_o(mem_addresses[127:64]), .responder_mem_data_o(mem_data[1279:1024]),
      .responder_fill_valid_i(fill_valid[1]), .responder_fill_ready_o(fill_ready[1]),
      .responder_fill_data_i(fill_data[1279:1024])
  );
  // verilator lint_on PINCONNECTEMPTY

  // ---- Sending.

  assign visit[nic::VisitWrite] = command[hbl::CommandRequester];
  assign visit[nic::VisitRetire] = item_valid[2] && signal_ready;
  assign visit[nic::VisitStep] = work_valid && has_room;
  assign item_ready[2] = visited[nic::VisitRetire];

  requester u_requester (
      .clk_i, .rst_ni, .busy_o(busy[2]), .time_us_i, .args_i,
      .timeout_limit_i(timeout_limit_q), .nak_limit_i(nak_limit_q), .check_index_i(check_index_q),
      .tunnels_set_i(tunnels_set),
      .visit_i(visit), .done_o(visited), .qpn_o(qpn),
      .visit_qpns_i({work.qpn, 24'(turn_qpn), entry_qpn, doorbell_qpn, 24'(timer_qpn), ack.qpn, word[23:0]}),
      .ack_i(ack), .work_i(work), .write_follows_i(write_follows), .uncontended_i(uncontended),
      .entry_i(items[1024+:128]), .entry_index_i(entry_index), .entry_last_i(item_last[2]),
      .req_valid_o(req_valid[0]), .req_ready_i(req_ready[0]), .req_qpn_o(req_qpns[23:0]), .req_doorbell_o(req_doorbell),
      .rsp_valid_i(rsp_valid[0]), .rsp_context_i(contexts[1023:0]), .rsp_syndrome_i(doorbell_syndrome),
      .update_valid_o(update_valid[0]), .qp_o(qp),
      .fetch_valid_o(fetch_valid), .fetch_ready_i(fetch_ready), .run_o(run), .retire_o(reads_entries),
      .wake_o(wake), .turn_ended_o(turn_ended), .work_finished_o(work_finished),
      .packet_valid_o(opens_packet), .packet_o(new_packet), .payload_o(payload), .abort_o(abort),
      .timer_runs_o(timer_runs), .timer_enlists_o(timer_enlists), .retired_o(retired), .signal_o(requester_signal),
      .event_valid_o(event_valid[0]), .event_ready_i(event_ready[0]), .event_o(events[0+:68]),
      .refusal_o(send_refusal), .timed_out_o(timed_out), .stale_ack_o(stale_ack)
  );

  doorbell_fifo u_doorbells (
      .clk_i, .rst_ni,
      .set_up_i(command[hbl::CommandFifo]), .set_up_ready_o(fifo_set_up_ready),
      .store_i(command[hbl::CommandDoorbell]), .slot_i(slot), .word_i(word), .args_i(args_i[191:0]),
      .doorbell_valid_o(visit[nic::VisitDoorbell]), .doorbell_done_i(visited[nic::VisitDoorbell]),
      .doorbell_qpn_o(doorbell_qpn), .doorbell_pi_o(doorbell_pi),
      .post_valid_o(post_valid[3]), .post_ready_i(post_ready[3]), .post_o(posts[3*203+:203]),
      .event_valid_o(event_valid[2]), .event_ready_i(event_ready[2]), .event_o(events[2*68+:68])
  );

  scheduler u_scheduler (
      .clk_i, .rst_ni,
      .wake_i(wake), .wake_qpn_i(qpn[hbl::QpBits-1:0]), .wake_priority_i(2'(qp[`REQUESTER_SCHEDULER_QUEUE])),
      .turn_valid_o(visit[nic::VisitBegin]), .turn_begun_i(visited[nic::VisitBegin]), .turn_qpn_o(turn_qpn),
      .turn_ended_i(turn_ended), .uncontended_o(uncontended)
  );

  timer u_timer (
      .clk_i, .rst_ni, .time_us_i, .alarm_us_o,
      .runs_i(timer_runs), .deadline_us_i(qp[`REQUESTER_DEADLINE]), .enlist_i(timer_enlists), .qpn_i(qpn[hbl::QpBits-1:0]),
      .check_valid_o(visit[nic::VisitTimer]), .check_done_i(visited[nic::VisitTimer]), .check_qpn_o(timer_qpn)
  );

  transmitter u_transmitter (
      .clk_i, .rst_ni, .busy_o(busy[3]),
      .send_base_i(send_base_q), .send_stride_i(send_stride_q), .prefetch_i(prefetch_q), .check_index_i(check_index_q),
      .run_valid_i(fetch_valid), .run_ready_o(fetch_ready), .run_i(run), .qp_i(qp),
      .job_valid_o(job_valid[1]), .job_ready_i(job_ready[1]), .job_o(send_job), .job_wide_o(wide_entries),
      .entry_valid_i(item_valid[1]), .entry_ready_o(item_ready[1]), .entry_data_i(items[512+:512]),
      .work_valid_o(work_valid), .work_o(work), .write_follows_o(write_follows),
      .work_finished_i(work_finished), .turn_ended_i(turn_ended && visited[nic::VisitStep])
  );

  tx_buffer u_buffer (
      .clk_i, .rst_ni,
      .has_room_o(has_room), .open_i(opens_packet), .packet_i(new_packet), .payload_i(payload), .abort_i(abort), .qpn_i(qpn),
      .job_valid_o(job_valid[0]), .job_ready_i(job_ready[0]), .job_o(payload_job), .held_beats_i(held_beats[10:0]),
      .packet_valid_o(packet_valid), .packet_taken_i(packet_taken), .packet_o(packet), .packet_spoilt_o(packet_spoilt)
  );

  framer u_framer (
      .*, .busy_o(busy[4]),
      .mac_i(mac_q), .ip_i(ip_q), .ecn_capable_i(ecn_capable_q),
      .set_tunnel_i(command[hbl::CommandTunnel]), .tunnel_i(word[2:0]), .args_i(args_i[447:0]), .tunnels_set_o(tunnels_set),
      .reply_valid_i(reply_valid), .reply_i(reply),
      .packet_valid_i(packet_valid), .packet_taken_o(packet_taken), .packet_i(packet), .packet_spoilt_i(packet_spoilt),
      .payload_valid_i(item_valid[0]), .payload_ready_o(item_ready[0]), .payload_data_i(items[0+:512])
  );

  retire u_retire (
      .clk_i, .rst_ni,
      .receive_base_i(receive_base_q), .receive_stride_i(receive_stride_q), .prefetch_i(prefetch_q),
      .run_valid_i(reads_entries), .run_i(run),
      .job_valid_o(job_valid[2]), .job_ready_i(job_ready[2]), .job_o(receive_job),
      .entry_taken_i(item_ready[2]), .entry_last_i(item_last[2]), .entry_qpn_o(entry_qpn), .entry_index_o(entry_index)
  );

  // ---- Receiving.

  parser u_parser (
      .*, .busy_o(busy[5]),
      .ack_valid_o(visit[nic::VisitAck]), .ack_ready_i(visited[nic::VisitAck]), .ack_o(ack),
      .request_valid_o(request_valid), .request_ready_i(request_ready), .request_o(request),
      .payload_valid_o(arrival_valid), .payload_ready_i(arrival_ready), .payload_data_o(arrival)
  );

  receiver u_receiver (
      .clk_i, .rst_ni, .busy_o(busy[6]),
      .write_context_i(command[hbl::CommandResponder]), .write_context_done_o(responder_written),
      .write_qpn_i(word[23:0]), .write_data_i(args_i[0+:256]), .write_mask_i(args_i[1024+:256]),
      .request_valid_i(request_valid), .request_ready_o(request_ready), .request_i(request),
      .payload_valid_i(arrival_valid), .payload_ready_o(arrival_ready), .payload_data_i(arrival),
      .req_valid_o(req_valid[1]), .req_ready_i(req_ready[1]), .req_qpn_o(req_qpns[47:24]),
      .rsp_valid_i(rsp_valid[1]), .rsp_context_i(contexts[1279:1024]), .update_valid_o(update_valid[1]), .qp_o(responder),
      .job_valid_o(job_valid[3]), .job_ready_i(job_ready[3]), .job_o(arrival_job),
      .piece_valid_i(piece_valid), .piece_ready_o(piece_ready), .piece_i(piece),
      .write_valid_o(write_valid), .write_ready_i(write_ready), .write_o(write), .written_i(written),
      .signal_valid_o(responder_signals), .signal_ready_i(signal_ready && !retired), .signal_o(responder_signal),
      .reply_valid_o(reply_valid), .reply_o(reply),
      .event_valid_o(event_valid[1]), .event_ready_i(event_ready[1]), .event_o(events[68+:68]), .refusal_o(receive_refusal)
  );

  // ---- Completions, events and memory.

  completions u_completions (
      .clk_i, .rst_ni, .busy_o(busy[7]),
      .set_up_i(command[hbl::CommandCq]), .consumed_i(command[hbl::CommandCqIndex]), .command_ready_o(cq_command_ready),
      .slot_i(slot), .word_i(word[31:0]), .args_i(args_i[319:0]),
      .signal_valid_i(retired || responder_signals), .signal_ready_o(signal_ready),
      .signal_i(retired ? requester_signal : responder_signal),
      .post_valid_o(post_valid[1:0]), .post_ready_i(post_ready[1:0]), .posts_o(posts[0+:2*203]),
      .event_valid_o(event_valid[3]), .event_ready_i(event_ready[3]), .event_o(events[3*68+:68])
  );

  assign event_valid[4] = command[hbl::CommandLink];
  assign events[4*68+:68] = {hbl::EventLinkChange, time_us_i[31:0], 32'(word[0])};

  event_queue u_events (
      .clk_i, .rst_ni, .busy_o(busy[8]),
      .set_up_i(command[hbl::CommandEventQueue]), .args_i(args_i[319:0]),
      .event_valid_i(event_valid), .event_ready_o(event_ready), .events_i(events),
      .post_valid_o(post_valid[2]), .post_ready_i(post_ready[2]), .post_o(posts[2*203+:203]),
      .posts_idle_i(posts_idle), .interrupt_o(announces)
  );

  dma u_dma (
      .*, .busy_o(busy[9]),
      .set_up_i(command[hbl::CommandMmu]), .set_roots_i(command[hbl::CommandRoots]),
      .invalidate_i(command[hbl::CommandInvalidate]), .invalidate_ready_o(invalidate_ready),
      .asid_i(word[9:0]), .args_i(args_i[127:0]),
      .job_valid_i(job_valid), .job_ready_o(job_ready), .jobs_i({arrival_job, receive_job, send_job, payload_job}),
      .wide_entries_i(wide_entries), .item_valid_o(item_valid), .item_ready_i(item_ready), .item_last_o(item_last),
      .items_o(items), .held_beats_o(held_beats),
      .piece_valid_o(piece_valid), .piece_ready_i(piece_ready), .piece_o(piece),
      .write_valid_i(write_valid), .write_ready_o(write_ready), .write_i(write), .written_o(written),
      .post_valid_i(post_valid), .post_ready_o(post_ready), .posts_i(posts), .posts_idle_o(posts_idle),
      .mem_valid_i(mem_valid), .mem_ready_o(mem_ready), .mem_write_i(mem_write), .mem_addresses_i(mem_addresses),
      .mem_data_i(mem_data), .fill_valid_o(fill_valid), .fill_ready_i(fill_ready), .fill_data_o(fill_data),
      .fault_o(fault), .fault_place_o(fault_place), .hit_o(tlb_hit), .miss_o(tlb_miss), .error_o(bus_error)
  );

  // No chain of registers that starts with a move runs for more than six cycles without another.
  logic [5:0] recent_q;

  assign busy_o = recent_q != '0 || busy != '0;

  always_ff @(posedge clk_i) begin
    recent_q <= rst_ni ? {recent_q[4:0], busy != '0} : '0;
    {retire_valid_o, retire_qpn_o, retire_index_o} <= {rst_ni && retired, qpn, entry_index};
  end
endmodule
