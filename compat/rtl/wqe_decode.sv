`include "hbl.svh"

// Decodes one Gaudi2 send entry with the checks of hblsim 0.1, for plug-ins that were built on it.
// Combinational.
module wqe_decode (
    // verilator lint_off UNUSEDSIGNAL
    input logic [511:0] entry_i,  // some bits are reserved
    // verilator lint_on UNUSEDSIGNAL
    input logic [  7:0] index_i,
    input logic [  1:0] wq_type_i,
    input logic [  4:0] log_peer_ring_i,
    input logic         wide_i,
    input logic         check_index_i,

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
    output logic [ 31:0] signal_tag_o
);
  localparam logic [31:0] MaxBytes = 32'd1 << 30;

  logic [4:0] opcode;
  logic nop, linear, dual, strided, write_rdv, read_rdv, rdv, taken, is_inline, reduce;
  logic [31:0] size, run_bytes, entry_bytes;

  // A read endpoint runs its peer's request as the write that answers it.
  assign opcode = wq_type_i == hbl::WqTypeRead && entry_i[`SWQE_OPCODE] == hbl::OpcodeReadRendezvous
      ? hbl::OpcodeWrite : entry_i[`SWQE_OPCODE];
  assign nop = opcode == hbl::OpcodeNop;
  assign linear = opcode == hbl::OpcodeWrite;
  assign dual = opcode == hbl::OpcodeDualStride;
  assign strided = opcode == hbl::OpcodeLocalStride || opcode == hbl::OpcodeStride || dual;
  assign write_rdv = opcode == hbl::OpcodeWriteRendezvous;
  assign read_rdv = opcode == hbl::OpcodeReadRendezvous;
  assign rdv = write_rdv || read_rdv;
  assign taken = nop || linear || strided || (rdv && wq_type_i == hbl::WqTypeWrite);
  assign is_inline = entry_i[`SWQE_INLINE];
  assign reduce = entry_i[`SWQE_REDUCTION_ENABLE];
  assign size = entry_i[`SWQE_SIZE];
  assign run_bytes = entry_i[`SWQE_STRIDE_SIZE];
  assign entry_bytes = wide_i ? hbl::SwqeWideBytes : hbl::SwqeBytes;

  // ---- The descriptor

  always_comb begin
    if (nop || !taken) verb_o = hbl::VerbNop;
    else if (write_rdv) verb_o = hbl::VerbWriteRendezvous;
    else if (read_rdv) verb_o = hbl::VerbReadRendezvous;
    else verb_o = hbl::VerbWrite;
  end

  // A read rendezvous carries its whole entry, and the peer does the rest. Inline data takes the
  // place of the remote address, the tag and the completion.
  assign ack_request_o = entry_i[`SWQE_ACK_REQUEST];
  assign bytes_o = read_rdv ? entry_bytes : size;
  assign inline_o = is_inline || read_rdv;
  assign inline_offset_o = read_rdv ? '0 : 6'(hbl::SwqeInlineOffset);
  assign local_address_o = entry_i[`SWQE_LOCAL_ADDRESS];
  assign remote_address_o = is_inline && linear ? entry_i[`SWQE_INLINE_REMOTE_ADDRESS]
                                                : entry_i[`SWQE_REMOTE_ADDRESS];
  assign signal_o = entry_i[`SWQE_COMPLETION_TYPE] != '0 && !is_inline && !rdv;
  assign signal_word_o = entry_i[`SWQE_SIGNAL_WORD];
  assign signal_tag_o = entry_i[`SWQE_TAG];
  assign reduce_o = reduce && !rdv;
  assign reduction_o = {
    entry_i[`SWQE_REDUCTION_ROUNDING],
    entry_i[`SWQE_REDUCTION_OPERATION],
    entry_i[`SWQE_REDUCTION_TYPE]
  };

  // A dual stride gives each end two of the four dimensions.
  logic [63:0] low_strides, high_strides;
  logic [31:0] low_counts, high_counts;
  logic [223:0] whole_shape;
  localparam logic [31:0] Once = {16'd1, 16'd1};

  assign low_strides = {entry_i[`SWQE_STRIDE2], entry_i[`SWQE_STRIDE1]};
  assign high_strides = {entry_i[`SWQE_STRIDE4], entry_i[`SWQE_STRIDE3]};
  assign low_counts = {entry_i[`SWQE_COUNT2], entry_i[`SWQE_COUNT1]};
  assign high_counts = {entry_i[`SWQE_COUNT4], entry_i[`SWQE_COUNT3]};
  assign whole_shape = {run_bytes, high_counts, low_counts, high_strides, low_strides};
  assign local_strided_o = strided;
  assign remote_strided_o = strided && opcode != hbl::OpcodeLocalStride;
  assign local_shape_o = dual ? {run_bytes, Once, low_counts, 64'b0, low_strides} : whole_shape;
  assign remote_shape_o = dual ? {run_bytes, Once, high_counts, 64'b0, high_strides} : whole_shape;

  // ---- The checks

  logic defined, widens, misaligned, partial_element, wrong_index;
  logic [1:0] element_mask;  // the element's size, less one

  always_comb begin
    defined = 1'b1;
    widens = 1'b0;
    element_mask = 2'd1;
    case (entry_i[`SWQE_REDUCTION_TYPE])
      hbl::TypeInt8, hbl::TypeUint8: element_mask = 2'd0;
      hbl::TypeInt16, hbl::TypeUint16, hbl::TypeBf16, hbl::TypeFp16: element_mask = 2'd1;
      hbl::TypeInt32, hbl::TypeUint32, hbl::TypeFp32: element_mask = 2'd3;
      hbl::TypeFp16ToFp32, hbl::TypeBf16ToFp32: widens = reduce;
      default: defined = 1'b0;
    endcase
  end

  assign misaligned = (!is_inline && local_address_o[0]) || size[0] || remote_address_o[1:0] != '0;
  assign partial_element = ((size[1:0] | (remote_strided_o ? run_bytes[1:0] : '0)) & element_mask) != '0;
  // A read endpoint's entries carry the index of the ring that they were copied from.
  assign wrong_index = check_index_i && !nop && wq_type_i != hbl::WqTypeRead &&
      entry_i[`SWQE_INDEX] != index_i;

  // A bad opcode hides all else. After that, the lowest syndrome wins.
  always_comb begin
    if (opcode > 5'd15) syndrome_o = hbl::SyndromeOpcodeAbove15;
    else if (!taken && rdv) syndrome_o = hbl::SyndromeRendezvousOnWrongWq;
    else if (!taken && wq_type_i == hbl::WqTypeRendezvous) syndrome_o = hbl::SyndromeOpcodeRendezvousWq;
    else if (!taken && wq_type_i == hbl::WqTypeRead) syndrome_o = hbl::SyndromeOpcodeReadWq;
    else if (!taken) syndrome_o = hbl::SyndromeOpcodeWriteWq;
    else if (linear && size == '0) syndrome_o = hbl::SyndromeWriteEmpty;
    else if (strided && size == '0) syndrome_o = hbl::SyndromeStrideEmpty;
    else if (rdv && size == '0) syndrome_o = hbl::SyndromeRendezvousEmpty;
    else if (linear && size > MaxBytes) syndrome_o = hbl::SyndromeWriteTooLarge;
    else if (strided && size > MaxBytes) syndrome_o = hbl::SyndromeStrideTooLarge;
    else if (rdv && log_peer_ring_i < 5'd2) syndrome_o = hbl::SyndromePeerRingTooSmall;
    else if (write_rdv && size != hbl::SwqeBytes - hbl::SwqeInlineOffset) syndrome_o = hbl::SyndromeWriteRendezvousSize;
    else if (read_rdv && size > MaxBytes) syndrome_o = hbl::SyndromeReadRendezvousSize;
    else if (is_inline && linear && size != entry_bytes - hbl::SwqeInlineOffset) syndrome_o = hbl::SyndromeInlineSize;
    else if (strided && !wide_i) syndrome_o = hbl::SyndromeStrideInNarrowWq;
    else if (entry_i[`SWQE_RESERVED]) syndrome_o = hbl::SyndromeReservedBit;
    else if (wrong_index) syndrome_o = hbl::SyndromeSendIndex;
    else if (strided && size < run_bytes) syndrome_o = hbl::SyndromeSizeBelowStride;
    else if (widens && misaligned) syndrome_o = hbl::SyndromeWideningMisaligned;
    else if (widens && !linear && !read_rdv) syndrome_o = hbl::SyndromeWideningOpcode;
    else if (!reduce && entry_i[`SWQE_REDUCTION] != '0) syndrome_o = hbl::SyndromeReductionNotEnabled;
    else if (is_inline && read_rdv) syndrome_o = hbl::SyndromeInlineReadRendezvous;
    else if (is_inline && !linear && !write_rdv) syndrome_o = hbl::SyndromeInlineOpcode;
    else if (reduce && !defined) syndrome_o = hbl::SyndromeReductionUndefined;
    else if (strided && run_bytes == '0) syndrome_o = hbl::SyndromeStrideSizeZero;
    else if (reduce && partial_element) syndrome_o = hbl::SyndromePartialElement;
    else if (entry_i[`SWQE_SOLICITED]) syndrome_o = hbl::SyndromeSolicited;
    else syndrome_o = '0;
  end
endmodule
