// The least of partners: it sends each frame back as it came, through one register.
module echo (
    input  logic clk_i,
    input  logic rst_ni,
    output logic busy_o,

    input  logic [255:0] s_axis_tdata,
    input  logic [ 31:0] s_axis_tkeep,
    input  logic         s_axis_tlast,
    input  logic         s_axis_tvalid,
    output logic         s_axis_tready,

    output logic [255:0] m_axis_tdata,
    output logic [ 31:0] m_axis_tkeep,
    output logic         m_axis_tlast,
    output logic         m_axis_tvalid,
    input  logic         m_axis_tready
);
  // Nothing moves without a handshake, so the clock may stop whenever the streams do.
  assign busy_o = 1'b0;
  assign s_axis_tready = !m_axis_tvalid || m_axis_tready;

  always_ff @(posedge clk_i) begin
    if (s_axis_tready) begin
      {m_axis_tdata, m_axis_tkeep, m_axis_tlast} <= {s_axis_tdata, s_axis_tkeep, s_axis_tlast};
      m_axis_tvalid <= s_axis_tvalid;
    end
    if (!rst_ni) m_axis_tvalid <= 1'b0;
  end
endmodule
