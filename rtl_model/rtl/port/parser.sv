`include "nic.svh"

// Splits arriving frames into acknowledgements, the headers of requests, and the beats that hold
// their payload. The MAC has checked the FCS and the address. What is not RoCE v2 is dropped.
module parser (
    input  logic clk_i,
    input  logic rst_ni,
    output logic busy_o,

    input  logic [511:0] s_axis_tdata,
    input  logic         s_axis_tlast,
    input  logic         s_axis_tvalid,
    output logic         s_axis_tready,

    output logic      ack_valid_o,
    input  logic      ack_ready_i,
    output nic::ack_t ack_o,

    output logic          request_valid_o,
    input  logic          request_ready_i,
    output nic::request_t request_o,

    output logic         payload_valid_o,
    input  logic         payload_ready_i,
    output logic [511:0] payload_data_o
);
  logic has_beat, last, moves, pops, acks_ready, requests_ready, payload_ready;
  logic [511:0] beat, first_q;
  logic [1:0] number_q;  // of the beat in its frame, up to 2
  logic [7:0] wanted, wanted_q;

  queue #(.Width(513), .Depth(2)) u_beats (
      .clk_i, .rst_ni,
      .valid_i(s_axis_tvalid), .ready_o(s_axis_tready), .data_i({s_axis_tlast, s_axis_tdata}),
      .valid_o(has_beat), .ready_i(pops), .data_o({last, beat})
  );

  // ---- The headers end within the second beat. A tunnel does not say how long it is, but the UDP
  // header after it says how much follows.

  `define BYTES(offset, count) header[1023-8*(offset)-:8*(count)]

  logic decides, found, is_ack, is_request, signals, reduces, ack_request;
  // verilator lint_off UNUSEDSIGNAL
  logic [1023:0] header;
  logic [287:0] transport;  // from the BTH on
  // verilator lint_on UNUSEDSIGNAL
  logic [15:0] ip_bytes, payload_bytes;
  logic [6:0] header_bytes;
  logic [7:0] opcode;
  logic [2:0] refusal;
  nic::request_t request;

  assign decides = has_beat && (number_q == 2'd1 || (number_q == 2'd0 && last));

  always_comb begin
    {header, transport, found, header_bytes} = '0;
    if (decides) header = number_q == '0 ? {nic::reversed(beat), 512'b0} : {first_q, nic::reversed(beat)};
    ip_bytes = `BYTES(16, 2);
    if (`BYTES(12, 3) == {hbl::Ipv4EtherType, 8'h45}) begin
      for (int udp = 74; udp >= 34; udp -= 4) begin
        if (`BYTES(udp + 2, 2) == hbl::RocePort && `BYTES(udp + 4, 2) + 16'(udp - 14) == ip_bytes) begin
          {found, header_bytes, transport} = {1'b1, 7'(udp + 36), `BYTES(udp + 8, 36)};
        end
      end
    end
    {opcode, ack_request, signals, reduces} = {transport[287:280], transport[223:222], transport[220]};
    if (signals) header_bytes = header_bytes + 7'd8;
    payload_bytes = ip_bytes + 16'd10 - 16'(header_bytes) - 16'(transport[277:276]);

    if (opcode == hbl::BthWrite) refusal = reduces ? hbl::RefusalReduction : '0;
    else if (opcode == hbl::BthStrideWrite) refusal = hbl::RefusalStride;
    else if (opcode == hbl::BthWriteRendezvous || opcode == hbl::BthReadRendezvous) refusal = hbl::RefusalRendezvous;
    else refusal = hbl::RefusalOpcode;
    if (refusal != '0) payload_bytes = '0;
  end

  assign is_ack = found && opcode == hbl::BthAck;
  assign is_request = found && !is_ack && number_q == 2'd1 && payload_bytes <= 16'd8192;
  assign request = {
    transport[247:224], header[897:896] == 2'b11, refusal, transport[215:192], ack_request, transport[191:64],
    signals, transport[63:0], payload_bytes[13:0], header_bytes[5:0]
  };

  `undef BYTES

  // A frame that is shorter than it says repeats its last beat, so that the streams stay in step.
  assign wanted = is_request ? nic::beats(header_bytes[5:0], payload_bytes[13:0]) : wanted_q;
  assign moves = has_beat && acks_ready && (requests_ready || !is_request) && (payload_ready || wanted == '0);
  assign pops = moves && !(last && wanted > 8'd1);
  assign busy_o = moves;

  queue #(.Width($bits(ack_o)), .Depth(16)) u_acks (
      .clk_i, .rst_ni,
      .valid_i(moves && is_ack), .ready_o(acks_ready), .data_i({transport[247:224], transport[215:184]}),
      .valid_o(ack_valid_o), .ready_i(ack_ready_i), .data_o(ack_o)
  );

  queue #(.Width($bits(request)), .Depth(2)) u_requests (
      .clk_i, .rst_ni,
      .valid_i(moves && is_request), .ready_o(requests_ready), .data_i(request),
      .valid_o(request_valid_o), .ready_i(request_ready_i), .data_o(request_o)
  );

  queue #(.Width(512), .Depth(512)) u_payload (
      .clk_i, .rst_ni,
      .valid_i(moves && wanted != '0), .ready_o(payload_ready), .data_i(beat),
      .valid_o(payload_valid_o), .ready_i(payload_ready_i), .data_o(payload_data_o)
  );

  always_ff @(posedge clk_i) begin
    if (moves) begin
      if (number_q == '0) first_q <= nic::reversed(beat);
      number_q <= pops && last ? '0 : number_q + 2'(!number_q[1]);
      wanted_q <= wanted - 8'(wanted != '0);
    end
    if (!rst_ni) {number_q, wanted_q} <= '0;
  end
endmodule
