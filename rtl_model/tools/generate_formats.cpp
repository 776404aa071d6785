// Writes hbl.svh: the fields and constants that the RTL shares with the model, under their own
// names.
#include <cctype>
#include <fstream>
#include <iostream>
#include <string>
#include <string_view>

#include "formats/gaudi2.h"
#include "formats/gaudi3.h"
#include "formats/page_table.h"
#include "formats/qp_context.h"
#include "formats/queues.h"
#include "formats/registers.h"
#include "rtl_model/blocks/cq_kind.h"
#include "sim/gaudi/work.h"

namespace hblsim {
namespace {

using namespace formats;

// kLocalPi gives _LOCAL_PI.
std::string shout(std::string_view name) {
  std::string result;
  for (const char letter : name.substr(1)) {
    if (std::isupper(letter) != 0) result += '_';
    result += static_cast<char>(std::toupper(letter));
  }
  return result;
}

void field(std::ostream& out, std::string_view prefix, std::string_view name, Field bits) {
  out << "`define " << prefix << shout(name) << ' ' << bits.lsb + bits.width - 1 << ':' << bits.lsb
      << '\n';
}

void constant(std::ostream& out, std::string_view name, unsigned width, std::uint64_t value) {
  out << "  localparam logic [" << width - 1 << ":0] " << name << " = " << width << "'h" << std::hex
      << value << std::dec << ";\n";
}

void number(std::ostream& out, std::string_view name, std::uint64_t value) {
  out << "  localparam int " << name << " = " << value << ";\n";
}

// Six 6-bit shifts, hop 0 lowest, and below them the last hop, in 3 bits.
std::uint64_t hops_of(const PageTableLayout& tables) {
  std::uint64_t shifts = 0;
  for (unsigned hop = 0; hop < tables.hops; ++hop)
    shifts |= std::uint64_t{tables.shifts[hop]} << 6 * hop;
  return shifts << 3 | (tables.hops - 1);
}

// The hops, and below them the mask of a table's index, in 9 bits.
void layout(std::ostream& out, std::string_view name, const PageTableLayout& tables) {
  constant(out, name, 48, hops_of(tables) << 9 | (tables.entries - 1));
}

// The low byte of the syndrome on each chip that checks for the error. With no chip in its name, a
// constant has the value that hblsim 0.1 gave it.
void syndromes(std::ostream& out, const std::string& name, QpError error) {
  if (const Checks legacy{Chip::kGaudi2, true}; legacy.on(error)) {
    constant(out, "Syndrome" + name, 8, legacy.syndrome(error));
  }
  for (const Chip chip : {Chip::kGaudi2, Chip::kGaudi3}) {
    if (!Checks{chip}.on(error)) continue;
    constant(out, (chip == Chip::kGaudi2 ? "Gaudi2Syndrome" : "Gaudi3Syndrome") + name, 8,
             syndrome(chip, error) % 256);
  }
}

#define FIELD(prefix, space, name) field(out, #prefix, #name, space::name)
#define CONSTANT(prefix, width, space, name) \
  constant(out, #prefix + std::string(#name).substr(1), width, static_cast<unsigned>(space::name))
#define SYNDROME(name) syndromes(out, #name, QpError::k##name)

void write_fields(std::ostream& out) {
  FIELD(SWQE, swqe, kOpcode);
  FIELD(SWQE, swqe, kInline);
  FIELD(SWQE, swqe, kAckRequest);
  FIELD(SWQE, swqe, kSize);
  FIELD(SWQE, swqe, kLocalAddress);
  FIELD(SWQE, swqe, kInlineRemoteAddress);
  FIELD(SWQE, swqe, kRemoteAddress);
  FIELD(SWQE, swqe, kTag);
  FIELD(SWQE, swqe, kSignalWord);
  FIELD(SWQE, swqe, kCompletionType);
  FIELD(SWQE, swqe, kStride1);
  FIELD(SWQE, swqe, kStride2);
  FIELD(SWQE, swqe, kStride3);
  FIELD(SWQE, swqe, kStride4);
  FIELD(SWQE, swqe, kCount1);
  FIELD(SWQE, swqe, kCount2);
  FIELD(SWQE, swqe, kCount3);
  FIELD(SWQE, swqe, kCount4);
  FIELD(SWQE, swqe, kStrideSize);

  FIELD(SWQE, gaudi2::swqe, kReserved);
  FIELD(SWQE, gaudi2::swqe, kIndex);
  FIELD(SWQE, gaudi2::swqe, kReduction);
  FIELD(SWQE, gaudi2::swqe, kReductionEnable);
  FIELD(SWQE, gaudi2::swqe, kReductionType);
  FIELD(SWQE, gaudi2::swqe, kReductionOperation);
  FIELD(SWQE, gaudi2::swqe, kReductionRounding);
  FIELD(SWQE, gaudi2::swqe, kSolicited);

  FIELD(GAUDI3_SWQE, gaudi3::swqe, kSyncControl);
  FIELD(GAUDI3_SWQE, gaudi3::swqe, kReductionEnable);
  FIELD(GAUDI3_SWQE, gaudi3::swqe, kReductionOperation);
  FIELD(GAUDI3_SWQE, gaudi3::swqe, kReductionRounding);
  FIELD(GAUDI3_SWQE, gaudi3::swqe, kReductionType);
  FIELD(GAUDI3_SWQE, gaudi3::swqe, kDownConvert);
  FIELD(GAUDI3_SWQE, gaudi3::swqe, kReadClear);
  FIELD(GAUDI3_SWQE, gaudi3::swqe, kReadRemotePiLow);
  FIELD(GAUDI3_SWQE, gaudi3::swqe, kReadRemotePiHigh);
  FIELD(GAUDI3_SWQE, gaudi3::swqe, kWriteRemotePi);

  FIELD(REQUESTER, requester, kAsid);
  FIELD(REQUESTER, requester, kCi);
  FIELD(REQUESTER, requester, kLastIndex);
  FIELD(REQUESTER, requester, kLocalPi);
  FIELD(REQUESTER, requester, kWqType);
  FIELD(REQUESTER, requester, kTrust);
  FIELD(REQUESTER, requester, kValid);

  FIELD(CQE, cqe, kQpn);
  FIELD(CQE, cqe, kRequester);
  FIELD(CQE, cqe, kValid);
  FIELD(CQE, cqe, kWqeIndex);
  FIELD(CQE, cqe, kTag);
  FIELD(CQE, cqe, kData);

  FIELD(PTE, pte, kPresent);
  FIELD(PTE, pte, kReadOnly);
  FIELD(PTE, pte, kLast);
  FIELD(PTE, pte, kFrame);
}

void write_constants(std::ostream& out) {
  number(out, "RequesterBits", 8 * requester::kBytes);
  number(out, "ResponderBits", 8 * responder::kBytes);
  number(out, "SwqeBytes", swqe::kBytes);
  number(out, "SwqeWideBytes", swqe::kWideBytes);
  number(out, "SwqeInlineOffset", swqe::kInlineOffset);
  number(out, "CqeBytes", cqe::kBytes);
  number(out, "Cqs", regs::kCqs);

  layout(out, "HostTables4K", kHostTables4K);
  layout(out, "HostTables64K", kHostTables64K);
  layout(out, "DeviceTables", kGaudi2.device_tables);
  constant(out, "DevicePageBytes", 64, kGaudi2.device_tables.packed_page_bytes);
  constant(out, "DeviceVirtualBase", 64, kGaudi2.device_virtual.base);
  constant(out, "DeviceVirtualBytes", 64, kGaudi2.device_virtual.bytes);

  const PageTableLayout& tables = kGaudi3.device_tables;
  constant(out, "Gaudi3DeviceHops", 39, hops_of(tables));
  constant(out, "Gaudi3DeviceMask", 10, tables.entries - 1);
  constant(out, "Gaudi3DeviceLastMask", 10, tables.index(~std::uint64_t{0}, tables.hops - 1));
  constant(out, "Gaudi3DeviceVirtualBase", 64, kGaudi3.device_virtual.base);
  constant(out, "Gaudi3DeviceVirtualBytes", 64, kGaudi3.device_virtual.bytes);
  constant(out, "Gaudi3SyncLong", 32, 1U << (gaudi3::swqe::kSyncLong.lsb - swqe::kSignalWord.lsb));

  CONSTANT(WqType, 2, wq_type, kWrite);
  CONSTANT(WqType, 2, wq_type, kRead);
  CONSTANT(WqType, 2, wq_type, kRendezvous);

  CONSTANT(Opcode, 5, opcode, kNop);
  CONSTANT(Opcode, 5, opcode, kWrite);
  CONSTANT(Opcode, 5, opcode, kLocalStride);
  CONSTANT(Opcode, 5, opcode, kStride);
  CONSTANT(Opcode, 5, opcode, kWriteRendezvous);
  CONSTANT(Opcode, 5, opcode, kReadRendezvous);
  CONSTANT(Opcode, 5, opcode, kFetchAdd);
  CONSTANT(Opcode, 5, opcode, kDualStride);

  CONSTANT(Operation, 3, reduction::Operation, kConvert);

  CONSTANT(Type, 4, reduction::Type, kInt8);
  CONSTANT(Type, 4, reduction::Type, kInt16);
  CONSTANT(Type, 4, reduction::Type, kInt32);
  CONSTANT(Type, 4, reduction::Type, kUint8);
  CONSTANT(Type, 4, reduction::Type, kUint16);
  CONSTANT(Type, 4, reduction::Type, kUint32);
  CONSTANT(Type, 4, reduction::Type, kBf16);
  CONSTANT(Type, 4, reduction::Type, kFp32);
  CONSTANT(Type, 4, reduction::Type, kFp16);
  CONSTANT(Type, 4, reduction::Type, kFp16ToFp32);
  CONSTANT(Type, 4, reduction::Type, kBf16ToFp32);

  CONSTANT(Verb, 2, Verb, kNop);
  CONSTANT(Verb, 2, Verb, kWrite);
  CONSTANT(Verb, 2, Verb, kWriteRendezvous);
  CONSTANT(Verb, 2, Verb, kReadRendezvous);

  CONSTANT(Cq, 2, rtl::CqKind, kAppend);
  CONSTANT(Cq, 2, rtl::CqKind, kConsumed);
  CONSTANT(Cq, 2, rtl::CqKind, kSetup);
}

void write_syndromes(std::ostream& out) {
  SYNDROME(DoorbellInvalidQp);
  SYNDROME(DoorbellAsid);
  SYNDROME(DoorbellTrust);
  SYNDROME(DoorbellIndex);
  SYNDROME(DoorbellReadWq);
  SYNDROME(OpcodeAbove15);
  SYNDROME(RendezvousOnWrongWq);
  SYNDROME(OpcodeRendezvousWq);
  SYNDROME(OpcodeReadWq);
  SYNDROME(OpcodeWriteWq);
  SYNDROME(WriteEmpty);
  SYNDROME(StrideEmpty);
  SYNDROME(RendezvousEmpty);
  SYNDROME(WriteTooLarge);
  SYNDROME(StrideTooLarge);
  SYNDROME(PeerRingTooSmall);
  SYNDROME(WriteRendezvousSize);
  SYNDROME(ReadRendezvousSize);
  SYNDROME(InlineSize);
  SYNDROME(StrideInNarrowWq);
  SYNDROME(ReservedBit);
  SYNDROME(SendIndex);
  SYNDROME(SizeBelowStride);
  SYNDROME(WideningMisaligned);
  SYNDROME(WideningOpcode);
  SYNDROME(ReductionNotEnabled);
  SYNDROME(InlineReadRendezvous);
  SYNDROME(InlineOpcode);
  SYNDROME(ReductionUndefined);
  SYNDROME(StrideSizeZero);
  SYNDROME(PartialElement);
  SYNDROME(Solicited);
  SYNDROME(FetchAddSize);
  SYNDROME(FetchAddMisaligned);
  SYNDROME(UnsupportedFlag);
  SYNDROME(PlainOpcode);
  SYNDROME(PlainConversion);
}

}  // namespace
}  // namespace hblsim

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: generate_formats FILE.svh\n";
    return 2;
  }
  std::ofstream out(argv[1]);
  out << "// Generated from formats/ by hblsim's build. A macro is the bit range of a field.\n"
         "`ifndef HBL_SVH\n`define HBL_SVH\n\n";
  hblsim::write_fields(out);
  out << "\n// verilator lint_off UNUSEDPARAM\npackage hbl;\n";
  hblsim::write_constants(out);
  hblsim::write_syndromes(out);
  out << "endpackage\n// verilator lint_on UNUSEDPARAM\n\n`endif\n";
  return out.flush() ? 0 : 1;
}
