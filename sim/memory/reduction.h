// The arithmetic of reducing writes, bit for bit. Buffers need no alignment, and a trailing partial
// element is left alone.
#pragma once

#include <cstdint>
#include <span>

#include "formats/wqe.h"
#include "sim/core/packet.h"

namespace hblsim {

// The size of a source element; 0 for an undefined type.
std::uint32_t element_bytes(formats::reduction::Type type);

// Whether 16-bit source elements meet FP32 destination elements.
bool widens(formats::reduction::Type type);

// destination = destination OP source. The destination is twice as long when the type widens.
// An undefined type or operation changes nothing.
void reduce(const Reduction& reduction, std::span<std::uint8_t> destination,
            std::span<const std::uint8_t> source);

// Rounds FP32 elements to nearest-even, or copies them for kNone. The buffers may start together.
void down_convert(formats::reduction::DownConvert format, std::span<std::uint8_t> destination,
                  std::span<const std::uint8_t> fp32_source);

// The reduction that a send entry asks for, unchecked.
inline std::optional<Reduction> reduction_in(std::span<const std::uint8_t> entry,
                                             const formats::reduction::Fields& fields) {
  using namespace formats::reduction;
  using formats::get;
  if (!get<bool>(entry, fields.enable)) return std::nullopt;
  return Reduction{get<Type>(entry, fields.type), get<Operation>(entry, fields.operation),
                   get<Rounding>(entry, fields.rounding)};
}

}  // namespace hblsim
