#include "driver_shim/preload/imports.h"

#include <Zydis/Zydis.h>
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

#include <span>

#include "driver_shim/channel/futex.h"
#include "driver_shim/preload/emulate.h"
#include "driver_shim/preload/traps.h"

namespace hblsim::preload {
namespace {

// Nothing here may call libc, but for dlvsym, which no sanitizer replaces.
class Library {
 public:
  Library(std::uintptr_t base, const Elf64_Dyn* dynamic) : base_(base), dynamic_(dynamic) {}

  void bind() const {
    bind({table<Elf64_Rela>(DT_JMPREL), value(DT_PLTRELSZ) / sizeof(Elf64_Rela)});
    bind({table<Elf64_Rela>(DT_RELA), value(DT_RELASZ) / sizeof(Elf64_Rela)});
  }

 private:
  std::uintptr_t value(long tag) const {
    const Elf64_Dyn* entry = dynamic_;
    while (entry->d_tag != DT_NULL && entry->d_tag != tag) ++entry;
    return entry->d_un.d_val;
  }

  // The loader has added the base to some entries, and not to others.
  template <class Entry>
  const Entry* table(long tag) const {
    const std::uintptr_t address = value(tag);
    return reinterpret_cast<const Entry*>(address < base_ ? base_ + address : address);
  }

  template <class Entry>
  static const Entry* at(const void* from, std::size_t offset) {
    return offset == 0 ? nullptr
                       : reinterpret_cast<const Entry*>(static_cast<const char*>(from) + offset);
  }

  // Null if the symbol is not imported by version.
  const char* version_of(std::size_t symbol) const {
    if (value(DT_VERNEED) == 0) return nullptr;
    const Elf64_Half wanted = table<Elf64_Half>(DT_VERSYM)[symbol];
    for (const auto* file = table<Elf64_Verneed>(DT_VERNEED); file != nullptr;
         file = at<Elf64_Verneed>(file, file->vn_next)) {
      for (const auto* version = at<Elf64_Vernaux>(file, file->vn_aux); version != nullptr;
           version = at<Elf64_Vernaux>(version, version->vna_next)) {
        if (version->vna_other == wanted) return table<char>(DT_STRTAB) + version->vna_name;
      }
    }
    return nullptr;
  }

  void bind(std::span<const Elf64_Rela> relocations) const {
    for (const Elf64_Rela& relocation : relocations) {
      const auto type = ELF64_R_TYPE(relocation.r_info);
      if (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT) continue;
      const Elf64_Sym& symbol = table<Elf64_Sym>(DT_SYMTAB)[ELF64_R_SYM(relocation.r_info)];
      const char* const version = version_of(ELF64_R_SYM(relocation.r_info));
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || version == nullptr) continue;
      // Unlike the loader, dlvsym passes over a definition that has no version.
      void* const wanted = dlvsym(RTLD_NEXT, table<char>(DT_STRTAB) + symbol.st_name, version);
      const std::uintptr_t address = base_ + relocation.r_offset;
      auto* const entry = reinterpret_cast<void**>(address);
      if (wanted != nullptr && *entry != wanted &&
          channel::sys(SYS_mprotect, address - address % kPageBytes, kPageBytes,
                       PROT_READ | PROT_WRITE) == 0) {
        *entry = wanted;
      }
    }
  }

  std::uintptr_t base_;
  const Elf64_Dyn* dynamic_;
};

}  // namespace

void bind_imports() {
  Library(reinterpret_cast<std::uintptr_t>(__ehdr_start), _DYNAMIC).bind();
  Dl_info place;
  link_map* zydis = nullptr;
  if (dladdr1(reinterpret_cast<void*>(ZydisDecoderInit), &place, reinterpret_cast<void**>(&zydis),
              RTLD_DL_LINKMAP) != 0) {
    Library(zydis->l_addr, zydis->l_ld).bind();
  }
}

}  // namespace hblsim::preload
