`include "nic.svh"

// Shares the AXI4 master among the streams of reads and of writes, each under its own ID. All
// outputs come from registers.
module axi_master (
    input  logic clk_i,
    input  logic rst_ni,
    output logic busy_o,
    output logic error_o,

    // A read is its ID, address and last beat.
    input  logic [     3:0] read_valid_i,
    output logic [     3:0] read_ready_o,
    input  logic [4*73-1:0] reads_i,

    // By ID.
    output logic [  5:0] beat_valid_o,
    input  logic [  5:0] beat_ready_i,
    output logic         beat_last_o,
    output logic [511:0] beat_data_o,

    // By nic::Write*. A stream that has begun a burst must go on with it.
    input  logic [      3:0] write_valid_i,
    output logic [      3:0] write_ready_o,
    input  logic [4*646-1:0] writes_i,
    output logic             write_begun_o,  // the beat is not its burst's first
    output logic [      3:0] written_o,      // a burst has been answered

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
  logic [72:0] read;
  logic [2:0] id, writer;
  logic may_read, has_beat, may_write, writes;
  logic [3:0] candidates;
  logic [5:0] beat_q;
  nic::burst_t burst;

  assign may_read = !m_axi_arvalid || m_axi_arready;

  // verilator lint_off PINCONNECTEMPTY
  arbiter #(.Count(4), .Width(73)) u_reads (
      .valid_i(read_valid_i), .ready_o(read_ready_o), .data_i(reads_i),
      .ready_i(may_read), .data_o(read), .number_o()
  );
  // verilator lint_on PINCONNECTEMPTY

  queue #(.Width(3 + 1 + 512), .Depth(2)) u_beats (
      .clk_i, .rst_ni,
      .valid_i(m_axi_rvalid), .ready_o(m_axi_rready), .data_i({m_axi_rid, m_axi_rlast, m_axi_rdata}),
      .valid_o(has_beat), .ready_i(beat_ready_i[id]), .data_o({id, beat_last_o, beat_data_o})
  );

  assign beat_valid_o = has_beat ? 6'd1 << id : '0;

  assign write_begun_o = beat_q != '0;
  assign candidates = write_begun_o ? write_valid_i & 4'd1 << m_axi_awid : write_valid_i;
  assign may_write = (!m_axi_wvalid || m_axi_wready) && (write_begun_o || !m_axi_awvalid || m_axi_awready);
  assign writes = may_write && candidates != '0;
  assign written_o = m_axi_bvalid ? 4'd1 << m_axi_bid : '0;

  arbiter #(.Count(4), .Width($bits(burst))) u_writes (
      .valid_i(candidates), .ready_o(write_ready_o), .data_i(writes_i),
      .ready_i(writes), .data_o(burst), .number_o(writer)
  );

  assign error_o = (m_axi_bvalid && m_axi_bresp != '0) || (m_axi_rvalid && m_axi_rresp != '0);
  assign busy_o = writes || m_axi_bvalid || (has_beat && beat_ready_i[id]);

  always_ff @(posedge clk_i) begin
    if (may_read) begin
      m_axi_arvalid <= read_valid_i != '0;
      {m_axi_arid, m_axi_araddr, m_axi_arlen} <= {read[72:6], 2'b0, read[5:0]};
    end
    if (m_axi_awready) m_axi_awvalid <= 1'b0;
    if (m_axi_wready) m_axi_wvalid <= 1'b0;
    if (writes) begin
      if (!write_begun_o) begin
        {m_axi_awvalid, m_axi_awid, m_axi_awaddr, m_axi_awlen} <= {1'b1, writer, burst.address, 8'(burst.last_beat)};
      end
      m_axi_wvalid <= 1'b1;
      m_axi_wlast <= beat_q == burst.last_beat;
      m_axi_wstrb <= burst.strobes;
      m_axi_wdata <= burst.data;
      beat_q <= beat_q == burst.last_beat ? '0 : beat_q + 6'd1;
    end
    if (!rst_ni) {m_axi_arvalid, m_axi_awvalid, m_axi_wvalid, beat_q} <= '0;
  end
endmodule
