`include "assertions.svh"

// A write-back cache over a table of contexts. Every access is a read-modify-write: the context
// goes out on rsp and comes back on update, and the next request enters as it is stored.
module context_cache #(
    parameter int Width = 256,
    parameter int Sets  = 64,
    parameter int Ways  = 4
) (
    input  logic clk_i,
    input  logic rst_ni,
    output logic busy_o,

    input logic [            63:0] table_i,
    input logic [            23:0] qp_count_i,  // QPs beyond it read as zero and keep nothing
    input logic [$clog2(Sets)-1:0] set_mask_i,

    input  logic        req_valid_i,
    output logic        req_ready_o,
    input  logic [23:0] req_qpn_i,

    output logic             rsp_valid_o,
    input  logic             rsp_ready_i,
    output logic [Width-1:0] rsp_context_o,

    input  logic             update_valid_i,
    output logic             update_ready_o,
    input  logic [Width-1:0] update_context_i,

    output logic             mem_valid_o,
    input  logic             mem_ready_i,
    output logic             mem_write_o,
    output logic [     63:0] mem_address_o,
    output logic [Width-1:0] mem_data_o,

    input  logic             fill_valid_i,
    output logic             fill_ready_o,
    input  logic [Width-1:0] fill_data_i
);
  localparam int SetBits = $clog2(Sets);
  localparam int WayBits = $clog2(Ways);

  // The read goes first, so that the victim is written back in its shadow.
  typedef enum logic [2:0] {
    Idle,
    Lookup,
    Read,
    WriteBack,
    Fill,
    Answer,
    Update
  } state_e;
  state_e state_q, state_d;

  logic [Width-1:0] contexts_q[Sets*Ways];
  logic [Ways*24-1:0] tags_q[Sets];
  logic [Sets*Ways-1:0] valid_q;

  logic [23:0] qpn_q, victim_qpn_q;
  logic [WayBits-1:0] way_q;
  logic in_table_q, evict_q;
  logic [Width-1:0] context_q;  // the victim's, until the fill

  logic [SetBits-1:0] set_index;
  logic [Ways*24-1:0] tags;
  logic [Ways-1:0] valid, hits;
  logic [WayBits-1:0] victim, way;
  logic store;

  assign set_index = qpn_q[SetBits-1:0] & set_mask_i;
  assign tags = tags_q[set_index];
  assign valid = valid_q[set_index*Ways+:Ways];
  assign store = state_q == Update && update_valid_i && in_table_q;

  always_comb begin
    way = victim;
    for (int w = 0; w < Ways; w++) begin
      hits[w] = valid[w] && tags[w*24+:24] == qpn_q;
      if (hits[w]) way = WayBits'(w);
    end
  end

  lru #(
      .Sets(Sets),
      .Ways(Ways)
  ) u_lru (
      .clk_i,
      .set_i      (set_index),
      .valid_i    (valid),
      .victim_o   (victim),
      .touch_i    (store),
      .touch_way_i(way_q)
  );

  assign busy_o = state_q == Lookup;
  assign req_ready_o = state_q == Idle || (state_q == Update && update_valid_i);
  assign rsp_valid_o = state_q == Answer;
  assign rsp_context_o = context_q;
  assign update_ready_o = state_q == Update;
  assign mem_valid_o = state_q == Read || state_q == WriteBack;
  assign mem_write_o = state_q == WriteBack;
  assign mem_address_o = table_i + ({40'b0, mem_write_o ? victim_qpn_q : qpn_q} << $clog2(Width / 8));
  assign mem_data_o = context_q;
  assign fill_ready_o = state_q == Fill;

  always_comb begin
    state_d = state_q;
    case (state_q)
      Lookup: state_d = hits != '0 || !in_table_q ? Answer : Read;
      Read: if (mem_ready_i) state_d = evict_q ? WriteBack : Fill;
      WriteBack: if (mem_ready_i) state_d = Fill;
      Fill: if (fill_valid_i) state_d = Answer;
      Answer: if (rsp_ready_i) state_d = Update;
      default: if (req_ready_o) state_d = req_valid_i ? Lookup : Idle;
    endcase
  end

  always_ff @(posedge clk_i) begin
    state_q <= state_d;
    if (req_valid_i && req_ready_o) begin
      qpn_q <= req_qpn_i;
      in_table_q <= req_qpn_i < qp_count_i;
    end
    if (state_q == Lookup) begin
      way_q <= way;
      evict_q <= valid[way];
      victim_qpn_q <= tags[way*24+:24];
      context_q <= in_table_q ? contexts_q[{set_index, way}] : '0;
    end
    if (fill_valid_i && fill_ready_o) context_q <= fill_data_i;
    if (store) begin
      contexts_q[{set_index, way_q}] <= update_context_i;
      tags_q[set_index][way_q*24+:24] <= qpn_q;
      valid_q[{set_index, way_q}] <= 1'b1;
    end
    if (!rst_ni) begin
      state_q <= Idle;
      valid_q <= '0;
    end
  end

  `HBL_ASSERT(cached_once, state_q == Lookup |-> $onehot0(hits))
  `HBL_ASSERT(update_follows_answer, update_valid_i |-> update_ready_o)
  `HBL_ASSERT_HELD(rsp_held, rsp_valid_o, rsp_ready_i, rsp_context_o)
  `HBL_ASSERT_HELD(mem_held, mem_valid_o, mem_ready_i, mem_write_o)
endmodule
