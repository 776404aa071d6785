`include "hbl.svh"

// A CQ writer as plain as it can be: one request at a time, one step a cycle.
module my_cq_writer (
    input  logic clk_i, rst_ni,
    output logic busy_o,
    input  logic [31:0] first_index_i,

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
  typedef struct packed {
    logic enabled;
    logic [9:0] asid;
    logic [63:0] address, pi_address;
    logic [31:0] entries, pi, ci;
  } ring_t;

  enum logic [2:0] {Idle, Check, Entry, Index, Answer} state;
  ring_t rings[hbl::Cqs], ring;
  logic [4:0] cq;
  logic [127:0] cqe;
  logic [31:0] slot;
  logic full;

  assign ring = rings[cq];
  assign full = ring.enabled && $signed(ring.pi - ring.ci) >= $signed(ring.entries);
`ifdef FORGET_TO_WRAP
  assign slot = ring.pi;
`else
  assign slot = ring.pi & (ring.entries - 1);
`endif

  // Check is the one state that goes on without a handshake, so it must ask for the clock.
  assign busy_o = state == Check;
  assign req_ready_o = state == Idle;
  assign rsp_valid_o = state == Answer;
  assign rsp_pi_o = ring.pi;
  assign write_valid_o = state == Entry || state == Index;
  assign write_asid_o = ring.asid;
  assign write_address_o = state == Entry ? ring.address + 16 * slot : ring.pi_address;
  assign write_bytes_o = state == Entry ? 16 : 4;
  assign write_data_o = state == Entry ? cqe : 128'(ring.pi);

  always_ff @(posedge clk_i) begin
    case (state)
      Check: begin
        rsp_taken_o <= !full;
        state <= ring.enabled && !full ? Entry : Answer;
      end
      Entry: if (write_ready_i) begin
        rings[cq].pi <= ring.pi + 1;
        state <= Index;
      end
      Index: if (write_ready_i) state <= Answer;
      Answer: if (rsp_ready_i) state <= Idle;
      default: if (req_valid_i) begin
        case (req_kind_i)
          hbl::CqSetup:
            rings[req_cq_i] <= '{req_enabled_i && req_entries_i != 0, req_asid_i, req_address_i,
                                 req_pi_address_i, req_entries_i, first_index_i, first_index_i};
          hbl::CqConsumed: rings[req_cq_i].ci <= req_ci_i;
          default: begin
            cq <= req_cq_i;
            cqe <= '0;
            cqe[`CQE_VALID] <= 1'b1;
            cqe[`CQE_QPN] <= req_qpn_i;
            cqe[`CQE_REQUESTER] <= req_requester_i;
            cqe[`CQE_WQE_INDEX] <= req_wqe_index_i;
            cqe[`CQE_TAG] <= req_tag_i;
            cqe[`CQE_DATA] <= req_data_i;
            state <= Check;
          end
        endcase
      end
    endcase
    if (!rst_ni) begin
      state <= Idle;
      foreach (rings[i]) rings[i] <= '0;
    end
  end
endmodule
