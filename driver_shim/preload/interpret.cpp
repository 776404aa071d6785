#include "driver_shim/preload/interpret.h"

#include <array>
#include <cstring>
#include <optional>

#include "driver_shim/preload/decode.h"
#include "driver_shim/preload/shared_pages.h"

namespace hblsim::preload {
namespace {

constexpr greg_t kCarry = 0x1;
constexpr greg_t kParity = 0x4;
constexpr greg_t kAdjust = 0x10;
constexpr greg_t kZero = 0x40;
constexpr greg_t kSign = 0x80;
constexpr greg_t kOverflow = 0x800;

constexpr std::uint64_t mask_of(unsigned bits) { return ~std::uint64_t{0} >> (64 - bits); }

// Of a general register other than ah, bh, ch and dh; else -1.
int place_of(const ZydisDecodedOperand& operand) {
  if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER) return -1;
  const bool high_byte =
      operand.reg.value >= ZYDIS_REGISTER_AH && operand.reg.value <= ZYDIS_REGISTER_BH;
  return high_byte ? -1 : greg_index(operand.reg.value);
}

// An immediate comes with its sign extended.
std::optional<std::uint64_t> value_of(const Decoded& decoded, unsigned n,
                                      const ucontext_t& context) {
  const ZydisDecodedOperand& operand = decoded.all_operands[n];
  if (operand.type == ZYDIS_OPERAND_TYPE_IMMEDIATE) return operand.imm.value.u;
  if (place_of(operand) >= 0)
    return context.uc_mcontext.gregs[place_of(operand)] & mask_of(operand.size);
  if (!is_memory(operand) || operand.mem.segment == ZYDIS_REGISTER_GS) return std::nullopt;
  std::uint64_t value = 0;
  const std::uintptr_t address = address_of(operand.mem, context, decoded.instruction.length);
  const std::size_t bytes = operand.size / 8U;
  if (is_shared(address, bytes)) {
    std::memcpy(&value, reinterpret_cast<const void*>(address), bytes);
    return value;
  }
  return try_to_read(address, bytes, value) == 0 ? std::optional(value) : std::nullopt;
}

bool move(const Decoded& decoded, ucontext_t& context) {
  const ZydisDecodedOperand& to = decoded.all_operands[0];
  // A detour cannot move the stack that it stands on.
  if (place_of(to) < 0 || place_of(to) == REG_RSP) return false;
  std::optional<std::uint64_t> value = value_of(decoded, 1, context);
  if (!value) return false;
  if (const ZydisMnemonic kind = decoded.instruction.mnemonic;
      kind == ZYDIS_MNEMONIC_MOVSX || kind == ZYDIS_MNEMONIC_MOVSXD) {
    const std::uint64_t sign = std::uint64_t{1} << (decoded.all_operands[1].size - 1);
    value = (*value ^ sign) - sign;
  }
  // A write to a 32-bit register clears its upper half; narrower ones leave the rest.
  greg_t& whole = context.uc_mcontext.gregs[place_of(to)];
  const std::uint64_t kept = to.size < 32 ? whole & ~mask_of(to.size) : 0;
  whole = static_cast<greg_t>(kept | (*value & mask_of(to.size)));
  return true;
}

bool compare(const Decoded& decoded, ucontext_t& context) {
  const std::optional<std::uint64_t> left = value_of(decoded, 0, context);
  const std::optional<std::uint64_t> right = value_of(decoded, 1, context);
  if (!left || !right) return false;
  const unsigned bits = decoded.all_operands[0].size;
  const std::uint64_t a = *left;
  const std::uint64_t b = *right & mask_of(bits);
  const bool subtracts = decoded.instruction.mnemonic == ZYDIS_MNEMONIC_CMP;
  const std::uint64_t result = (subtracts ? a - b : a & b) & mask_of(bits);
  const auto if_top = [&](std::uint64_t word, greg_t flag) {
    return (word >> (bits - 1) & 1) != 0 ? flag : 0;
  };
  greg_t flags = (result == 0 ? kZero : 0) | if_top(result, kSign) |
                 (__builtin_parityll(result & 0xff) == 0 ? kParity : 0);
  if (subtracts) {
    flags |= (a < b ? kCarry : 0) | if_top((a ^ b) & (a ^ result), kOverflow) |
             (static_cast<greg_t>(a ^ b ^ result) & kAdjust);
  }
  greg_t& all = context.uc_mcontext.gregs[REG_EFL];
  all = (all & ~(kCarry | kParity | kAdjust | kZero | kSign | kOverflow)) | flags;
  return true;
}

// `code` is the low digit of a conditional jump's opcode.
bool holds(unsigned code, greg_t flags) {
  const auto is = [&](greg_t any) { return (flags & any) != 0; };
  const bool less = is(kSign) != is(kOverflow);
  const std::array conditions{is(kOverflow), is(kCarry),  is(kZero), is(kCarry | kZero),
                              is(kSign),     is(kParity), less,      less || is(kZero)};
  return conditions[code / 2] != (code % 2 == 1);
}

bool jump(const Decoded& decoded, ucontext_t& context) {
  const ZydisDecodedInstruction& instruction = decoded.instruction;
  const unsigned family = instruction.opcode & 0xf0U;
  const bool conditional =
      instruction.meta.category == ZYDIS_CATEGORY_COND_BR && (family == 0x70 || family == 0x80);
  const ZydisDecodedOperand& target = decoded.all_operands[0];
  if ((!conditional && instruction.mnemonic != ZYDIS_MNEMONIC_JMP) ||
      target.type != ZYDIS_OPERAND_TYPE_IMMEDIATE) {
    return false;
  }
  greg_t* const registers = context.uc_mcontext.gregs;
  if (!conditional || holds(instruction.opcode & 0xfU, registers[REG_EFL]))
    registers[REG_RIP] += target.imm.value.s;
  return true;
}

bool carry_out(const Decoded& decoded, ucontext_t& context) {
  switch (decoded.instruction.mnemonic) {
    case ZYDIS_MNEMONIC_NOP:
    case ZYDIS_MNEMONIC_PAUSE:
    case ZYDIS_MNEMONIC_LFENCE:
    case ZYDIS_MNEMONIC_MFENCE:
      return true;
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVZX:
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
      return move(decoded, context);
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_TEST:
      return compare(decoded, context);
    default:
      return jump(decoded, context);
  }
}

}  // namespace

bool interpret(ucontext_t& context) {
  greg_t& at = context.uc_mcontext.gregs[REG_RIP];
  const Decoded* const decoded = decode_again(at);
  if (decoded == nullptr || decoded->instruction.address_width != 64 ||
      !carry_out(*decoded, context)) {
    return false;
  }
  at += decoded->instruction.length;
  return true;
}

}  // namespace hblsim::preload
