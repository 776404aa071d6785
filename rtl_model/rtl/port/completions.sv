`include "nic.svh"

// Delivers signals: the sync object first, then the CQE. CQEs wait in one pool, in a linked list for
// each CQ, so a full ring holds up no other CQ until the pool is used up.
module completions (
    input  logic clk_i,
    input  logic rst_ni,
    output logic busy_o,

    input  logic         set_up_i,
    input  logic         consumed_i,
    output logic         command_ready_o,
    input  logic [  4:0] slot_i,
    input  logic [ 31:0] word_i,
    // verilator lint_off UNUSEDSIGNAL
    input  logic [319:0] args_i,
    // verilator lint_on UNUSEDSIGNAL

    input  logic         signal_valid_i,
    output logic         signal_ready_o,
    input  nic::signal_t signal_i,

    // The sync objects' channel, then the CQs'. The first must win.
    output logic [      1:0] post_valid_o,
    input  logic [      1:0] post_ready_i,
    output logic [2*203-1:0] posts_o,

    output logic        event_valid_o,
    input  logic        event_ready_i,
    output nic::event_t event_o
);
  // ---- Sync objects. Command 1 adds the small data field, and command 0 writes the tag.

  logic sync_ready, takes;
  logic [26:0] sync_address;
  logic [31:0] sync_word;

  queue #(.Width(27 + 32), .Depth(4)) u_syncs (
      .clk_i, .rst_ni,
      .valid_i(takes && signal_i.to_sync), .ready_o(sync_ready),
      .data_i ({signal_i.sync_address, signal_i.sync_adds ? {1'b1, 28'b0, signal_i.sync_data} : signal_i.cqe.tag}),
      .valid_o(post_valid_o[0]), .ready_i(post_ready_i[0]), .data_o({sync_address, sync_word})
  );

  assign posts_o[202:0] = {10'b0, hbl::RegisterBase + 64'(sync_address), 1'b0, 96'b0, sync_word};

  // ---- The pool. Cells that have never been used are handed out first.

  nic::cqe_t first;
  logic [110:0] cells_q[256];
  logic [7:0] links_q[256], heads_q[32], tails_q[32];
  logic [31:0] waiting_q, full_q, reported_q;
  logic [8:0] fresh_q;
  logic [7:0] recycled, cell_number, tail;
  logic [4:0] cq, offered_cq_q;
  logic has_recycled, appends, answered, taken, frees, empties;
  logic [31:0] pi;

  // verilator lint_off PINCONNECTEMPTY
  queue #(.Width(8), .Depth(256)) u_free (
      .clk_i, .rst_ni,
      .valid_i(frees), .ready_o(), .data_i(heads_q[offered_cq_q]),
      .valid_o(has_recycled), .ready_i(appends && fresh_q[8]), .data_o(recycled)
  );
  // verilator lint_on PINCONNECTEMPTY

  assign signal_ready_o = sync_ready && (!fresh_q[8] || has_recycled);
  assign takes = signal_valid_i && signal_ready_o;
  assign appends = takes && signal_i.to_cq;
  assign cell_number = fresh_q[8] ? recycled : fresh_q[7:0];
  assign tail = tails_q[signal_i.cq];
  assign frees = answered && taken;
  assign empties = frees && heads_q[offered_cq_q] == tails_q[offered_cq_q];

  // ---- The writer, which gets one request at a time.

  logic commanded, offers, ready;
  logic [4:0] command_cq, write_bytes;
  logic [9:0] write_asid;
  logic [63:0] write_address;
  logic [127:0] write_data;

  always_comb begin
    cq = '0;
    for (int i = 31; i >= 0; i--) if (waiting_q[i] && !full_q[i]) cq = 5'(i);
  end

  assign commanded = set_up_i || consumed_i;
  assign command_cq = set_up_i ? word_i[4:0] : slot_i;
  assign command_ready_o = ready;
  assign offers = !commanded && (waiting_q & ~full_q) != '0 && !event_valid_o;
  assign first = cells_q[heads_q[cq]];
  assign posts_o[405:203] = {write_asid, write_address, write_bytes == 5'(hbl::CqeBytes), write_data};
  assign busy_o = takes || answered || (post_valid_o & post_ready_i) != '0;

  // verilator lint_off PINCONNECTEMPTY
  cq_writer u_writer (
      .clk_i,
      .rst_ni,
      .busy_o          (),
      .req_valid_i     (commanded || offers),
      .req_ready_o     (ready),
      .req_kind_i      (set_up_i ? hbl::CqSetup : consumed_i ? hbl::CqConsumed : hbl::CqAppend),
      .req_cq_i        (commanded ? command_cq : cq),
      .req_qpn_i       (first.qpn),
      .req_requester_i (first.requester),
      .req_wqe_index_i (32'(first.index)),
      .req_tag_i       (first.tag),
      .req_data_i      (first.data),
      .req_ci_i        (word_i),
      .req_enabled_i   (`ARG(0, 1)),
      .req_asid_i      (`ARG(1, 10)),
      .req_address_i   (`ARG(2, 64)),
      .req_entries_i   (`ARG(3, 32)),
      .req_pi_address_i(`ARG(4, 64)),
      .rsp_valid_o     (answered),
      .rsp_ready_i     (1'b1),
      .rsp_taken_o     (taken),
      .rsp_pi_o        (pi),
      .write_valid_o   (post_valid_o[1]),
      .write_ready_i   (post_ready_i[1]),
      .write_asid_o    (write_asid),
      .write_address_o (write_address),
      .write_bytes_o   (write_bytes),
      .write_data_o    (write_data)
  );
  // verilator lint_on PINCONNECTEMPTY

  always_ff @(posedge clk_i) begin
    if (event_ready_i) event_valid_o <= 1'b0;
    if (ready) offered_cq_q <= cq;
    if (ready && commanded) full_q[command_cq] <= 1'b0;
    if (answered) begin
      full_q[offered_cq_q] <= !taken;
      reported_q[offered_cq_q] <= !taken;
      if (!taken && !reported_q[offered_cq_q]) begin
        {event_valid_o, event_o} <= {1'b1, hbl::EventCqError, 32'(offered_cq_q), pi};
      end
    end
    if (frees) heads_q[offered_cq_q] <= links_q[heads_q[offered_cq_q]];
    if (empties) waiting_q[offered_cq_q] <= 1'b0;
    if (appends) begin
      if (waiting_q[signal_i.cq] && !(empties && offered_cq_q == signal_i.cq)) begin
        links_q[tail] <= cell_number;
      end else begin
        heads_q[signal_i.cq] <= cell_number;
      end
      cells_q[cell_number] <= signal_i.cqe;
      tails_q[signal_i.cq] <= cell_number;
      waiting_q[signal_i.cq] <= 1'b1;
      fresh_q <= fresh_q + 9'(!fresh_q[8]);
    end
    if (!rst_ni) {waiting_q, full_q, reported_q} <= '0;
    if (!rst_ni) {fresh_q, event_valid_o} <= '0;
  end
endmodule
