`include "assertions.svh"
`include "hbl.svh"

// One port's MMU: a TLB, and a walker with a cache of table lines. It serves one request at a time.
// docs/internals/mmu.md is the contract of its ports.
module mmu (
    input  logic clk_i,
    input  logic rst_ni,
    output logic busy_o,

    input logic       gaudi3_i,
    input logic       host_64k_i,
    input logic [3:0] set_mask_i,

    input  logic        req_valid_i,
    output logic        req_ready_o,
    input  logic        req_invalidate_i,
    input  logic [ 9:0] req_asid_i,
    input  logic [63:0] req_address_i,
    input  logic [63:0] req_bytes_i,
    input  logic        req_write_i,
    input  logic [63:0] req_host_root_i,
    input  logic [63:0] req_device_root_i,

    output logic        rsp_valid_o,
    input  logic        rsp_ready_i,
    output logic        rsp_fault_o,
    output logic        rsp_hit_o,
    output logic [63:0] rsp_address_o,
    output logic [31:0] rsp_bytes_o,

    output logic        read_valid_o,
    input  logic        read_ready_i,
    output logic [63:0] read_address_o,

    input  logic          line_valid_i,
    output logic          line_ready_o,
    input  logic [1023:0] line_data_i
);
  typedef enum logic [2:0] {
    Idle,
    Lookup,  // in the TLB and in the line cache's tags
    Load,    // a cached line
    Follow,  // one entry of the line
    Read,
    Await,
    Sweep    // one set of the TLB
  } state_e;
  state_e state_q, state_d;

  logic [9:0] asid_q;
  logic [63:0] address_q, bytes_q, table_q;
  logic write_q, device_q;
  logic [2:0] hop_q;
  logic [3:0] sweep_set_q;

  logic take_request, on_device;
  assign req_ready_o = state_q == Idle;
  assign take_request = req_valid_i && req_ready_o;
  assign on_device = gaudi3_i ? req_address_i - hbl::Gaudi3DeviceVirtualBase < hbl::Gaudi3DeviceVirtualBytes
                              : req_address_i - hbl::DeviceVirtualBase < hbl::DeviceVirtualBytes;

  // ---- The layout of the tables, and where the address falls in it.

  logic [35:0] shifts;
  logic [2:0] last_hop;
  logic [9:0] index_mask, index;
  logic [5:0] shift, small_shift, huge_shift;

  always_comb begin
    index_mask = '0;
    if (device_q && gaudi3_i) begin
      {shifts, last_hop} = hbl::Gaudi3DeviceHops;
      index_mask = hop_q == last_hop ? hbl::Gaudi3DeviceLastMask : hbl::Gaudi3DeviceMask;
    end else if (device_q) {shifts, last_hop, index_mask[8:0]} = hbl::DeviceTables;
    else if (host_64k_i) {shifts, last_hop, index_mask[8:0]} = hbl::HostTables64K;
    else {shifts, last_hop, index_mask[8:0]} = hbl::HostTables4K;
  end

  // Gaudi2's HBM pages are 3 units of 256 MiB, and each takes a slot of 4 units in the tables.
  localparam logic [19:0] PageUnits = 20'(hbl::DevicePageBytes >> 28);
  logic packed_pages;
  logic [19:0] device_page;
  logic [63:0] spread;

  assign packed_pages = device_q && !gaudi3_i;
  assign device_page = address_q[47:28] / PageUnits;
  assign spread = packed_pages ? address_q + {16'b0, device_page, 28'b0} : address_q;
  assign shift = shifts[hop_q*6+:6];
  assign index = 10'(spread >> shift) & index_mask;

  // A leaf sits at the last hop. A huge page's sits at the one before, unless pages are packed.
  logic [2:0] huge_hop;
  logic [29:0] small_offset, huge_offset, small_bytes, huge_bytes;

  assign huge_hop = packed_pages ? last_hop : last_hop - 3'd1;
  assign small_shift = shifts[last_hop*6+:6];
  assign huge_shift = shifts[huge_hop*6+:6];
  assign small_offset = spread[29:0] & ~({30{1'b1}} << small_shift);
  assign huge_offset = spread[29:0] & ~({30{1'b1}} << huge_shift);
  assign small_bytes = packed_pages ? 30'(hbl::DevicePageBytes) : 30'd1 << small_shift;
  assign huge_bytes = packed_pages ? 30'(hbl::DevicePageBytes) : 30'd1 << huge_shift;

  // ---- The walk.

  logic line_found, leaf, descend;
  logic [2:0] line_hop;
  logic [1023:0] line;
  // verilator lint_off UNUSEDSIGNAL
  logic [63:0] pte;  // some bits are software's
  // verilator lint_on UNUSEDSIGNAL

  assign pte = line[index[3:0]*64+:64];
  assign leaf = pte[`PTE_PRESENT] && pte[`PTE_LAST] && hop_q >= huge_hop;
  assign descend = pte[`PTE_PRESENT] && !pte[`PTE_LAST] && hop_q != last_hop;
  assign read_valid_o = state_q == Read;
  assign read_address_o = table_q + {51'b0, index[9:4], 7'b0};
  assign line_ready_o = state_q == Await;

  line_cache u_lines (
      .clk_i,
      .clear_i     (!rst_ni || (take_request && req_invalidate_i)),
      .space_i     ({asid_q, device_q}),
      .address_i   (spread),
      .found_o     (line_found),
      .found_hop_o (line_hop),
      .load_i      (state_q == Load),
      .line_o      (line),
      .fill_i      (line_valid_i && line_ready_o),
      .fill_hop_i  (hop_q),
      .fill_shift_i(shift),
      .fill_line_i (line_data_i)
  );

  // ---- The TLB.

  logic hit, hit_huge, hit_read_only;
  logic [51:0] hit_frame;
  logic [3:0] small_set, huge_set;

  assign small_set = 4'(spread >> small_shift) & set_mask_i;
  assign huge_set  = 4'(spread >> huge_shift) & set_mask_i;

  tlb u_tlb (
      .clk_i,
      .rst_ni,
      .asid_i          (asid_q),
      .small_set_i     (state_q == Sweep ? sweep_set_q : small_set),
      .small_page_i    (address_q[63:12] - {34'b0, small_offset[29:12]}),
      .small_size_i    (small_bytes[29:12]),
      .huge_set_i      (huge_set),
      .huge_page_i     (address_q[63:12] - {34'b0, huge_offset[29:12]}),
      .huge_size_i     (huge_bytes[29:12]),
      .hit_o           (hit),
      .hit_huge_o      (hit_huge),
      .hit_frame_o     (hit_frame),
      .hit_read_only_o (hit_read_only),
      .touch_i         (rsp_hit_o),
      .fill_i          (state_q == Follow && leaf && rsp_ready_i),
      .fill_huge_i     (hop_q != last_hop),
      .fill_frame_i    (pte[`PTE_FRAME]),
      .fill_read_only_i(pte[`PTE_READ_ONLY]),
      .sweep_i         (state_q == Sweep),
      .sweep_address_i (address_q),
      .sweep_bytes_i   (bytes_q)
  );

  // ---- The answer, from either.

  logic no_tables, mapped, huge, read_only;
  logic [51:0] frame;
  logic [29:0] offset;

  always_comb begin
    if (state_q == Follow) begin
      {mapped, huge} = {leaf, hop_q != last_hop};
      {frame, read_only} = {pte[`PTE_FRAME], pte[`PTE_READ_ONLY]};
    end else begin
      {mapped, huge} = {hit, hit_huge};
      {frame, read_only} = {hit_frame, hit_read_only};
    end
  end

  assign no_tables = !line_found && table_q == '0;
  assign offset = huge ? huge_offset : small_offset;
  assign rsp_valid_o = (state_q == Lookup && (hit || no_tables)) || (state_q == Follow && !descend);
  assign rsp_hit_o = state_q == Lookup && hit;
  assign rsp_fault_o = !mapped || (read_only && write_q);
  assign rsp_address_o = {frame, 12'b0} + {34'b0, offset};
  assign rsp_bytes_o = {2'b0, (huge ? huge_bytes : small_bytes) - offset};

  // ---- Control.

  assign busy_o = state_q != Idle && state_q != Await;

  always_comb begin
    state_d = state_q;
    case (state_q)
      Lookup: if (!rsp_valid_o) state_d = line_found ? Load : Read;
      Load: state_d = Follow;
      Follow: if (descend) state_d = Read;
      Read: if (read_ready_i) state_d = Await;
      Await: if (line_valid_i) state_d = Follow;
      Sweep: if (sweep_set_q == set_mask_i) state_d = Idle;
      default: begin
        if (req_valid_i && !req_invalidate_i) state_d = Lookup;
        else if (req_valid_i && req_bytes_i != '0) state_d = Sweep;
      end
    endcase
    if (rsp_valid_o && rsp_ready_i) state_d = Idle;
  end

  always_ff @(posedge clk_i) begin
    state_q <= rst_ni ? state_d : Idle;
    if (take_request) begin
      asid_q <= req_asid_i;
      address_q <= req_address_i;
      bytes_q <= req_bytes_i;
      write_q <= req_write_i;
      device_q <= on_device;
      table_q <= on_device ? req_device_root_i : req_host_root_i;
      hop_q <= '0;
      sweep_set_q <= '0;
    end
    if (state_q == Load) hop_q <= line_hop;
    if (state_q == Follow && descend) begin
      table_q <= {pte[`PTE_FRAME], 12'b0};
      hop_q   <= hop_q + 3'd1;
    end
    if (state_q == Sweep) sweep_set_q <= sweep_set_q + 4'd1;
  end

  `HBL_ASSERT(walk_ends, state_q == Read |-> hop_q <= last_hop)
  `HBL_ASSERT(line_was_asked_for, line_valid_i |-> line_ready_o)
  `HBL_ASSERT_HELD(read_held, read_valid_o, read_ready_i, read_address_o)
  `HBL_ASSERT_HELD(rsp_held, rsp_valid_o, rsp_ready_i, {rsp_fault_o, rsp_address_o, rsp_bytes_o})
endmodule
