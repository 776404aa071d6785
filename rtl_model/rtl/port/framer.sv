`include "nic.svh"

// Turns packets and acknowledgements, which go first, into Ethernet frames without an FCS: headers,
// payload, pad and ICRC. docs/reference/fabric.md gives the bytes.
module framer (
    input  logic clk_i,
    input  logic rst_ni,
    output logic busy_o,

    input  logic [ 47:0] mac_i,
    input  logic [ 31:0] ip_i,
    input  logic         ecn_capable_i,
    input  logic         set_tunnel_i,
    input  logic [  2:0] tunnel_i,
    // verilator lint_off UNUSEDSIGNAL
    input  logic [447:0] args_i,
    // verilator lint_on UNUSEDSIGNAL
    output logic [  7:0] tunnels_set_o,

    input logic        reply_valid_i,
    input nic::reply_t reply_i,

    input  logic         packet_valid_i,
    output logic         packet_taken_o,
    input  nic::packet_t packet_i,
    input  logic         packet_spoilt_i,

    input  logic         payload_valid_i,
    output logic         payload_ready_o,
    input  logic [511:0] payload_data_i,

    output logic [511:0] m_axis_tdata,
    output logic [ 63:0] m_axis_tkeep,
    output logic         m_axis_tlast,
    output logic         m_axis_tuser,
    output logic         m_axis_tvalid,
    input  logic         m_axis_tready
);
  // A reply that finds no room is dropped. Were it to hold up the receiver, two ports that had paused
  // each other would never go on.
  nic::reply_t reply;
  logic replies, starts, sending_q;

  // verilator lint_off PINCONNECTEMPTY
  queue #(.Width($bits(reply)), .Depth(256)) u_replies (
      .clk_i, .rst_ni,
      .valid_i(reply_valid_i), .ready_o(), .data_i(reply_i),
      .valid_o(replies), .ready_i(starts), .data_o(reply)
  );
  // verilator lint_on PINCONNECTEMPTY

  assign starts = !sending_q && (replies || packet_valid_i);
  assign packet_taken_o = starts && !replies;

  // ---- The headers, with their first byte highest.

  logic [285:0] tunnels_q[8];  // the UDP port or 0, the IP protocol, the size, the bytes
  nic::route_t route;
  nic::write_t write;
  logic [15:0] tunnel_port, frame_bytes, udp_bytes, checksum;
  logic [7:0] tunnel_protocol, protocol, service;
  logic [5:0] tunnel_size, tunnel_bytes;
  logic [6:0] header_bytes;
  logic [13:0] payload_bytes;
  logic [1:0] pad;
  logic [19:0] sum;
  logic [16:0] folded;
  logic [255:0] tunnel;
  logic [319:0] outer;
  logic [351:0] transport;

  assign route = replies ? reply.route : packet_i.route;
  assign write = packet_i.write;
  assign {tunnel_port, tunnel_protocol, tunnel_size, tunnel} =
      route.tunnelled && tunnels_set_o[route.tunnel] ? tunnels_q[route.tunnel] : '0;
  assign tunnel_bytes = tunnel_size + (tunnel_port != '0 ? 6'd8 : '0);
  assign header_bytes = 7'(tunnel_bytes) + (replies ? 7'd58 : write.signal.valid ? 7'd78 : 7'd70);
  assign payload_bytes = replies ? '0 : write.bytes;
  assign pad = -payload_bytes[1:0];
  assign frame_bytes = 16'(header_bytes) + 16'(payload_bytes) + 16'(pad) + 16'd4;
  assign udp_bytes = frame_bytes - 16'd34;
  assign protocol = tunnel_size != '0 && tunnel_port == '0 ? tunnel_protocol : hbl::UdpProtocol;
  assign service = {route.level == 2'd3 ? 6'd24 : route.level == 2'd2 ? 6'd16 : 6'd0, ecn_capable_i, 1'b0};
  assign sum = 20'({8'h45, service}) + 20'(udp_bytes) + 20'd20 + 20'h4000 + 20'({8'd64, protocol}) +
      20'(ip_i[31:16]) + 20'(ip_i[15:0]) + 20'(route.ip >> 16) + 20'(route.ip & 32'hFFFF);
  assign folded = 17'(sum[15:0]) + 17'(sum[19:16]);
  assign checksum = ~(folded[15:0] + 16'(folded[16]));
  assign outer = tunnel_port != '0 ? {2'b11, route.source_qpn, tunnel_port, udp_bytes, 16'b0, tunnel} : {tunnel, 64'b0};
  assign transport = {
    2'b11, route.source_qpn, hbl::RocePort, udp_bytes - 16'(tunnel_bytes), 16'b0,
    replies ? hbl::BthAck : hbl::BthWrite, 2'b0, pad, 4'b0, 16'hFFFF, 8'b0, route.qpn,
    replies ? {8'b0, reply.psn, reply.syndrome, 19'b0, reply.ecn_count, 160'b0} : {
      write.ack_request, write.signal.valid, 6'b0, write.psn, write.address, write.key, write.length,
      write.signal.valid ? {write.signal.word, write.signal.tag} : 64'b0
    }
  };

  // ---- The payload, which always starts in the second beat.

  logic [383:0] inline_q;
  logic [511:0] payload;
  logic is_inline_q, first_q, spoilt_q, has_payload, aligned, wants_input, may_send, sends;

  // verilator lint_off PINCONNECTEMPTY
  realign u_realign (
      .clk_i,
      .rst_ni,
      .start_i      (starts),
      .from_i       (write.lane),
      .to_i         (header_bytes[5:0]),
      .bytes_i      (payload_bytes),
      .active_o     (has_payload),
      .in_valid_i   (is_inline_q || payload_valid_i),
      .in_ready_o   (wants_input),
      .in_data_i    (is_inline_q ? 512'(inline_q) : payload_data_i),
      .out_valid_o  (aligned),
      .out_ready_i  (may_send && !first_q),
      .out_last_o   (),
      .out_strobes_o(),
      .out_data_o   (payload)
  );
  // verilator lint_on PINCONNECTEMPTY

  assign payload_ready_o = wants_input && !is_inline_q;
  assign may_send = sending_q && (!m_axis_tvalid || m_axis_tready);
  assign sends = may_send && (first_q || !has_payload || aligned);
  assign busy_o = starts || sends;

  // ---- The ICRC. Ones stand for all that may change on the way. The standard starts from all ones
  // and eight bytes of ones, which is the same as starting from zero, ten zeros and four ones.

  localparam logic [511:0] Dropped = 512'({80{1'b1}});
  localparam logic [1023:0] OuterOnes = 1024'(128'hFFFF_00FF_0000_0000_0000_FF00_FFFF_FFFF) << 8 * 10;
  localparam logic [1023:0] InnerOnes = 1024'(104'hFF_0000_0000_FFFF_0000_0000_0000) << 8 * 34;

  // Over the beat, or as much of it as lies before the ICRC.
  function automatic logic [31:0] crc_of(input logic [31:0] start, input logic [511:0] beat, input logic [15:0] left);
    logic [31:0] crc;
    crc = start;
    crc_of = start;
    for (int i = 0; i < 512; i++) begin
      crc = crc >> 1 ^ {32{crc[0] ^ beat[i]}} & 32'hEDB8_8320;
      if (i % 16 == 15 && 16'(i / 8 + 4) < left) crc_of = crc;
    end
  endfunction

  logic [1023:0] header_q, ones_q;
  logic [15:0] left_q;  // of the frame, in bytes
  logic [31:0] crc, crc_q;
  logic [511:0] beat;

  always_comb begin
    {beat, crc} = '0;
    if (sending_q) begin
      beat = first_q ? '0 : payload;
      if (header_q != '0) beat = beat | nic::reversed(header_q[1023:512]);
      crc = crc_of(crc_q, beat & ~(first_q ? Dropped : '0) | ones_q[511:0], left_q);
    end
  end

  always_ff @(posedge clk_i) begin
    if (m_axis_tready) m_axis_tvalid <= 1'b0;
    if (sends) begin
      m_axis_tvalid <= 1'b1;
      m_axis_tlast <= left_q <= 16'd64;
      m_axis_tuser <= left_q <= 16'd64 && spoilt_q;
      m_axis_tkeep <= left_q < 16'd64 ? ~({64{1'b1}} << left_q[5:0]) : '1;
      m_axis_tdata <= left_q > 16'd66 ? beat : beat | 512'({496'b0, ~crc} << {left_q[6:0] - 7'd2, 3'b0} >> 16);
      {sending_q, first_q, left_q, crc_q} <= {left_q > 16'd64, 1'b0, left_q - 16'd64, crc};
      header_q <= header_q << 512;
      ones_q <= ones_q >> 512;
    end
    if (starts) begin
      {sending_q, first_q, left_q, crc_q} <= {2'b11, frame_bytes, 32'b0};
      {is_inline_q, inline_q, spoilt_q} <= {packet_i.is_inline, packet_i.data, packet_spoilt_i && !replies};
      header_q <= {
        route.mac, mac_i, hbl::Ipv4EtherType, 8'h45, service, udp_bytes + 16'd20, 32'h4000, 8'd64, protocol,
        checksum, ip_i, route.ip, {outer, 432'b0} | {transport, 400'b0} >> {tunnel_bytes, 3'b0}
      };
      ones_q <= OuterOnes | InnerOnes << {tunnel_bytes, 3'b0};
    end
    if (set_tunnel_i) begin
      tunnels_q[tunnel_i] <= {`ARG(0, 16), `ARG(1, 8), `ARG(2, 6), `ARG(3, 256)};
      tunnels_set_o[tunnel_i] <= `ARG(2, 6) != '0;
    end
    if (!rst_ni) tunnels_set_o <= '0;
    if (!rst_ni) {sending_q, m_axis_tvalid} <= '0;
  end
endmodule
