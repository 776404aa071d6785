// Writes hbl.svh: the fields and constants that the RTL shares with the model, under their own
// names.
#include <bit>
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
#include "rtl_model/port/register_map.h"
#include "sim/gaudi/work.h"
#include "sim/probes/frame_layout.h"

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
#define NUMBER(prefix, space, name) \
  number(out, #prefix + std::string(#name).substr(1), static_cast<unsigned>(space::name))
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

// What only the whole port needs.
void write_port_fields(std::ostream& out) {
  FIELD(SWQE, gaudi2::swqe, kSyncAddress);
  FIELD(SWQE, gaudi2::swqe, kSyncCommand);
  FIELD(SWQE, gaudi2::swqe, kSyncData);

  FIELD(RWQE, rwqe, kCompletionType);
  FIELD(RWQE, rwqe, kIndex);
  FIELD(RWQE, rwqe, kOpcode);
  FIELD(RWQE, rwqe, kSize);
  FIELD(RWQE, gaudi2::rwqe, kSyncAddress);
  FIELD(RWQE, gaudi2::rwqe, kSyncCommand);
  FIELD(RWQE, gaudi2::rwqe, kSyncData);
  FIELD(RWQE, rwqe, kTag);

  FIELD(REQUESTER, requester, kAckRequestFrequency);
  FIELD(REQUESTER, requester, kBurst);
  FIELD(REQUESTER, requester, kCcMode);
  FIELD(REQUESTER, requester, kCompletingBasePsn);
  FIELD(REQUESTER, requester, kCompletingPsns);
  FIELD(REQUESTER, requester, kCq);
  FIELD(REQUESTER, requester, kDestinationIp);
  FIELD(REQUESTER, requester, kDestinationMac);
  FIELD(REQUESTER, requester, kDestinationQpn);
  FIELD(REQUESTER, requester, kEncapEnable);
  FIELD(REQUESTER, requester, kEncapId);
  FIELD(REQUESTER, requester, kError);
  FIELD(REQUESTER, requester, kExecutionIndex);
  FIELD(REQUESTER, requester, kFirstUnsentPsn);
  FIELD(REQUESTER, requester, kInWork);
  FIELD(REQUESTER, requester, kLogPeerRing);
  FIELD(REQUESTER, requester, kMtu);
  FIELD(REQUESTER, requester, kNakRetries);
  FIELD(REQUESTER, requester, kNextPsn);
  FIELD(REQUESTER, requester, kOldestUnackedPsn);
  FIELD(REQUESTER, requester, kPriority);
  FIELD(REQUESTER, requester, kPsnsSinceAckRequest);
  FIELD(REQUESTER, requester, kRemoteKey);
  FIELD(REQUESTER, requester, kRetiring);
  FIELD(REQUESTER, requester, kSchedulerQueue);
  FIELD(REQUESTER, requester, kSendingBasePsn);
  FIELD(REQUESTER, requester, kTimeoutRetries);
  FIELD(REQUESTER, requester, kTimerGranularity);
  FIELD(REQUESTER, requester, kWideEntries);
  FIELD(REQUESTER, requester, kWindow);

  FIELD(RESPONDER, responder, kAsid);
  FIELD(RESPONDER, responder, kCq);
  FIELD(RESPONDER, responder, kDestinationIp);
  FIELD(RESPONDER, responder, kDestinationMac);
  FIELD(RESPONDER, responder, kDestinationQpn);
  FIELD(RESPONDER, responder, kEcnCount);
  FIELD(RESPONDER, responder, kEncapEnable);
  FIELD(RESPONDER, responder, kEncapId);
  FIELD(RESPONDER, responder, kExpectedPsn);
  FIELD(RESPONDER, responder, kLocalKey);
  FIELD(RESPONDER, responder, kPriority);
  FIELD(RESPONDER, responder, kState);
  FIELD(RESPONDER, responder, kValid);

  FIELD(DOORBELL, doorbell, kPi);
  FIELD(DOORBELL, doorbell, kQpn);

  FIELD(EQE, eqe, kData);
  FIELD(EQE, eqe, kSubject);
  FIELD(EQE, eqe, kType);
  FIELD(EQE, eqe, kValid);
}

void write_port_constants(std::ostream& out) {
  namespace map = rtl::map;
  number(out, "Qps", regs::kQps);
  number(out, "QpBits", std::countr_zero(regs::kQps));
  number(out, "Commands", map::kCommands);
  number(out, "Counters", map::kCounters);
  constant(out, "SramBase", 64, kGaudi2.sram.base);
  constant(out, "SramBytes", 64, kGaudi2.sram.bytes);
  constant(out, "RegisterBase", 64, kGaudi2.register_base);
  CONSTANT(, 8, roce, kAckNoCredits);
  CONSTANT(, 8, roce, kSequenceNak);
  CONSTANT(, 8, frame, kUdpProtocol);
  CONSTANT(, 16, frame, kIpv4EtherType);
  CONSTANT(, 16, frame, kRocePort);

  CONSTANT(Page, 4, map::Page, kArguments);
  CONSTANT(Page, 4, map::Page, kCommands);
  CONSTANT(Page, 4, map::Page, kCqIndices);
  CONSTANT(Page, 4, map::Page, kDoorbells);

  NUMBER(Command, map::Command, kCq);
  NUMBER(Command, map::Command, kCqIndex);
  NUMBER(Command, map::Command, kDoorbell);
  NUMBER(Command, map::Command, kEventQueue);
  NUMBER(Command, map::Command, kFifo);
  NUMBER(Command, map::Command, kInvalidate);
  NUMBER(Command, map::Command, kLink);
  NUMBER(Command, map::Command, kMmu);
  NUMBER(Command, map::Command, kPort);
  NUMBER(Command, map::Command, kRequester);
  NUMBER(Command, map::Command, kResponder);
  NUMBER(Command, map::Command, kRoots);
  NUMBER(Command, map::Command, kTunnel);
  NUMBER(Command, map::Command, kWorkQueues);

  CONSTANT(Status, 9, map::Status, kCauses);
  CONSTANT(Status, 9, map::Status, kCounters);
  CONSTANT(Status, 9, map::Status, kFaultAddress);
  CONSTANT(Status, 9, map::Status, kFaultAsid);
  CONSTANT(Status, 9, map::Status, kRefusal);

  NUMBER(Cause, map::Cause, kBusError);
  NUMBER(Cause, map::Cause, kEvent);
  NUMBER(Cause, map::Cause, kFault);
  NUMBER(Cause, map::Cause, kRefusal);

  CONSTANT(Refusal, 3, map::Refusal, kOpcode);
  CONSTANT(Refusal, 3, map::Refusal, kReduction);
  CONSTANT(Refusal, 3, map::Refusal, kRendezvous);
  CONSTANT(Refusal, 3, map::Refusal, kStride);

  NUMBER(Counter, map::Counter, kContextMisses);
  NUMBER(Counter, map::Counter, kMmuFaults);
  NUMBER(Counter, map::Counter, kRequesterAccesses);
  NUMBER(Counter, map::Counter, kResponderAccesses);
  NUMBER(Counter, map::Counter, kStaleAcks);
  NUMBER(Counter, map::Counter, kTimeouts);
  NUMBER(Counter, map::Counter, kTlbHits);
  NUMBER(Counter, map::Counter, kTlbMisses);

  CONSTANT(Event, 4, eqe::Type, kCqError);
  CONSTANT(Event, 4, eqe::Type, kFifoOverrun);
  CONSTANT(Event, 4, eqe::Type, kLinkChange);
  CONSTANT(Event, 4, eqe::Type, kQpError);

  CONSTANT(State, 2, responder::State, kError);
  CONSTANT(State, 2, responder::State, kOpen);
  CONSTANT(State, 2, responder::State, kResync);

  CONSTANT(Bth, 8, PacketKind, kAck);
  CONSTANT(Bth, 8, PacketKind, kReadRendezvous);
  CONSTANT(Bth, 8, PacketKind, kStrideWrite);
  CONSTANT(Bth, 8, PacketKind, kWrite);
  CONSTANT(Bth, 8, PacketKind, kWriteRendezvous);

  SYNDROME(AckInvalidQp);
  SYNDROME(KeyMismatch);
  SYNDROME(NakRetries);
  SYNDROME(ReceiveIndex);
  SYNDROME(ReceiveOpcodeWriteWq);
  SYNDROME(ScheduledInvalidQp);
  SYNDROME(TimeoutRetries);
  SYNDROME(TunnelEmpty);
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
  hblsim::write_port_fields(out);
  out << "\n// verilator lint_off UNUSEDPARAM\npackage hbl;\n";
  hblsim::write_constants(out);
  hblsim::write_syndromes(out);
  hblsim::write_port_constants(out);
  out << "endpackage\n// verilator lint_on UNUSEDPARAM\n\n`endif\n";
  return out.flush() ? 0 : 1;
}
