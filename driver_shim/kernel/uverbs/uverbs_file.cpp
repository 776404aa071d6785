#include "driver_shim/kernel/uverbs/uverbs_file.h"

#include <algorithm>

#include "driver_shim/kernel/uverbs/methods.h"

namespace hblsim::kernel {

void CoreRequest::require_no_driver_data() const {
  if (!attributes.is_zero_from(UVERBS_ATTR_UHW_IN, 0)) {
    refuse(EINVAL, "UHW_IN must be absent or zero, as this verb has no driver data");
  }
}

std::shared_ptr<EventFile> CoreRequest::event_file(std::string_view field, std::uint64_t fd,
                                                   EventFile::Kind kind) const {
  auto file = std::dynamic_pointer_cast<EventFile>(
      fd <= std::numeric_limits<int>::max() ? call.caller().file(static_cast<int>(fd)) : nullptr);
  if (!file || file->kind() != kind) {
    refuse(EBADF, "{} {} must be the descriptor of {}", field, static_cast<std::int64_t>(fd),
           kind == EventFile::Kind::kAsync ? "an asynchronous event file" : "a completion channel");
  }
  return file;
}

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

void UverbsFile::serve_ioctl(Call& call, std::uint32_t request, std::uint64_t argument) {
  if (request != RDMA_VERBS_IOCTL) return BasicFile::serve_ioctl(call, request, argument);
  serve_method(call, argument, [&](const Method& method, const Attributes& attributes) {
    method.serve({{call, attributes}, device_, context_});
  });
}

Grant UverbsFile::serve_mmap(Call& /*call*/, std::uint64_t offset, std::uint64_t bytes) {
  return require_context(context_).mmaps().map(offset, bytes);
}

void UverbsFile::close(const std::function<void()>& done) {
  if (std::exchange(context_, nullptr) == nullptr) return done();
  device_.close_context(done);
}

}  // namespace hblsim::kernel
