`include "assertions.svh"

// Recent translations, tagged by ASID. Small and huge pages share its sets, so it looks an address
// up as both at once. Addresses and sizes of pages count 4 KiB units.
module tlb #(
    parameter int Sets = 16,
    parameter int Ways = 4
) (
    input logic clk_i,
    input logic rst_ni,

    input logic [             9:0] asid_i,
    input logic [$clog2(Sets)-1:0] small_set_i,
    input logic [            51:0] small_page_i,
    input logic [            17:0] small_size_i,
    input logic [$clog2(Sets)-1:0] huge_set_i,
    input logic [            51:0] huge_page_i,
    input logic [            17:0] huge_size_i,

    output logic        hit_o,
    output logic        hit_huge_o,
    output logic [51:0] hit_frame_o,
    output logic        hit_read_only_o,
    input  logic        touch_i,          // makes the hit the most recent

    input logic        fill_i,
    input logic        fill_huge_i,
    input logic [51:0] fill_frame_i,
    input logic        fill_read_only_i,

    // Drops those of the ASID's pages in set small_set_i that overlap the range.
    input logic        sweep_i,
    input logic [63:0] sweep_address_i,
    input logic [63:0] sweep_bytes_i
);
  localparam int WayBits = $clog2(Ways);

  logic [79:0] tags_q[Sets*Ways];  // ASID, page, size
  logic [52:0] targets_q[Sets*Ways];  // frame, read only
  logic [Sets*Ways-1:0] valid_q;

  logic [79:0] small_tag, huge_tag;
  logic [Ways-1:0] small_hits, huge_hits, hits, doomed;
  logic [$clog2(Sets)-1:0] set_index;
  logic [WayBits-1:0] hit_way, victim;

  assign small_tag = {asid_i, small_page_i, small_size_i};
  assign huge_tag  = {asid_i, huge_page_i, huge_size_i};

  for (genvar w = 0; w < Ways; w++) begin : g_way
    logic [79:0] tag;
    logic [63:0] address, bytes;

    assign tag = tags_q[{small_set_i, WayBits'(w)}];
    assign small_hits[w] = valid_q[{small_set_i, WayBits'(w)}] && tag == small_tag;
    assign huge_hits[w] = valid_q[{huge_set_i, WayBits'(w)}] &&
        tags_q[{huge_set_i, WayBits'(w)}] == huge_tag;

    assign address = {tag[69:18], 12'b0};
    assign bytes = {34'b0, tag[17:0], 12'b0};
    assign doomed[w] = tag[79:70] == asid_i &&
        (address - sweep_address_i < sweep_bytes_i || sweep_address_i - address < bytes);
  end

  assign hit_huge_o = small_hits == '0;
  assign hits = hit_huge_o ? huge_hits : small_hits;
  assign hit_o = hits != '0;
  assign set_index = (fill_i ? fill_huge_i : hit_huge_o) ? huge_set_i : small_set_i;
  assign {hit_frame_o, hit_read_only_o} = targets_q[{hit_huge_o ? huge_set_i : small_set_i, hit_way}];

  always_comb begin
    hit_way = '0;
    for (int w = 0; w < Ways; w++) begin
      if (hits[w]) hit_way = WayBits'(w);
    end
  end

  lru #(
      .Sets(Sets),
      .Ways(Ways)
  ) u_lru (
      .clk_i,
      .set_i      (set_index),
      .valid_i    (valid_q[set_index*Ways+:Ways]),
      .victim_o   (victim),
      .touch_i    (touch_i || fill_i),
      .touch_way_i(fill_i ? victim : hit_way)
  );

  always_ff @(posedge clk_i) begin
    if (fill_i) begin
      tags_q[{set_index, victim}] <= fill_huge_i ? huge_tag : small_tag;
      targets_q[{set_index, victim}] <= {fill_frame_i, fill_read_only_i};
      valid_q[{set_index, victim}] <= 1'b1;
    end
    if (sweep_i) valid_q[small_set_i*Ways+:Ways] <= valid_q[small_set_i*Ways+:Ways] & ~doomed;
    if (!rst_ni) valid_q <= '0;
  end

  `HBL_ASSERT(cached_once, touch_i |-> $onehot(hits))
  `HBL_ASSERT(fill_follows_miss, fill_i |-> !hit_o)
endmodule
