`include "hbl.svh"

// The checks on a send entry that each chip's driver turns on. Combinational.
module swqe_check (
    input logic         gaudi3_i,
    // verilator lint_off UNUSEDSIGNAL
    input logic [511:0] entry_i,  // most bits are not checked
    // verilator lint_on UNUSEDSIGNAL
    input logic [  7:0] index_i,
    input logic [  1:0] wq_type_i,
    input logic [  4:0] log_peer_ring_i,
    input logic         wide_i,
    input logic         check_index_i,
    input logic         plain_i,

    // As swqe_decode reads them.
    input logic [4:0] opcode_i,
    input logic       strided_i,
    input logic [1:0] remote_address_i,
    input logic       reduce_i,
    input logic [3:0] element_type_i,
    input logic [2:0] operation_i,
    input logic [1:0] down_convert_i,

    output logic       taken_o,    // the WQ takes this opcode
    output logic [7:0] syndrome_o
);
  logic nop, linear, write_rdv, read_rdv, rdv, fetch_add, is_inline, on_write_wq, on_sender_wq;
  logic [31:0] size;
  logic [4:0] posted_opcode;

  assign nop = opcode_i == hbl::OpcodeNop;
  assign linear = opcode_i == hbl::OpcodeWrite;
  assign write_rdv = opcode_i == hbl::OpcodeWriteRendezvous;
  assign read_rdv = opcode_i == hbl::OpcodeReadRendezvous;
  assign rdv = write_rdv || read_rdv;
  assign fetch_add = opcode_i == hbl::OpcodeFetchAdd;
  assign is_inline = entry_i[`SWQE_INLINE];
  assign size = entry_i[`SWQE_SIZE];
  assign posted_opcode = entry_i[`SWQE_OPCODE];
  assign on_write_wq = wq_type_i == hbl::WqTypeWrite;
  assign on_sender_wq = wq_type_i == hbl::WqTypeRendezvous;

  always_comb begin
    if (opcode_i == hbl::OpcodeDualStride) taken_o = gaudi3_i;
    else if (strided_i) taken_o = !(gaudi3_i && on_sender_wq);
    else if (rdv) taken_o = on_write_wq;
    else if (fetch_add) taken_o = gaudi3_i && on_write_wq;
    else taken_o = nop || linear;
  end

  logic defined, widens;

  always_comb begin
    defined = operation_i <= 3'd3 || operation_i == hbl::OperationConvert;
    widens  = 1'b0;
    case (element_type_i)
      hbl::TypeInt8, hbl::TypeUint8, hbl::TypeInt16, hbl::TypeUint16, hbl::TypeInt32,
      hbl::TypeUint32, hbl::TypeBf16, hbl::TypeFp16, hbl::TypeFp32: ;
      hbl::TypeFp16ToFp32, hbl::TypeBf16ToFp32: widens = reduce_i;
      default: defined = 1'b0;
    endcase
  end

  // On either chip a bad opcode hides all else. After that, the lowest syndrome wins.

  logic [7:0] gaudi2_syndrome;
  logic misaligned, wrong_index;

  assign misaligned = (!is_inline && 1'(entry_i[`SWQE_LOCAL_ADDRESS])) || size[0] || remote_address_i != '0;
  // A read endpoint's entries carry the index of the ring that they were copied from.
  assign wrong_index = check_index_i && !nop && wq_type_i != hbl::WqTypeRead &&
      entry_i[`SWQE_INDEX] != index_i;

  always_comb begin
    if (opcode_i > 5'd15) gaudi2_syndrome = hbl::Gaudi2SyndromeOpcodeAbove15;
    else if (!taken_o && rdv) gaudi2_syndrome = hbl::Gaudi2SyndromeRendezvousOnWrongWq;
    else if (!taken_o && on_sender_wq) gaudi2_syndrome = hbl::Gaudi2SyndromeOpcodeRendezvousWq;
    else if (!taken_o && wq_type_i == hbl::WqTypeRead) gaudi2_syndrome = hbl::Gaudi2SyndromeOpcodeReadWq;
    else if (!taken_o) gaudi2_syndrome = hbl::Gaudi2SyndromeOpcodeWriteWq;
    else if (rdv && size == '0) gaudi2_syndrome = hbl::Gaudi2SyndromeRendezvousEmpty;
    else if (rdv && log_peer_ring_i < 5'd5) gaudi2_syndrome = hbl::Gaudi2SyndromePeerRingTooSmall;
    else if (write_rdv && size != (wide_i ? 32'd48 : 32'd16)) gaudi2_syndrome = hbl::Gaudi2SyndromeWriteRendezvousSize;
    else if (strided_i && !wide_i) gaudi2_syndrome = hbl::Gaudi2SyndromeStrideInNarrowWq;
    else if (entry_i[`SWQE_RESERVED]) gaudi2_syndrome = hbl::Gaudi2SyndromeReservedBit;
    else if (wrong_index) gaudi2_syndrome = hbl::Gaudi2SyndromeSendIndex;
    else if (widens && misaligned) gaudi2_syndrome = hbl::Gaudi2SyndromeWideningMisaligned;
    else if (widens && nop) gaudi2_syndrome = hbl::Gaudi2SyndromeWideningOpcode;
    else if (is_inline && read_rdv) gaudi2_syndrome = hbl::Gaudi2SyndromeInlineReadRendezvous;
    else if (is_inline && !linear && !write_rdv) gaudi2_syndrome = hbl::Gaudi2SyndromeInlineOpcode;
    else if (reduce_i && !defined) gaudi2_syndrome = hbl::Gaudi2SyndromeReductionUndefined;
    else if (entry_i[`SWQE_SOLICITED]) gaudi2_syndrome = hbl::Gaudi2SyndromeSolicited;
    else gaudi2_syndrome = '0;
  end

  logic [7:0] gaudi3_syndrome;
  logic unsupported;

  // A read keeps part of a number where other entries have sob_ctl.
  assign unsupported = entry_i[`GAUDI3_SWQE_READ_CLEAR] ||
      (entry_i[`GAUDI3_SWQE_SYNC_CONTROL] && posted_opcode != hbl::OpcodeReadRendezvous);

  always_comb begin
    if (opcode_i > 5'd15) gaudi3_syndrome = hbl::Gaudi3SyndromeOpcodeAbove15;
    else if (!taken_o && on_sender_wq) gaudi3_syndrome = hbl::Gaudi3SyndromeOpcodeRendezvousWq;
    else if (!taken_o && wq_type_i == hbl::WqTypeRead) gaudi3_syndrome = hbl::Gaudi3SyndromeOpcodeReadWq;
    else if (!taken_o) gaudi3_syndrome = hbl::Gaudi3SyndromeOpcodeWriteWq;
    else if (rdv && size == '0) gaudi3_syndrome = hbl::Gaudi3SyndromeRendezvousEmpty;
    else if (rdv && log_peer_ring_i < 5'd4) gaudi3_syndrome = hbl::Gaudi3SyndromePeerRingTooSmall;
    else if (write_rdv && size != (wide_i ? 32'd28 : 32'd16)) gaudi3_syndrome = hbl::Gaudi3SyndromeWriteRendezvousSize;
    else if (strided_i && !wide_i) gaudi3_syndrome = hbl::Gaudi3SyndromeStrideInNarrowWq;
    else if (widens && nop) gaudi3_syndrome = hbl::Gaudi3SyndromeWideningOpcode;
    else if (plain_i && !nop && posted_opcode != hbl::OpcodeWrite) gaudi3_syndrome = hbl::Gaudi3SyndromePlainOpcode;
    else if (plain_i && (widens || down_convert_i != '0)) gaudi3_syndrome = hbl::Gaudi3SyndromePlainConversion;
    else if (is_inline && read_rdv) gaudi3_syndrome = hbl::Gaudi3SyndromeInlineReadRendezvous;
    else if (fetch_add && size != '0) gaudi3_syndrome = hbl::Gaudi3SyndromeFetchAddSize;
    else if (fetch_add && remote_address_i != '0) gaudi3_syndrome = hbl::Gaudi3SyndromeFetchAddMisaligned;
    else if ((reduce_i && !defined) || down_convert_i == 2'd1) gaudi3_syndrome = hbl::Gaudi3SyndromeReductionUndefined;
    else if (unsupported) gaudi3_syndrome = hbl::Gaudi3SyndromeUnsupportedFlag;
    else gaudi3_syndrome = '0;
  end

  assign syndrome_o = gaudi3_i ? gaudi3_syndrome : gaudi2_syndrome;
endmodule
