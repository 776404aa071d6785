// The mappings whose every access faults, and what such an access does.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hblsim::preload {

inline constexpr long kPageBytes = 4096;

// `target` is a register's address; or, if there is an `alias`, an offset in the drivers' memory.
void trap_range(std::uintptr_t start, std::size_t bytes, std::uint64_t target, std::uint8_t* alias,
                int protection);
// Whether the table of such pages has room for a range.
bool can_trap(std::size_t bytes);
void untrap_range(std::uintptr_t start, std::size_t bytes);
bool is_trapped(std::uintptr_t address);
// Whether the program mapped the address so as to allow the access.
bool allows(std::uintptr_t address, bool write);

// These take any address, trapped or not. A load that `polls` may park the thread.
void load(std::uintptr_t address, void* into, std::size_t bytes, bool polls);
void store(std::uintptr_t address, const void* from, std::size_t bytes);

}  // namespace hblsim::preload
