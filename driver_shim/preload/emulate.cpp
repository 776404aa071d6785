// Plain moves are done here. Any other instruction is left to the CPU: a copy of it runs in a stub,
// with its memory operand pointed at a scratch buffer.
#include "driver_shim/preload/emulate.h"

#include <dlfcn.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstring>
#include <new>

#include "driver_shim/preload/clocks.h"
#include "driver_shim/preload/decode.h"
#include "driver_shim/preload/detour.h"
#include "driver_shim/preload/lockstep.h"
#include "driver_shim/preload/traps.h"

namespace hblsim::preload {
namespace {

enum class Form : std::uint8_t { kLoad, kStore, kStoreImmediate, kCopyString, kFillString, kStub };

struct Site {
  std::uintptr_t address;
  std::array<std::uint8_t, ZYDIS_MAX_INSTRUCTION_LENGTH> code;
  std::uint8_t length;
  Form form;
  std::uint8_t bytes;  // of the memory operand
  std::uint8_t register_bytes;
  int greg;
  bool reads;
  bool writes;
  bool repeats;
  bool numbers_bit;  // by `greg`, as bt does
  std::uint64_t immediate;
  ZydisDecodedOperandMem memory;
};

constexpr std::size_t kSites = 1024;
std::array<Site, kSites> sites;  // a direct-mapped cache

struct Stubs {
  std::array<std::array<std::uint8_t, 64>, kSites> code;  // one for each site
  std::array<std::uint8_t, kPageBytes> scratch;
  std::array<std::uint8_t, kPageBytes> guard;  // a stub that stores ends by faulting here
};
Stubs* stubs = nullptr;

// A store that a stub is making. The thread stays in the shim until it is posted.
struct PendingStore {
  std::uintptr_t address;
  const Site* site;
  alignas(TimeSlice) std::array<std::uint8_t, sizeof(TimeSlice)> slice;
};
constinit thread_local PendingStore pending{};

[[noreturn]] void refuse(std::uintptr_t address, const Decoded& decoded) {
  channel::Text<64> bytes{};
  for (std::size_t i = 0; i < decoded.instruction.length; ++i) {
    std::snprintf(&bytes[3 * i], 4, " %02x", reinterpret_cast<const std::uint8_t*>(address)[i]);
  }
  Dl_info place{.dli_fname = "?"};
  dladdr(reinterpret_cast<void*>(address), &place);
  die("cannot emulate the instruction at %s+%#lx, which touches a register or queue index page: "
      "%s (bytes%s). Use a plain load or store there.",
      place.dli_fname, address - reinterpret_cast<std::uintptr_t>(place.dli_fbase),
      ZydisMnemonicGetString(decoded.instruction.mnemonic), bytes.data());
}

void write_stub(const Site& site, std::uintptr_t address,
                const ZydisDecodedInstruction& instruction) {
  if (stubs == nullptr) {
    const long mapped =
        sys(SYS_mmap, 0, sizeof(Stubs), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (mapped < 0) die("out of memory");
    stubs = reinterpret_cast<Stubs*>(mapped);
    sys(SYS_mprotect, &stubs->guard, sizeof stubs->guard, PROT_NONE);
  }
  sys(SYS_mprotect, &stubs->code, sizeof stubs->code, PROT_READ | PROT_WRITE);
  std::uint8_t* next = stubs->code[&site - sites.data()].data();
  const auto emit = [&](const void* from, std::size_t bytes) {
    next = static_cast<std::uint8_t*>(mempcpy(next, from, bytes));
  };
  const auto emit_distance = [&](const std::uint8_t* target, std::size_t bytes_after) {
    const auto distance = static_cast<std::int32_t>(target - (next + 4 + bytes_after));
    emit(&distance, 4);
  };
  const std::size_t modrm = instruction.raw.modrm.offset;
  const std::size_t tail = modrm + 1 +
                           ((instruction.attributes & ZYDIS_ATTRIB_HAS_SIB) != 0 ? 1 : 0) +
                           instruction.raw.disp.size / 8;
  emit(site.code.data(), modrm);
  *next++ = static_cast<std::uint8_t>((site.code[modrm] & 0x38) | 0x05);  // relative to rip
  emit_distance(stubs->scratch.data(), site.length - tail);
  emit(&site.code[0] + tail, site.length - tail);
  if (site.writes) {
    emit("\x8a\x05", 2);  // mov al, [rip + distance]
    emit_distance(stubs->guard.data(), 0);
  } else {
    const std::uintptr_t resume = address + site.length;
    constexpr std::array<std::uint8_t, 6> kJump{0xff, 0x25};  // jmp [rip]
    emit(kJump.data(), kJump.size());
    emit(&resume, sizeof resume);
  }
  if (sys(SYS_mprotect, &stubs->code, sizeof stubs->code, PROT_READ | PROT_EXEC) != 0) {
    die("the system forbids the executable memory that emulating an instruction needs");
  }
}

// The form of a move between memory and a general register or a constant; else kStub.
Form plain_form(Site& site, const Decoded& decoded) {
  const ZydisMnemonic mnemonic = decoded.instruction.mnemonic;
  if (mnemonic != ZYDIS_MNEMONIC_MOV && mnemonic != ZYDIS_MNEMONIC_MOVZX &&
      mnemonic != ZYDIS_MNEMONIC_MOVNTI) {
    return Form::kStub;
  }
  const ZydisDecodedOperand& other = decoded.all_operands[site.writes ? 1 : 0];
  if (other.type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
    site.immediate = other.imm.value.u;
    return Form::kStoreImmediate;
  }
  site.greg = greg_index(other.reg.value);
  site.register_bytes = static_cast<std::uint8_t>(other.size / 8);
  const bool high_byte =
      other.reg.value >= ZYDIS_REGISTER_AH && other.reg.value <= ZYDIS_REGISTER_BH;
  if (site.greg < 0 || high_byte) return Form::kStub;
  return site.writes ? Form::kStore : Form::kLoad;
}

// The CPU repeats movs and stos under repne too.
bool has_repeat_prefix(const ZydisDecodedInstruction& instruction) {
  for (unsigned i = 0; i < instruction.raw.prefix_count; ++i) {
    if ((instruction.raw.prefixes[i].value & 0xfe) == 0xf2) return true;
  }
  return false;
}

bool is_one_of(ZydisMnemonic mnemonic, std::initializer_list<ZydisMnemonic> list) {
  return std::ranges::find(list, mnemonic) != list.end();
}

bool has_segment_base(const ZydisDecodedOperand& operand) {
  return is_memory(operand) &&
         (operand.mem.segment == ZYDIS_REGISTER_FS || operand.mem.segment == ZYDIS_REGISTER_GS);
}

void learn(Site& site, std::uintptr_t address) {
  Decoded decoded;
  if (!decoded.decode(address)) die("cannot decode the instruction at %#lx", address);
  const ZydisDecodedInstruction& instruction = decoded.instruction;
  const auto operands = decoded.operands();
  const auto memory = std::ranges::find_if(operands, is_memory);
  if (memory == operands.end() || memory->size == 0 || memory->size > 512 ||
      instruction.address_width != 64 || std::ranges::any_of(operands, has_segment_base)) {
    refuse(address, decoded);
  }
  site = {.length = instruction.length,
          .bytes = static_cast<std::uint8_t>(memory->size / 8),
          .reads = reads(*memory),
          .writes = writes(*memory),
          .repeats = has_repeat_prefix(instruction),
          .memory = memory->mem};
  std::memcpy(site.code.data(), original_code(address), site.length);

  if (instruction.meta.category == ZYDIS_CATEGORY_STRINGOP) {
    const unsigned opcode = instruction.opcode & 0xfeU;
    if (opcode != 0xa4 && opcode != 0xaa) refuse(address, decoded);
    site.form = opcode == 0xa4 ? Form::kCopyString : Form::kFillString;
    return;
  }
  site.form = plain_form(site, decoded);
  if (site.form != Form::kStub) return;
  // Which bytes a masked store writes cannot be told from the scratch buffer.
  const bool masked =
      !site.reads &&
      ((memory->actions & ZYDIS_OPERAND_ACTION_CONDWRITE) != 0 ||
       is_one_of(instruction.mnemonic,
                 {ZYDIS_MNEMONIC_VMASKMOVPS, ZYDIS_MNEMONIC_VMASKMOVPD, ZYDIS_MNEMONIC_VPMASKMOVD,
                  ZYDIS_MNEMONIC_VPMASKMOVQ, ZYDIS_MNEMONIC_MASKMOVQ, ZYDIS_MNEMONIC_MASKMOVDQU,
                  ZYDIS_MNEMONIC_VMASKMOVDQU}));
  if (is_one_of(instruction.mnemonic,
                {ZYDIS_MNEMONIC_BT, ZYDIS_MNEMONIC_BTS, ZYDIS_MNEMONIC_BTR, ZYDIS_MNEMONIC_BTC}) &&
      operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER) {
    site.numbers_bit = true;
    site.greg = greg_index(operands[1].reg.value);
  }
  if (masked || (instruction.attributes & ZYDIS_ATTRIB_HAS_MODRM) == 0 ||
      instruction.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE ||
      std::ranges::count_if(operands, is_memory) != 1) {
    refuse(address, decoded);
  }
  write_stub(site, address, instruction);
}

const Site& site_at(std::uintptr_t address) {
  Site& site = sites[(address ^ address >> 10) % kSites];
  // The bytes are compared because other code may since have been loaded there.
  if (site.address != address ||
      std::memcmp(site.code.data(), original_code(address), site.length) != 0) {
    learn(site, address);
    site.address = address;
  }
  return site;
}

// Bytes are gathered into words, as the CPU's own fast string moves do.
void run_string(const Site& site, greg_t* registers) {
  constexpr greg_t kDirectionFlag = 0x400;
  const bool backwards = (registers[REG_EFL] & kDirectionFlag) != 0;
  const bool copies = site.form == Form::kCopyString;
  // A copy onto its own next bytes repeats them, and so must go one element at a time.
  const bool overlaps =
      copies && static_cast<std::uint64_t>(registers[REG_RDI] - registers[REG_RSI]) < 8;
  std::uint64_t pattern = 0;
  for (std::size_t at = 0; at < sizeof pattern; at += site.bytes) {
    std::memcpy(reinterpret_cast<char*>(&pattern) + at, &registers[REG_RAX], site.bytes);
  }
  for (std::size_t left = (site.repeats ? registers[REG_RCX] : 1) * site.bytes; left > 0;) {
    const std::size_t piece = backwards || overlaps ? site.bytes : std::min(left, sizeof pattern);
    const greg_t step = backwards ? -static_cast<greg_t>(piece) : static_cast<greg_t>(piece);
    if (copies) load(registers[REG_RSI], &pattern, piece, false);
    store(registers[REG_RDI], &pattern, piece);
    registers[REG_RDI] += step;
    if (copies) registers[REG_RSI] += step;
    left -= piece;
  }
  if (site.repeats) registers[REG_RCX] = 0;
}

void start_stub(std::uintptr_t at, std::uintptr_t address, const std::uint8_t* loaded,
                greg_t* registers) {
  // Looked up again: while this thread was parked, another may have taken the site's place.
  const Site& site = site_at(at);
  std::memcpy(stubs->scratch.data(), loaded, site.bytes);
  registers[REG_RIP] = reinterpret_cast<greg_t>(stubs->code[&site - sites.data()].data());
  if (!site.writes) return;
  pending.address = address;
  pending.site = &site;
  new (pending.slice.data()) TimeSlice;
}

void finish_stub(greg_t* registers) {
  const Site site = *pending.site;
  std::array<std::uint8_t, 64> stored;
  std::memcpy(stored.data(), stubs->scratch.data(), site.bytes);
  store(pending.address, stored.data(), site.bytes);
  registers[REG_RIP] = static_cast<greg_t>(site.address) + static_cast<greg_t>(site.length);
  std::launder(reinterpret_cast<TimeSlice*>(pending.slice.data()))->~TimeSlice();
}

// A number beyond the operand reaches other memory, which the scratch buffer does not hold.
void check_bit_number(const Site& site, std::uint64_t number) {
  const unsigned bits = 8U * site.bytes;
  Decoded decoded;
  if ((number & ~std::uint64_t{0} >> (64 - bits)) >= bits && decoded.decode(site.address)) {
    refuse(site.address, decoded);
  }
}

void emulate_access(ucontext_t& context) {
  greg_t* const registers = context.uc_mcontext.gregs;
  std::array<std::uint8_t, 64> loaded{};
  const TimeSlice slice;
  ++self.slot->traps;
  const Site site = site_at(registers[REG_RIP]);
  const std::uintptr_t address = address_of(site.memory, context, site.length);
  switch (site.form) {
    case Form::kLoad:
      load(address, loaded.data(), site.bytes, true);
      // A write to a 32-bit register clears its upper half; narrower ones leave the rest.
      std::memcpy(&registers[site.greg], loaded.data(),
                  site.register_bytes < 4 ? site.register_bytes : 8);
      break;
    case Form::kStore:
      store(address, &registers[site.greg], site.bytes);
      break;
    case Form::kStoreImmediate:
      store(address, &site.immediate, site.bytes);
      break;
    case Form::kCopyString:
    case Form::kFillString:
      run_string(site, registers);
      break;
    case Form::kStub:
      if (site.numbers_bit) check_bit_number(site, registers[site.greg]);
      if (site.reads) load(address, loaded.data(), site.bytes, !site.writes);
      // Handlers that are waiting run first, and may use the scratch buffer; the load is redone.
      if (!self.slot->signalled || site.writes)
        start_stub(site.address, address, loaded.data(), registers);
      return;
  }
  registers[REG_RIP] += site.length;
}

// Or rdtscp.
bool is_rdtsc(std::uintptr_t address) {
  const std::uint8_t* const code = original_code(address);
  return code[0] == 0x0f && (code[1] == 0x31 || (code[1] == 0x01 && code[2] == 0xf9));
}

bool emulate_rdtsc(greg_t* registers) {
  const auto at = static_cast<std::uintptr_t>(registers[REG_RIP]);
  if (!is_rdtsc(at)) return false;
  const bool with_cpu = original_code(at)[1] == 0x01;  // rdtscp
  // A vDSO that could not be redirected makes real time of the count.
  const bool in_vdso = at - getauxval(AT_SYSINFO_EHDR) < 2 * kPageBytes;
  const bool simulated = in_lockstep() && !in_vdso;
  if (in_vdso && in_lockstep()) report_escape("read the real clock through the vDSO");
  const std::uint64_t cycles = simulated ? simulated_tsc() : real_tsc();
  if (simulated) ++self.slot->traps;
  registers[REG_RAX] = static_cast<std::uint32_t>(cycles);
  registers[REG_RDX] = static_cast<greg_t>(cycles >> 32);
  if (with_cpu) registers[REG_RCX] = 0;
  registers[REG_RIP] += with_cpu ? 3 : 2;
  return true;
}

// The instruction may serve ordinary memory too, and then has to fault for itself again.
bool on_access_detour(ucontext_t& context) {
  if (!in_lockstep()) return false;
  const TimeSlice slice;
  const std::uintptr_t at = context.uc_mcontext.gregs[REG_RIP];
  const Site& site = site_at(at);
  if (!allows(address_of(site.memory, context, site.length), site.writes)) return false;
  self.trapped_code = at;
  emulate_access(context);
  return true;
}

bool on_rdtsc_detour(ucontext_t& context) {
  return in_lockstep() && emulate_rdtsc(context.uc_mcontext.gregs);
}

// Gives true now and then for an instruction that keeps faulting.
bool is_hot(std::uintptr_t address) {
  constexpr unsigned kFaults = 64;
  static std::array<std::uint32_t, kSites> faults;
  const std::uint32_t count = ++faults[(address ^ address >> 10) % kSites];
  return in_lockstep() && count >= kFaults && std::has_single_bit(count);
}

}  // namespace

bool emulate(const siginfo_t& fault, ucontext_t& context) {
  greg_t* const registers = context.uc_mcontext.gregs;
  if (fault.si_code == SI_KERNEL) {
    if (is_rdtsc(registers[REG_RIP]) && is_hot(registers[REG_RIP])) {
      const TimeSlice slice;
      add_detour(context, on_rdtsc_detour);
    }
    return emulate_rdtsc(registers);
  }
  if (stubs != nullptr && fault.si_addr == stubs->guard.data()) {
    finish_stub(registers);
    return true;
  }
  const auto address = reinterpret_cast<std::uintptr_t>(fault.si_addr);
  constexpr greg_t kWriteFault = 2;
  if (address == static_cast<std::uintptr_t>(registers[REG_RIP])) return false;
  if (in_lockstep()) const TimeSlice slice;
  if (!allows(address, (registers[REG_ERR] & kWriteFault) != 0)) return false;
  self.trapped_code = registers[REG_RIP];
  if (is_hot(self.trapped_code)) {
    const TimeSlice slice;
    const Site& site = site_at(self.trapped_code);
    // A string is found by its fault, and a stub that stores ends with one.
    if (site.form < Form::kCopyString || (site.form == Form::kStub && !site.writes))
      add_detour(context, on_access_detour);
  }
  emulate_access(context);
  return true;
}

bool is_shim_code(std::uintptr_t address) {
  const auto* code = reinterpret_cast<const char*>(address);
  return (code >= __ehdr_start && code < etext) || is_detour_code(address) ||
         (stubs != nullptr && address - reinterpret_cast<std::uintptr_t>(stubs) < sizeof(Stubs));
}

}  // namespace hblsim::preload
