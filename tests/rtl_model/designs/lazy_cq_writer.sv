`include "hbl.svh"

// A CQ writer that uses every freedom of the contract: it serves the CQs in turn and not in the
// order of the requests, writes a CQE in two beats, and announces several CQEs with one index. The
// environment variable BUG plants one of the bugs below.
module lazy_cq_writer (
    input  logic clk_i, rst_ni,
    output logic busy_o,
    input  logic [31:0] first_index_i,
    input  logic [7:0] scan_i,  // outside the contract

    input  logic        req_valid_i,
    output logic        req_ready_o,
    input  logic [ 1:0] req_kind_i,
    input  logic [ 4:0] req_cq_i,
    input  logic        req_requester_i, req_enabled_i,
    input  logic [ 9:0] req_asid_i,
    input  logic [23:0] req_qpn_i,
    input  logic [31:0] req_wqe_index_i, req_tag_i, req_data_i, req_ci_i, req_entries_i,
    input  logic [63:0] req_address_i, req_pi_address_i,

    output logic        rsp_valid_o, rsp_taken_o,
    input  logic        rsp_ready_i,
    output logic [31:0] rsp_pi_o,

    output logic         write_valid_o,
    input  logic         write_ready_i,
    output logic [  9:0] write_asid_o,
    output logic [ 63:0] write_address_o,
    output logic [  4:0] write_bytes_o,
    output logic [127:0] write_data_o
);
  typedef enum int {
    None, DataMovesInStall, ValidNeedsReady, ValidWaitsForReady, NoReset, IgnoresValid, ShortCarry,
    IndexOf24Bits, ShortQpn, IndexBeforeCqe, LastIndexLost, BeatTwice, NoBusy, UnsignedFull
  } bug_e;
  bug_e bug;
  initial bug = bug_e'($c32("getenv(\"BUG\") ? atoi(getenv(\"BUG\")) : 0"));

  typedef struct packed {
    logic enabled;
    logic [9:0] asid;
    logic [63:0] address, pi_address;
    logic [31:0] entries, pi, ci, written, announced;
  } ring_t;

  enum logic [1:0] {Choose, Low, High, Index} state;
  ring_t rings[hbl::Cqs], asked, served;
  logic [127:0] cqes[hbl::Cqs][4], cqe, queued;
  logic [hbl::Cqs-1:0] owed;
  logic [4:0] turn, next_turn;
  logic answering, was_ready, stalled, full, take;
  logic [63:0] offset, slot;

  assign asked = rings[req_cq_i];
  assign served = rings[turn];
  assign queued = cqes[turn][served.written[1:0]];
  assign full = asked.enabled && (bug == UnsignedFull ? asked.pi - asked.ci >= asked.entries :
                                  $signed(asked.pi - asked.ci) >= $signed(asked.entries));

  always_comb begin
    foreach (rings[i]) owed[i] = rings[i].announced != rings[i].pi;
    next_turn = turn;
    for (int i = 31; i > 0; i--) if (owed[turn+5'(i)]) next_turn = turn + 5'(i);
    cqe = '0;
    cqe[`CQE_VALID] = 1'b1;
    cqe[`CQE_QPN] = bug == ShortQpn ? req_qpn_i & 24'h7FFFFF : req_qpn_i;
    cqe[`CQE_REQUESTER] = req_requester_i;
    cqe[`CQE_WQE_INDEX] = req_wqe_index_i;
    cqe[`CQE_TAG] = req_tag_i ^ 32'(scan_i);
    cqe[`CQE_DATA] = req_data_i;
  end

  assign busy_o = owed != '0 && bug != NoBusy;
  assign req_ready_o = !answering &&
      (req_kind_i == hbl::CqSetup ? !owed[req_cq_i] : asked.pi - asked.written < 4);
  assign take = req_ready_o && (req_valid_i || (bug == IgnoresValid && req_kind_i == hbl::CqConsumed));
  assign rsp_valid_o = answering && (bug != ValidNeedsReady || rsp_ready_i) &&
      (bug != ValidWaitsForReady || was_ready);

  assign offset = {28'b0, served.written & (served.entries - 32'd1), 4'b0};
  assign slot = bug == ShortCarry ? {served.address[63:48], served.address[47:0] + offset[47:0]}
                                  : served.address + offset;
  assign write_valid_o = state != Choose;
  assign write_asid_o = served.asid ^ 10'(bug == DataMovesInStall && stalled && !write_ready_i);
  assign write_address_o = state == Index ? served.pi_address : slot + (state == High ? 8 : 0);
  assign write_bytes_o = state == Index ? 4 : 8;
  assign write_data_o = state == Index ? {96'b0, bug == IndexBeforeCqe ? served.pi : served.written} :
                        state == High ? queued >> 64 : queued;

  always_ff @(posedge clk_i) begin
    stalled <= write_valid_o && !write_ready_i;
    was_ready <= answering && (was_ready || rsp_ready_i);
    if (rsp_valid_o && rsp_ready_i) answering <= 1'b0;
    if (take) case (req_kind_i)
      hbl::CqSetup:
        rings[req_cq_i] <= {req_enabled_i && req_entries_i != 0, req_asid_i, req_address_i,
                            req_pi_address_i, req_entries_i, {4{first_index_i}}};
      hbl::CqConsumed: rings[req_cq_i].ci <= req_ci_i;
      default: begin
        answering <= 1'b1;
        rsp_taken_o <= !full;
        rsp_pi_o <= asked.pi;
        if (asked.enabled && !full) begin
          cqes[req_cq_i][asked.pi[1:0]] <= cqe;
          rings[req_cq_i].pi <= asked.pi + 1;
          rsp_pi_o <= bug == IndexOf24Bits ? {asked.pi[31:24], asked.pi[23:0] + 24'd1} : asked.pi + 1;
        end
      end
    endcase

    case (state)
      Choose: if (owed != '0) begin
        turn <= next_turn;
        state <= rings[next_turn].written == rings[next_turn].pi ? Index : Low;
      end
      Low: if (write_ready_i) state <= bug == BeatTwice && stalled ? Low : High;
      High: if (write_ready_i) begin
        rings[turn].written <= served.written + 1;
        if (bug == LastIndexLost && stalled) rings[turn].announced <= served.written + 1;
        state <= served.written[2:0] == 0 && bug != LastIndexLost ? Index : Choose;
      end
      Index: if (write_ready_i) begin
        rings[turn].announced <= served.written;
        state <= Choose;
      end
    endcase

    if (!rst_ni) begin
      state <= Choose;
      if (bug != NoReset) answering <= 1'b0;
      foreach (rings[i]) rings[i] <= '0;
    end
  end
endmodule
