`include "nic.svh"

// The port's way to memory: three streams of reads from virtual memory, the payload that arrives,
// the small writes, and the context caches' own traffic, through one MMU and one AXI4 master.
module dma (
    input  logic clk_i,
    input  logic rst_ni,
    output logic busy_o,

    input  logic         set_up_i,
    input  logic         set_roots_i,
    input  logic         invalidate_i,
    output logic         invalidate_ready_o,
    input  logic [  9:0] asid_i,
    input  logic [127:0] args_i,

    // By nic::For*: the three readers', then the receiver's.
    input  logic [      3:0] job_valid_i,
    output logic [      3:0] job_ready_o,
    input  logic [ 4*88-1:0] jobs_i,
    input  logic             wide_entries_i,
    output logic [      2:0] item_valid_o,
    input  logic [      2:0] item_ready_i,
    output logic [      2:0] item_last_o,
    output logic [3*512-1:0] items_o,
    output logic [ 3*11-1:0] held_beats_o,

    output logic        piece_valid_o,
    input  logic        piece_ready_i,
    output nic::piece_t piece_o,
    input  logic        write_valid_i,
    output logic        write_ready_o,
    input  nic::burst_t write_i,
    output logic        written_o,

    input  logic [      3:0] post_valid_i,
    output logic [      3:0] post_ready_o,
    input  logic [4*203-1:0] posts_i,
    output logic             posts_idle_o,

    // The requesters' cache, then the responders'.
    input  logic [   1:0] mem_valid_i,
    output logic [   1:0] mem_ready_o,
    input  logic [   1:0] mem_write_i,
    input  logic [ 127:0] mem_addresses_i,
    input  logic [1279:0] mem_data_i,
    output logic [   1:0] fill_valid_o,
    input  logic [   1:0] fill_ready_i,
    output logic [1279:0] fill_data_o,

    output logic        fault_o,
    output logic [74:0] fault_place_o,
    output logic        hit_o,
    output logic        miss_o,
    output logic        error_o,

    output logic [  2:0] m_axi_awid,
    output logic [ 63:0] m_axi_awaddr,
    output logic [  7:0] m_axi_awlen,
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
    output logic [  2:0] m_axi_arid,
    output logic [ 63:0] m_axi_araddr,
    output logic [  7:0] m_axi_arlen,
    output logic         m_axi_arvalid,
    input  logic         m_axi_arready,
    input  logic [  2:0] m_axi_rid,
    input  logic [511:0] m_axi_rdata,
    input  logic [  1:0] m_axi_rresp,
    input  logic         m_axi_rlast,
    input  logic         m_axi_rvalid,
    output logic         m_axi_rready
);
  logic [4:0] busy, translate_valid, translate_ready, piece_valid;
  logic [2:0] reader_ready, piece_id;
  logic [3:0] read_valid, read_ready, write_valid, write_ready, written;
  logic [5:0] beat_valid, beat_ready;
  logic beat_last, write_begun, reads_piece;
  logic [511:0] beat, first_half_q;
  logic [63:0] table_address;
  logic [139:0] context_reads;
  logic [2*646-1:0] context_writes;
  nic::job_t post_job;
  nic::burst_t post_write;

  assign busy_o = busy != '0 || (post_valid_i & post_ready_o) != '0;

  for (genvar i = 0; i < 3; i++) begin : g_reader
    reader #(
        .Beats(i == 0 ? 1024 : 128)
    ) u_reader (
        .clk_i,
        .rst_ni,
        .busy_o           (busy[i]),
        .job_valid_i      (job_valid_i[i]),
        .job_ready_o      (job_ready_o[i]),
        .job_lane_i       (jobs_i[88*i+14+:6]),
        .job_bytes_i      (jobs_i[88*i+:14]),
        .job_unit_i       (i == 0 ? 2'd3 : i == 1 ? {wide_entries_i, 1'b1} : 2'd0),
        .translate_valid_o(translate_valid[i]),
        .translate_ready_i(translate_ready[i]),
        .piece_valid_i    (piece_valid[i] && reads_piece),
        .piece_ready_o    (reader_ready[i]),
        .piece_fault_i    (piece_o.fault),
        .piece_last_beat_i(piece_o.last_beat),
        .beat_valid_i     (beat_valid[i]),
        .beat_ready_o     (beat_ready[i]),
        .beat_data_i      (beat),
        .item_valid_o     (item_valid_o[i]),
        .item_ready_i     (item_ready_i[i]),
        .item_last_o      (item_last_o[i]),
        .item_data_o      (items_o[512*i+:512]),
        .held_beats_o     (held_beats_o[11*i+:11])
    );
  end

  assign translate_valid[nic::ForArrivals] = job_valid_i[3];
  assign job_ready_o[3] = translate_ready[nic::ForArrivals];
  assign piece_valid_o = piece_valid[nic::ForArrivals];
  assign piece_id = {1'b0, piece_valid[2:1]};
  assign read_valid[3] = (piece_valid[2:0] & reader_ready) != '0 && !piece_o.fault;
  assign reads_piece = read_ready[3] || piece_o.fault;
  assign beat_ready[nic::ReadTables] = 1'b1;

  always_ff @(posedge clk_i) if (beat_valid[nic::ReadTables]) first_half_q <= beat;

  translator u_translator (
      .*,
      .busy_o        (busy[3]),
      .job_valid_i   (translate_valid),
      .job_ready_o   (translate_ready),
      .jobs_i        ({post_job, jobs_i}),
      .piece_valid_o (piece_valid),
      .piece_ready_i ({1'b1, piece_ready_i, reader_ready & {3{reads_piece}}}),
      .read_valid_o  (read_valid[2]),
      .read_ready_i  (read_ready[2]),
      .read_address_o(table_address),
      .line_valid_i  (beat_valid[nic::ReadTables] && beat_last),
      .line_data_i   ({beat, first_half_q})
  );

  poster u_poster (
      .*,
      .idle_o         (posts_idle_o),
      .job_valid_o    (translate_valid[nic::ForPosts]),
      .job_ready_i    (translate_ready[nic::ForPosts]),
      .job_o          (post_job),
      .piece_valid_i  (piece_valid[nic::ForPosts]),
      .piece_fault_i  (piece_o.fault),
      .piece_address_i(piece_o.address),
      .write_valid_o  (write_valid[nic::WritePost]),
      .write_ready_i  (write_ready[nic::WritePost]),
      .write_o        (post_write),
      .written_i      (written[nic::WritePost])
  );

  for (genvar i = 0; i < 2; i++) begin : g_contexts
    localparam int Width = i == 0 ? hbl::RequesterBits : hbl::ResponderBits;
    context_bus #(
        .Width(Width)
    ) u_bus (
        .clk_i,
        .rst_ni,
        .mem_valid_i  (mem_valid_i[i]),
        .mem_ready_o  (mem_ready_o[i]),
        .mem_write_i  (mem_write_i[i]),
        .mem_address_i(mem_addresses_i[64*i+:64]),
        .mem_data_i   (mem_data_i[1024*i+:Width]),
        .fill_valid_o (fill_valid_o[i]),
        .fill_ready_i (fill_ready_i[i]),
        .fill_data_o  (fill_data_o[1024*i+:Width]),
        .read_valid_o (read_valid[i]),
        .read_ready_i (read_ready[i]),
        .read_o       (context_reads[70*i+:70]),
        .beat_valid_i (beat_valid[4+i]),
        .beat_ready_o (beat_ready[4+i]),
        .beat_last_i  (beat_last),
        .beat_data_i  (beat),
        .write_valid_o(write_valid[i]),
        .write_ready_i(write_ready[i]),
        .write_begun_i(write_begun),
        .write_o      (context_writes[646*i+:646]),
        .written_i    (written[i])
    );
  end

  assign write_valid[nic::WritePayload] = write_valid_i;
  assign write_ready_o = write_ready[nic::WritePayload];
  assign written_o = written[nic::WritePayload];

  axi_master u_master (
      .*,
      .busy_o       (busy[4]),
      .read_valid_i (read_valid),
      .read_ready_o (read_ready),
      .reads_i      ({
        piece_id, piece_o.address, piece_o.last_beat, nic::ReadTables, table_address, 6'd1,
        nic::ReadResponder, context_reads[139:70], nic::ReadRequester, context_reads[69:0]
      }),
      .beat_valid_o (beat_valid),
      .beat_ready_i (beat_ready),
      .beat_last_o  (beat_last),
      .beat_data_o  (beat),
      .write_valid_i(write_valid),
      .write_ready_o(write_ready),
      .writes_i     ({write_i, post_write, context_writes}),
      .write_begun_o(write_begun),
      .written_o    (written)
  );
endmodule
