// Runs an instruction on ordinary memory, again on a trapped page through the shim's emulator, and
// again in its interpreter. The CPU is the judge: all must leave the same registers and bytes.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/mman.h>

#include <csetjmp>
#include <optional>
#include <stdexcept>

#include "driver_shim/preload/clocks.h"
#include "driver_shim/preload/decode.h"
#include "driver_shim/preload/detour.h"
#include "driver_shim/preload/emulate.h"
#include "driver_shim/preload/interpret.h"
#include "driver_shim/preload/lockstep.h"
#include "driver_shim/preload/shared_pages.h"
#include "driver_shim/preload/traps.h"
#include "tests/fuzz/targets.h"

namespace hblsim::fuzz {
namespace {

using preload::kPageBytes;
using Page = std::array<std::uint8_t, kPageBytes>;

struct Memory {
  Page code;
  Page guard_below;
  Page data;
  Page guard_above;
};
alignas(kPageBytes) Memory memory;

constexpr greg_t kArithmeticFlags = 0x8d5;
constexpr greg_t kDirectionFlag = 0x400;

struct Machine {
  bool operator==(const Machine&) const = default;

  std::array<greg_t, REG_RCX + 1> general{};  // all but rsp
  greg_t flags = 0;
  greg_t next = 0;  // the address of the breakpoint that it came to
  std::array<std::uint8_t, 256> vectors{};
  Page data{};
};

Machine machine;  // its `data` is what the trapped page holds
bool trapping = false;
sigjmp_buf escape;
enum Ending { kStarting, kFinished, kFaulted, kRefused };

std::uint8_t* byte_at(std::uintptr_t address) {
  const std::uintptr_t offset = address - reinterpret_cast<std::uintptr_t>(memory.data.data());
  if (offset >= kPageBytes) siglongjmp(escape, kFaulted);
  return &machine.data[offset];
}

// The code is a breakpoint, the instruction, and another breakpoint.
void on_signal(int signal, siginfo_t* info, void* interrupted) {
  auto& context = *static_cast<ucontext_t*>(interrupted);
  greg_t* const registers = context.uc_mcontext.gregs;
  if (signal == SIGSEGV && trapping && preload::emulate(*info, context)) return;
  if (signal != SIGTRAP) siglongjmp(escape, kFaulted);
  if (registers[REG_RIP] == reinterpret_cast<greg_t>(&memory.code[1])) {
    std::ranges::copy(machine.general, registers);
    registers[REG_EFL] = (registers[REG_EFL] & ~kArithmeticFlags) | machine.flags;
    std::memcpy(context.uc_mcontext.fpregs->_xmm, machine.vectors.data(), machine.vectors.size());
    return;
  }
  std::copy_n(registers, machine.general.size(), machine.general.begin());
  machine.next = registers[REG_RIP] - 1;
  machine.flags = registers[REG_EFL] & (kArithmeticFlags | kDirectionFlag);
  std::memcpy(machine.vectors.data(), context.uc_mcontext.fpregs->_xmm, machine.vectors.size());
  siglongjmp(escape, kFinished);
}

// Empty if the instruction faults on ordinary memory, or if the emulator refuses it.
std::optional<Machine> run(const Machine& start, bool trapped) {
  constexpr std::array kSignals{SIGSEGV, SIGTRAP, SIGILL, SIGFPE, SIGBUS};
  std::array<struct sigaction, kSignals.size()> old{};
  struct sigaction action {};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO | SA_NODEFER;
  machine = start;
  trapping = trapped;
  memory.data = start.data;
  mprotect(&memory.guard_below, 3 * kPageBytes, PROT_NONE);
  if (!trapped) mprotect(&memory.data, kPageBytes, PROT_READ | PROT_WRITE);
  mprotect(&memory.code, kPageBytes, PROT_READ | PROT_EXEC);
  for (std::size_t i = 0; i < old.size(); ++i) sigaction(kSignals[i], &action, &old[i]);
  const int ending = sigsetjmp(escape, 0);
  if (ending == kStarting) {
    asm volatile("pcmpeqd %%xmm0, %%xmm0" ::: "xmm0");  // so that Linux restores the vectors
    reinterpret_cast<void (*)()>(memory.code.data())();
  }
  for (std::size_t i = 0; i < old.size(); ++i) sigaction(kSignals[i], &old[i], nullptr);
  mprotect(&memory, sizeof memory, PROT_READ | PROT_WRITE);
  if (!trapped) machine.data = memory.data;
  if (ending == kFaulted && trapped) return Machine{};
  return ending == kFinished ? std::optional(machine) : std::nullopt;
}

// Empty if it leaves the instruction to the CPU.
std::optional<Machine> interpret(Machine state) {
  ucontext_t context{};
  greg_t* const registers = context.uc_mcontext.gregs;
  std::ranges::copy(state.general, registers);
  registers[REG_EFL] = state.flags;
  registers[REG_RIP] = reinterpret_cast<greg_t>(&memory.code[1]);
  memory.data = state.data;
  if (!preload::interpret(context)) return std::nullopt;
  std::copy_n(registers, state.general.size(), state.general.begin());
  state.flags = registers[REG_EFL];
  state.next = registers[REG_RIP];
  return state;
}

// Over one breakpoint, to another.
void try_jump(Choices& choices) {
  const auto condition = static_cast<std::uint8_t>(0x70 + choices.below(16));
  std::ranges::copy(std::array<std::uint8_t, 5>{0xcc, condition, 1, 0xcc, 0xcc},
                    memory.code.begin());
  Machine start;
  start.flags = choices.any<std::uint16_t>() & kArithmeticFlags;
  if (interpret(start) != run(start, false))
    throw std::runtime_error(fmt::format("the jump {:02x} is interpreted wrongly", condition));
}

void choose_code(Choices& choices) {
  std::uint8_t* next = memory.code.data();
  const auto add = [&](unsigned byte) { *next++ = static_cast<std::uint8_t>(byte); };
  add(0xcc);
  if (choices.below(4) == 3) {
    add(0xc4);  // VEX
    add((choices.below(8) << 5) | (1 + choices.below(3)));
    add(choices.below(256) | (choices.flag() ? 0x78 : 0));
  } else {
    if (const unsigned prefix = choices.pick({0U, 0U, 0U, 0x66U, 0xf3U, 0xf2U, 0xf0U})) add(prefix);
    if (choices.flag()) add(0x40 + choices.below(16));
    const unsigned map = choices.below(8);
    if (map >= 4) add(0x0f);
    if (map == 7) add(choices.pick({0x38U, 0x3aU}));
  }
  add(choices.below(256) ^ 0x8b);  // a zero gives mov
  add(choices.below(0xc0));
  choices.fill({next, 9});
}

// Whether it stays within the state that is compared.
bool is_in_scope(const preload::Decoded& decoded) {
  const auto in_scope = [](ZydisRegister reg) {
    const ZydisRegisterClass kind = ZydisRegisterGetClass(reg);
    return preload::greg_index(reg) >= 0
               ? preload::greg_index(reg) != REG_RSP
               : kind == ZYDIS_REGCLASS_XMM || kind == ZYDIS_REGCLASS_YMM ||
                     kind == ZYDIS_REGCLASS_FLAGS;
  };
  return std::ranges::any_of(decoded.operands(), preload::is_memory) &&
         std::ranges::all_of(decoded.operands(), [&](const ZydisDecodedOperand& operand) {
           if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER) return in_scope(operand.reg.value);
           return !preload::is_memory(operand) ||
                  (operand.mem.base != operand.mem.index &&
                   (operand.mem.base == ZYDIS_REGISTER_RIP || in_scope(operand.mem.base)));
         });
}

// Points each memory operand into the page.
void aim(const preload::Decoded& decoded, Machine& start, Choices& choices) {
  const ZydisDecodedInstruction& instruction = decoded.instruction;
  const bool is_string = instruction.meta.category == ZYDIS_CATEGORY_STRINGOP;
  if (is_string) start.general[REG_RCX] = choices.below(32);
  for (const ZydisDecodedOperand& operand : decoded.operands()) {
    if (!preload::is_memory(operand)) continue;
    ucontext_t context{};
    std::ranges::copy(start.general, context.uc_mcontext.gregs);
    context.uc_mcontext.gregs[REG_RIP] = reinterpret_cast<greg_t>(&memory.code[1]);
    const std::size_t offset = 1024 + choices.below(32) * (choices.flag() ? 1 : 32);
    const std::uintptr_t shift = reinterpret_cast<std::uintptr_t>(&memory.data[offset]) -
                                 preload::address_of(operand.mem, context, instruction.length);
    if (operand.mem.base == ZYDIS_REGISTER_RIP) {
      const auto distance = static_cast<std::uint32_t>(operand.mem.disp.value + shift);
      std::memcpy(&memory.code[1 + instruction.raw.disp.offset], &distance, sizeof distance);
    } else {
      greg_t& base = start.general[preload::greg_index(operand.mem.base)];
      base = static_cast<greg_t>(base + shift);
    }
  }
}

// Gives whether the emulator carried it out.
bool try_one(Choices& choices) {
  choose_code(choices);
  preload::Decoded decoded{};
  if (!decoded.decode(reinterpret_cast<std::uintptr_t>(&memory.code[1])) || !is_in_scope(decoded)) {
    return false;
  }
  const std::span code(&memory.code[1], decoded.instruction.length);
  memory.code[1 + code.size()] = 0xcc;
  Machine start;
  for (greg_t& value : start.general) value = choices.number<greg_t>();
  start.flags = choices.any<std::uint16_t>() & (kArithmeticFlags | kDirectionFlag);
  std::uint32_t noise = choices.any<std::uint16_t>();
  const auto next_byte = [&] {
    return static_cast<std::uint8_t>((noise = noise * 69069 + 1) >> 24);
  };
  std::ranges::generate(start.vectors, next_byte);
  std::ranges::generate(start.data, next_byte);
  // A large bit number would reach this process's other memory.
  const ZydisDecodedOperand& second = decoded.all_operands[1];
  if (decoded.instruction.meta.category == ZYDIS_CATEGORY_BITBYTE &&
      decoded.instruction.operand_count_visible == 2 &&
      second.type == ZYDIS_OPERAND_TYPE_REGISTER) {
    const int number = preload::greg_index(second.reg.value);
    if (number == preload::greg_index(decoded.all_operands[0].mem.base)) return false;
    start.general[number] = greg_t{choices.below(128)} - 32;
  }
  aim(decoded, start, choices);

  const std::optional<Machine> native = run(start, false);
  const std::optional<Machine> emulated = native ? run(start, true) : std::nullopt;
  const std::optional<Machine> interpreted = native ? interpret(start) : std::nullopt;
  if ((emulated && emulated != native) || (interpreted && interpreted != native)) {
    throw std::runtime_error(fmt::format("{} ({:02x}) is emulated wrongly",
                                         ZydisMnemonicGetString(decoded.instruction.mnemonic),
                                         fmt::join(code, " ")));
  }
  return emulated.has_value();
}

}  // namespace

Tally instructions(Input input) {
  static channel::Slot slot{};
  preload::self.slot = &slot;
  slot.pid = getpid();
  Tally tally;
  Choices choices(input);
  try_jump(choices);
  while (choices.left()) ++(try_one(choices) ? tally.accepted : tally.refused);
  return tally;
}

}  // namespace hblsim::fuzz

// The rest of the shim, as far as the emulator needs it.
namespace hblsim::preload {

constinit Session session;
constinit thread_local ThisThread self;
TimeSlice::TimeSlice(CpuTime /*cpu_time*/) { ++self.shim_depth; }
TimeSlice::~TimeSlice() {
  static_cast<void>(starts_meter_);
  --self.shim_depth;
}
void report_escape(const char* /*what*/) {}
void add_detour(const ucontext_t& /*context*/, DetourHandler /*handler*/) {}
bool is_shared(std::uint64_t /*address*/, std::uint64_t /*bytes*/) { return false; }
bool is_detour_code(std::uintptr_t /*address*/) { return false; }
const std::uint8_t* original_code(std::uintptr_t address) {
  return reinterpret_cast<const std::uint8_t*>(address);
}
std::uint64_t simulated_tsc() { return 0; }
std::uint64_t real_tsc() { return 0; }
void die(const char* /*format*/, ...) { siglongjmp(fuzz::escape, fuzz::kRefused); }

bool allows(std::uintptr_t address, bool /*write*/) { return fuzz::byte_at(address) != nullptr; }

void load(std::uintptr_t address, void* into, std::size_t bytes, bool /*polls*/) {
  for (std::size_t i = 0; i < bytes; ++i)
    static_cast<std::uint8_t*>(into)[i] = *fuzz::byte_at(address + i);
}

void store(std::uintptr_t address, const void* from, std::size_t bytes) {
  for (std::size_t i = 0; i < bytes; ++i)
    *fuzz::byte_at(address + i) = static_cast<const std::uint8_t*>(from)[i];
}

}  // namespace hblsim::preload
