// x86-64 instructions, decoded by Zydis, and the registers of an interrupted thread.
#pragma once

#include <Zydis/Zydis.h>
#include <ucontext.h>

#include <array>
#include <cstdint>
#include <span>

namespace hblsim::preload {

struct Decoded {
  // False if the bytes at `address` are no instruction.
  bool decode(std::uintptr_t address);

  std::span<const ZydisDecodedOperand> operands() const {
    return {all_operands.data(), instruction.operand_count};
  }

  ZydisDecodedInstruction instruction;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> all_operands;
};

// For loops, whose instructions come again and again. Null if there is none. It needs a time slice,
// and is valid until the next call.
const Decoded* decode_again(std::uintptr_t address);

// Not so for the operand of lea.
inline bool is_memory(const ZydisDecodedOperand& operand) {
  return operand.type == ZYDIS_OPERAND_TYPE_MEMORY && operand.mem.type == ZYDIS_MEMOP_TYPE_MEM;
}
inline bool reads(const ZydisDecodedOperand& operand) {
  return (operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0;
}
inline bool writes(const ZydisDecodedOperand& operand) {
  return (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
}

// The place in mcontext_t::gregs of the whole of a general register; -1 for any other kind.
int greg_index(ZydisRegister reg);

std::uintptr_t address_of(const ZydisDecodedOperandMem& memory, const ucontext_t& context,
                          unsigned instruction_bytes);

// Has Linux read up to 8 bytes, so that a bad address is left for the program's own instruction to
// fault on. Gives 0 or a negated errno. It needs a time slice.
long try_to_read(std::uintptr_t address, std::size_t bytes, std::uint64_t& value);

}  // namespace hblsim::preload
