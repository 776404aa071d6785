// Registers each chip's part with libibverbs, as the library is loaded.
#include "provider/gaudi/device.h"
#include "provider/next/device.h"

namespace hblsim::provider {
namespace {

[[gnu::constructor]] void plug_in() {
  library::register_drivers({&next::device_ops(), &device_ops()});
}

}  // namespace
}  // namespace hblsim::provider
