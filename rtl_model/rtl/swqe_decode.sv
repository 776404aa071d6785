`include "hbl.svh"

// Decodes one send entry, and has swqe_check judge it. Combinational.
module swqe_decode (
    input logic         gaudi3_i,
    input logic [511:0] entry_i,
    input logic [  7:0] index_i,
    input logic [  1:0] wq_type_i,
    input logic [  4:0] log_peer_ring_i,
    input logic         wide_i,
    input logic         check_index_i,
    input logic         plain_i,

    output logic [  7:0] syndrome_o,
    output logic [  1:0] verb_o,
    output logic         ack_request_o,
    output logic [ 31:0] bytes_o,
    output logic [ 63:0] local_address_o,
    output logic [ 63:0] remote_address_o,
    output logic         inline_o,
    output logic [  5:0] inline_offset_o,
    output logic         local_strided_o,
    output logic [223:0] local_shape_o,
    output logic         remote_strided_o,
    output logic [223:0] remote_shape_o,
    output logic         reduce_o,
    output logic [  7:0] reduction_o,
    output logic         signal_o,
    output logic [ 31:0] signal_word_o,
    output logic [ 31:0] signal_tag_o,
    output logic         fetch_add_o,
    output logic         convert_o,
    output logic [  1:0] down_convert_o,
    output logic [ 21:0] peer_entry_o
);
  logic [4:0] opcode;
  logic posted_read, linear, dual, strided, write_rdv, read_rdv, rdv, taken, inline_write;

  // A read endpoint runs its peer's request as the write that answers it.
  assign posted_read = entry_i[`SWQE_OPCODE] == hbl::OpcodeReadRendezvous;
  assign opcode = wq_type_i == hbl::WqTypeRead && posted_read ? hbl::OpcodeWrite : entry_i[`SWQE_OPCODE];
  assign linear = opcode == hbl::OpcodeWrite;
  assign dual = opcode == hbl::OpcodeDualStride;
  assign strided = opcode == hbl::OpcodeLocalStride || opcode == hbl::OpcodeStride || dual;
  assign write_rdv = opcode == hbl::OpcodeWriteRendezvous;
  assign read_rdv = opcode == hbl::OpcodeReadRendezvous;
  assign rdv = write_rdv || read_rdv;
  assign fetch_add_o = opcode == hbl::OpcodeFetchAdd;
  assign inline_write = entry_i[`SWQE_INLINE] && linear;

  always_comb begin
    if (opcode == hbl::OpcodeNop || !taken) verb_o = hbl::VerbNop;
    else if (write_rdv) verb_o = hbl::VerbWriteRendezvous;
    else if (read_rdv) verb_o = hbl::VerbReadRendezvous;
    else verb_o = hbl::VerbWrite;
  end

  // ---- Arithmetic, whose fields the chips place differently.

  logic reduce;
  logic [3:0] element_type;
  logic [2:0] operation;
  logic [1:0] rounding, down_convert;

  always_comb begin
    if (gaudi3_i) begin
      reduce = entry_i[`GAUDI3_SWQE_REDUCTION_ENABLE] && !fetch_add_o;
      element_type = entry_i[`GAUDI3_SWQE_REDUCTION_TYPE];
      operation = entry_i[`GAUDI3_SWQE_REDUCTION_OPERATION];
      rounding = entry_i[`GAUDI3_SWQE_REDUCTION_ROUNDING];
      down_convert = fetch_add_o ? '0 : entry_i[`GAUDI3_SWQE_DOWN_CONVERT];
    end else begin
      reduce = entry_i[`SWQE_REDUCTION_ENABLE];
      element_type = entry_i[`SWQE_REDUCTION_TYPE];
      operation = {1'b0, entry_i[`SWQE_REDUCTION_OPERATION]};
      rounding = entry_i[`SWQE_REDUCTION_ROUNDING];
      down_convert = '0;
    end
  end

  // A rendezvous leaves its arithmetic to the peer.
  assign reduce_o = reduce && !rdv;
  assign reduction_o = {rounding, operation[1:0], element_type};
  assign convert_o = operation[2];
  assign down_convert_o = rdv ? '0 : down_convert;

  // ---- Addresses and sizes. A read rendezvous carries its whole entry, and the peer does the
  // rest. Inline data takes the place of the remote address, the tag and the completion.

  logic [31:0] size, entry_bytes;

  assign size = entry_i[`SWQE_SIZE];
  assign entry_bytes = wide_i ? hbl::SwqeWideBytes : hbl::SwqeBytes;
  assign ack_request_o = entry_i[`SWQE_ACK_REQUEST];
  assign bytes_o = read_rdv ? entry_bytes : down_convert_o != '0 ? size >> 1 : size;
  assign inline_o = (entry_i[`SWQE_INLINE] && (linear || write_rdv)) || read_rdv;
  assign inline_offset_o = read_rdv ? '0 : 6'(hbl::SwqeInlineOffset);
  assign local_address_o = entry_i[`SWQE_LOCAL_ADDRESS];
  assign remote_address_o = inline_write ? entry_i[`SWQE_INLINE_REMOTE_ADDRESS]
                                         : entry_i[`SWQE_REMOTE_ADDRESS];
  assign peer_entry_o = write_rdv ? entry_i[`GAUDI3_SWQE_WRITE_REMOTE_PI] : {
    entry_i[`GAUDI3_SWQE_READ_REMOTE_PI_HIGH], entry_i[`GAUDI3_SWQE_READ_REMOTE_PI_LOW]
  };

  // The top bit of a read's entry number lies where a write has a flag of its sync object.
  assign signal_o = entry_i[`SWQE_COMPLETION_TYPE] != '0 && !inline_write && !rdv;
  assign signal_word_o = entry_i[`SWQE_SIGNAL_WORD] & ~(gaudi3_i && posted_read ? hbl::Gaudi3SyncLong : '0);
  assign signal_tag_o = entry_i[`SWQE_TAG];

  // ---- Strides. A dual stride gives each end two of the four dimensions.

  logic [63:0] low_strides, high_strides;
  logic [31:0] low_counts, high_counts, run_bytes;
  logic [223:0] whole_shape;
  localparam logic [31:0] Once = {16'd1, 16'd1};

  assign run_bytes = entry_i[`SWQE_STRIDE_SIZE];
  assign low_strides = {entry_i[`SWQE_STRIDE2], entry_i[`SWQE_STRIDE1]};
  assign high_strides = {entry_i[`SWQE_STRIDE4], entry_i[`SWQE_STRIDE3]};
  assign low_counts = {entry_i[`SWQE_COUNT2], entry_i[`SWQE_COUNT1]};
  assign high_counts = {entry_i[`SWQE_COUNT4], entry_i[`SWQE_COUNT3]};
  assign whole_shape = {run_bytes, high_counts, low_counts, high_strides, low_strides};
  assign local_strided_o = strided;
  assign remote_strided_o = strided && opcode != hbl::OpcodeLocalStride;
  assign local_shape_o = dual ? {run_bytes, Once, low_counts, 64'b0, low_strides} : whole_shape;
  assign remote_shape_o = dual ? {run_bytes, Once, high_counts, 64'b0, high_strides} : whole_shape;

  swqe_check u_check (
      .gaudi3_i,
      .entry_i,
      .index_i,
      .wq_type_i,
      .log_peer_ring_i,
      .wide_i,
      .check_index_i,
      .plain_i,
      .opcode_i        (opcode),
      .strided_i       (strided),
      .remote_address_i(remote_address_o[1:0]),
      .reduce_i        (reduce),
      .element_type_i  (element_type),
      .operation_i     (operation),
      .down_convert_i  (down_convert),
      .taken_o         (taken),
      .syndrome_o
  );
endmodule
