#include "driver_shim/preload/decode.h"

#include <sys/uio.h>

#include <algorithm>
#include <cerrno>

#include "driver_shim/preload/detour.h"
#include "driver_shim/preload/lockstep.h"

namespace hblsim::preload {

bool Decoded::decode(std::uintptr_t address) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  // Zydis reads no further than the instruction's last byte.
  return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, original_code(address),
                                             ZYDIS_MAX_INSTRUCTION_LENGTH, &instruction,
                                             all_operands.data()));
}

const Decoded* decode_again(std::uintptr_t address) {
  struct Known {
    std::uintptr_t address;
    std::array<std::uint8_t, ZYDIS_MAX_INSTRUCTION_LENGTH> code;
    Decoded decoded;
  };
  static std::array<Known, 64> all;
  Known& known = all[address % all.size()];
  const std::uint8_t* const code = original_code(address);
  const std::uint8_t& length = known.decoded.instruction.length;
  // Other code may since have been loaded there.
  if (known.address != address ||
      std::mismatch(code, code + length, known.code.begin()).first != code + length) {
    known.address = known.decoded.decode(address) ? address : 0;
    if (known.address == 0) return nullptr;
    std::copy_n(code, length, known.code.begin());
  }
  return &known.decoded;
}

int greg_index(ZydisRegister reg) {
  static constexpr std::array<int, 16> kPlaces{REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                               REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                               REG_R12, REG_R13, REG_R14, REG_R15};
  const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
  const bool general = whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15;
  return general ? kPlaces[whole - ZYDIS_REGISTER_RAX] : -1;
}

std::uintptr_t address_of(const ZydisDecodedOperandMem& memory, const ucontext_t& context,
                          unsigned instruction_bytes) {
  const greg_t* registers = context.uc_mcontext.gregs;
  const auto value_of = [&](ZydisRegister reg) -> std::uintptr_t {
    if (reg == ZYDIS_REGISTER_RIP) return registers[REG_RIP] + instruction_bytes;
    const int index = reg == ZYDIS_REGISTER_NONE ? -1 : greg_index(reg);
    return index < 0 ? 0 : registers[index];
  };
  const auto segment = memory.segment == ZYDIS_REGISTER_FS
                           ? reinterpret_cast<std::uintptr_t>(__builtin_thread_pointer())
                           : 0;
  return segment + value_of(memory.base) + value_of(memory.index) * memory.scale +
         memory.disp.value;
}

long try_to_read(std::uintptr_t address, std::size_t bytes, std::uint64_t& value) {
  const iovec into{&value, bytes};
  const iovec from{reinterpret_cast<void*>(address), bytes};
  const long got = sys(SYS_process_vm_readv, self.slot->pid, &into, 1, &from, 1, 0);
  if (got < 0) return got;
  return got == static_cast<long>(bytes) ? 0 : -EFAULT;
}

}  // namespace hblsim::preload
