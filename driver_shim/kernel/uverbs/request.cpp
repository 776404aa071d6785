#include "driver_shim/kernel/uverbs/request.h"

#include <limits>

namespace hblsim::kernel {

void CoreRequest::require_no_driver_data() const {
  if (!attributes.is_zero_from(UVERBS_ATTR_UHW_IN, 0)) {
    refuse(EINVAL, "UHW_IN must be absent or zero, as this verb has no driver data");
  }
}

void CoreRequest::require_empty_command() const {
  if (command<std::uint64_t>() != 0) refuse(EINVAL, "comp_mask and reserved must be 0");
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

}  // namespace hblsim::kernel
