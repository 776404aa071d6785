// A partner one byte wide, with no busy_o. It sends a frame that is no ARP request, then asks who has
// 198.18.0.1, and prints what comes back.
module arp_asker (
    input logic        clk_i,
    input logic        rst_ni,
    input logic [47:0] mac_i,
    input logic [31:0] ipv4_i,

    input  logic [7:0] s_axis_tdata,
    input  logic       s_axis_tlast,
    input  logic       s_axis_tvalid,
    output logic       s_axis_tready,

    output logic [7:0] m_axis_tdata,
    output logic       m_axis_tlast,
    output logic       m_axis_tvalid,
    input  logic       m_axis_tready
);
  logic [335:0] request;
  logic [471:0] heard_q;
  logic [5:0] byte_q;
  logic [1:0] frame_q;  // none is sent in the first cycle

  assign request = {
    48'hFFFF_FFFF_FFFF, mac_i, frame_q == 2'd1 ? 16'h88CC : 16'h0806, 64'h0001_0800_0604_0001,
    mac_i, ipv4_i, 48'b0, 32'hC612_0001
  };
  assign m_axis_tvalid = frame_q == 2'd1 || frame_q == 2'd2;
  assign m_axis_tdata = request[335-8*byte_q-:8];
  assign m_axis_tlast = byte_q == 6'd41;
  assign s_axis_tready = 1'b1;

  always_ff @(posedge clk_i) begin
    if (frame_q == '0) frame_q <= 2'd1;
    if (m_axis_tvalid && m_axis_tready) {frame_q, byte_q} <= m_axis_tlast ? {frame_q + 2'd1, 6'd0} : {frame_q, byte_q + 6'd1};
    if (s_axis_tvalid) heard_q <= {heard_q[463:0], s_axis_tdata};
    if (s_axis_tvalid && s_axis_tlast) $display("heard %h", {heard_q, s_axis_tdata});
    if (!rst_ni) {frame_q, byte_q} <= '0;
  end
endmodule
