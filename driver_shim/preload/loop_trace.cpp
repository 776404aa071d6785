#include "driver_shim/preload/loop_trace.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <span>

#include "driver_shim/preload/decode.h"
#include "driver_shim/preload/emulate.h"
#include "driver_shim/preload/traps.h"

namespace hblsim::preload {
namespace {

std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) * 0x9e37'79b9'7f4a'7c15;
  return hash ^ hash >> 29;
}

std::uint64_t hash_registers(const ucontext_t& context) {
  constexpr greg_t kArithmeticFlags = 0xcd5;
  const greg_t* registers = context.uc_mcontext.gregs;
  std::uint64_t hash = registers[REG_EFL] & kArithmeticFlags;
  for (int i = 0; i <= REG_RIP; ++i) hash = mix(hash, registers[i]);
  const _libc_fpstate& floats = *context.uc_mcontext.fpregs;
  std::array<std::uint64_t, (sizeof floats._st + sizeof floats._xmm) / 8> words;
  std::memcpy(words.data(), floats._st, sizeof floats._st);
  std::memcpy(&words[sizeof floats._st / 8], floats._xmm, sizeof floats._xmm);
  for (const std::uint64_t word : words) hash = mix(hash, word);
  return hash;
}

// Not by memcpy: AddressSanitizer's own faults on its shadow memory, which a loop may well write.
std::uint64_t content(std::uintptr_t address, std::size_t bytes) {
  std::uint64_t value = 0;
  for (const std::uint8_t byte :
       std::span(reinterpret_cast<const volatile std::uint8_t*>(address), bytes))
    value = value << 8 | byte;
  return value;
}

bool would_fault(std::uintptr_t address, std::size_t bytes) {
  std::uint64_t value = 0;
  return try_to_read(address, bytes, value) == -EFAULT;
}

// Instructions that reach beyond registers and memory, or would let the trap flag escape.
bool defeats_proof(const ZydisDecodedInstruction& instruction) {
  switch (instruction.meta.category) {
    case ZYDIS_CATEGORY_SYSCALL:
    case ZYDIS_CATEGORY_SYSTEM:
    case ZYDIS_CATEGORY_INTERRUPT:
    case ZYDIS_CATEGORY_STRINGOP:
    case ZYDIS_CATEGORY_RDRAND:
    case ZYDIS_CATEGORY_RDSEED:
    case ZYDIS_CATEGORY_AVX2GATHER:
    case ZYDIS_CATEGORY_GATHER:
    case ZYDIS_CATEGORY_SCATTER:
      return true;
    default:
      return instruction.mnemonic == ZYDIS_MNEMONIC_PUSHFQ ||
             instruction.mnemonic == ZYDIS_MNEMONIC_POPFQ;
  }
}

}  // namespace

bool LoopTrace::describe(Step& step, const ucontext_t& context) {
  const Decoded* const decoded = is_shim_code(step.address) ? nullptr : decode_again(step.address);
  if (decoded == nullptr) return false;
  const ZydisDecodedInstruction& instruction = decoded->instruction;
  if (defeats_proof(instruction)) return false;
  if (instruction.mnemonic == ZYDIS_MNEMONIC_NOP) return true;
  step.compares =
      instruction.mnemonic == ZYDIS_MNEMONIC_CMP || instruction.mnemonic == ZYDIS_MNEMONIC_TEST;
  std::size_t accesses = 0;
  for (const ZydisDecodedOperand& operand : decoded->operands()) {
    if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER && greg_index(operand.reg.value) >= 0) {
      step.compared = mix(step.compared, context.uc_mcontext.gregs[greg_index(operand.reg.value)]);
    }
    if (!is_memory(operand)) continue;
    Access access{address_of(operand.mem, context, instruction.length), operand.size / 8U,
                  writes(operand)};
    const bool pushes = access.writes && operand.visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
                        operand.mem.base == ZYDIS_REGISTER_RSP;
    if (pushes) access.address -= access.bytes;
    if (accesses == step.accesses.size() || access.bytes > (access.writes ? 8 : 64) ||
        access.address < kPageBytes || is_trapped(access.address) ||
        (access.writes && would_fault(access.address, access.bytes))) {
      return false;
    }
    if (access.writes) access.before = content(access.address, access.bytes);
    step.accesses[accesses++] = access;
  }
  return true;
}

// Whether a step of the iteration before `end` writes what `access` touches.
bool LoopTrace::iteration_writes(const Access& access, std::size_t end) const {
  for (std::size_t i = iteration_start_; i < end; ++i) {
    for (const Access& other : steps_[i].accesses) {
      if (other.writes && other.address <= access.address &&
          access.address + access.bytes <= other.address + other.bytes) {
        return true;
      }
    }
  }
  return false;
}

bool LoopTrace::iteration_restores_memory() const {
  for (std::size_t i = iteration_start_; i < count_; ++i) {
    for (const Access& access : steps_[i].accesses) {
      const bool first_write = access.writes && !iteration_writes(access, i);
      if (first_write && content(access.address, access.bytes) != access.before) return false;
    }
  }
  return true;
}

bool LoopTrace::polls() {
  std::size_t period = 1;
  while (2 * period <= count_ &&
         steps_[count_ - 1 - period].address != steps_[count_ - 1].address) {
    ++period;
  }
  if (2 * period > count_) return false;
  iteration_start_ = count_ - period;
  const auto reads_foreign_word = [&](const Step& step) {
    const Access& access = step.accesses[0];
    return access.bytes > 0 && !iteration_writes(access, count_);
  };
  bool found = false;
  for (std::size_t i = iteration_start_; i < count_; ++i) {
    const Step& step = steps_[i];
    const Step& earlier = steps_[i - period];
    if (step.address != earlier.address ||
        step.accesses[0].address != earlier.accesses[0].address) {
      return false;
    }
    if (!step.compares || step.compared != earlier.compared) continue;
    const bool from_memory = step.accesses[0].bytes > 0;
    found |= from_memory ? reads_foreign_word(step)
                         : reads_foreign_word(steps_[i - 1]) ||
                               (i >= 2 && reads_foreign_word(steps_[i - 2]));
  }
  return found;
}

LoopTrace::Verdict LoopTrace::step(const ucontext_t& context) {
  const auto address = static_cast<std::uintptr_t>(context.uc_mcontext.gregs[REG_RIP]);
  const std::uint64_t registers = hash_registers(context);
  for (iteration_start_ = count_; iteration_start_-- > 0;) {
    const Step& earlier = steps_[iteration_start_];
    if (earlier.address == address && earlier.registers == registers &&
        iteration_restores_memory()) {
      return Verdict::kIdle;
    }
  }
  if (count_ == steps_.size()) return polls() ? Verdict::kPolling : Verdict::kOther;
  Step& next = steps_[count_++];
  next = {address, registers};
  return describe(next, context) ? Verdict::kUndecided : Verdict::kOther;
}

void LoopTrace::watch_reads(channel::Slot& slot) {
  for (std::size_t i = iteration_start_; i < count_; ++i) {
    seen_before_[steps_[i].address % seen_before_.size()] = true;
    for (const Access& access : steps_[i].accesses) {
      auto* const end = slot.watches.begin() + slot.watch_count;
      const bool known = std::any_of(slot.watches.begin(), end, [&](const channel::Watch& watch) {
        return watch.address == access.address && watch.bytes >= access.bytes;
      });
      if (access.bytes == 0 || known || end == slot.watches.end()) continue;
      slot.watches[slot.watch_count++] = {access.address, access.bytes,
                                          channel::Watch::Space::kProcess};
    }
  }
}

}  // namespace hblsim::preload
