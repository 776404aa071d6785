#include "driver_shim/kernel/uverbs/attributes.h"

#include <algorithm>
#include <cstddef>

namespace hblsim::kernel {

Attributes::Attributes(Call& call, std::uint64_t address, unsigned count,
                       std::span<const AttributeSpec> specs)
    : call_(call) {
  std::vector<ib_uverbs_attr> list(count);
  call.copy_in("the attribute list", address,
               {reinterpret_cast<std::uint8_t*>(list.data()), count * sizeof list[0]});

  for (unsigned i = 0; i < count; ++i) {
    const ib_uverbs_attr& raw = list[i];
    const auto spec = std::ranges::find(specs, raw.attr_id, &AttributeSpec::id);
    if (spec == specs.end()) {
      if ((raw.flags & UVERBS_ATTR_F_MANDATORY) == 0) continue;
      refuse(EPROTONOSUPPORT, "attribute {:#x} is unknown to this method; do not mark it mandatory",
             raw.attr_id);
    }
    if (has(raw.attr_id)) refuse(EINVAL, "attribute {} must not be given twice", spec->name);
    given_.push_back({raw, address + i * sizeof raw, &*spec});
    check(given_.back());
  }
  for (const AttributeSpec& spec : specs) {
    if (spec.required && !has(spec.id)) {
      refuse(EINVAL, "attribute {} ({:#x}) is missing, and is required", spec.name, spec.id);
    }
  }
}

void Attributes::check(const Given& given) const {
  const AttributeSpec& spec = *given.spec;
  const unsigned length = given.raw.len;
  if (spec.kind == AttributeSpec::Kind::kStructIn && length > spec.max_bytes) {
    if (!is_zero_from(spec.id, spec.max_bytes)) {
      refuse(EOPNOTSUPP, "attribute {} has {} bytes; those past {} must be zero", spec.name, length,
             spec.max_bytes);
    }
  } else if (length < spec.min_bytes || length > spec.max_bytes) {
    refuse(EINVAL, "attribute {} has length {}, but must have {} {}", spec.name, length,
           length < spec.min_bytes ? "at least" : "at most",
           length < spec.min_bytes ? spec.min_bytes : spec.max_bytes);
  }
  if (given.raw.attr_data.reserved != 0) {
    refuse(EINVAL, "the reserved field of attribute {} must be 0", spec.name);
  }
}

const Attributes::Given* Attributes::find(std::uint16_t id) const {
  const auto found =
      std::ranges::find_if(given_, [id](const Given& given) { return given.raw.attr_id == id; });
  return found == given_.end() ? nullptr : &*found;
}

bool Attributes::is_zero_from(std::uint16_t id, std::size_t offset) const {
  if (length(id) <= offset) return true;
  std::vector<std::uint8_t> all(length(id));
  read_bytes(id, all);
  return std::ranges::all_of(std::span(all).subspan(offset), [](auto byte) { return byte == 0; });
}

void Attributes::read_bytes(std::uint16_t id, std::span<std::uint8_t> into) const {
  const Given* given = find(id);
  if (given == nullptr) return;
  into = into.first(std::min<std::size_t>(into.size(), given->raw.len));
  if (given->raw.len <= sizeof given->raw.data) {
    std::memcpy(into.data(), &given->raw.data, into.size());
  } else {
    call_.copy_in(given->spec->name, given->raw.data, into);
  }
}

void Attributes::write_bytes(std::uint16_t id, std::span<const std::uint8_t> from) const {
  const Given* given = find(id);
  if (given == nullptr) return;
  std::vector<std::uint8_t> all(given->raw.len);
  std::copy_n(from.begin(), std::min(from.size(), all.size()), all.begin());
  call_.copy_out(given->spec->name, given->raw.data, all);
  const auto flags = static_cast<std::uint16_t>(given->raw.flags | UVERBS_ATTR_F_VALID_OUTPUT);
  call_.copy_out("the attribute list", given->address + offsetof(ib_uverbs_attr, flags),
                 bytes_of(flags));
}

void Attributes::write_handle(std::uint16_t id, std::uint64_t handle) const {
  call_.copy_out("the attribute list", find(id)->address + offsetof(ib_uverbs_attr, data),
                 bytes_of(handle));
}

}  // namespace hblsim::kernel
