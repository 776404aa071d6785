#include "driver_shim/kernel/uverbs/dispatch.h"

#include "formats/abi/hbl.h"

namespace hblsim::kernel {

void serve_method(Call& call, std::uint64_t argument,
                  const std::function<void(const Method&, const Attributes&)>& serve) {
  ib_uverbs_ioctl_hdr header{};
  call.copy_in("the argument", argument, writable_bytes_of(header));
  const std::size_t length = sizeof header + header.num_attrs * sizeof(ib_uverbs_attr);
  if (header.length != length || length > 4096) {
    refuse(EINVAL, "length is {}, but must be {} for {} attributes, and at most 4096",
           header.length, length, header.num_attrs);
  }
  if (header.reserved1 != 0 || header.reserved2 != 0) {
    refuse(EPROTONOSUPPORT, "the header's reserved fields must be 0");
  }
  if (header.driver_id != formats::abi::hbl::kDriverId) {
    refuse(EINVAL, "driver_id {} must be {}", header.driver_id, formats::abi::hbl::kDriverId);
  }
  const auto method = std::ranges::find_if(
      methods(), [object = header.object_id, id = header.method_id](const Method& one) {
        return one.object == object && one.method == id;
      });
  if (method == methods().end()) {
    refuse(EPROTONOSUPPORT,
           "object {:#x} has no method {:#x}; the driver has contexts, PDs, CQs, QPs, FIFOs and "
           "encapsulations",
           header.object_id, header.method_id);
  }

  if (method->verb != kInvokeWrite) call.begin(method->verb);
  const Attributes attributes(call, argument + sizeof header, header.num_attrs, method->attributes);
  serve(*method, attributes);
}

}  // namespace hblsim::kernel
