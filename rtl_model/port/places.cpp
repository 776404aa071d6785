#include "rtl_model/port/places.h"

#include <dlfcn.h>

#include <filesystem>
#include <stdexcept>

#include "rtl_model/blocks/blocks.h"
#include "rtl_model/port/whole_port.h"
#include "sim/card.h"
#include "sim/config/quantity.h"
#include "sim/config/site.h"
#include "sim/config/text.h"
#include "sim/port/port.h"

extern "C" const hblsim_rtl_plugin* hblsim_rtl_port_design();

namespace hblsim::rtl {

using formats::regs::kPorts;

namespace {

// A bridge is a copy of one library, so its adapter lies in its folder.
const hblsim_port_adapter* find_adapter(const std::string& path, void* plugin) {
  const std::string apart = std::filesystem::canonical(path).string() + ".d/adapter.so";
  const bool is_apart = std::filesystem::exists(apart);
  void* const library = is_apart ? dlopen(apart.c_str(), RTLD_NOW | RTLD_LOCAL) : plugin;
  void* const entry = library != nullptr ? dlsym(library, HBLSIM_PORT_ADAPTER_ENTRY_NAME) : nullptr;
  if (entry != nullptr) return reinterpret_cast<const hblsim_port_adapter* (*)()>(entry)();
  if (is_apart) throw std::invalid_argument(fmt::format("cannot load the adapter: {}", dlerror()));
  return &kOurAdapter;
}

}  // namespace

Places::Port Places::load_port(const std::string& path) {
  const Library library = load(path, "port", check_port);
  const hblsim_port_adapter* const adapter = find_adapter(path, library.handle);
  if (adapter->version != HBLSIM_PORT_ADAPTER_VERSION) {
    throw std::invalid_argument(
        fmt::format("the adapter in {} has version {}, and this hblsim takes {}; rebuild it", path,
                    adapter->version, HBLSIM_PORT_ADAPTER_VERSION));
  }
  if (adapter->create == nullptr || adapter->destroy == nullptr)
    throw std::invalid_argument(fmt::format("the adapter in {} lacks create or destroy", path));
  return {library.plugin, adapter};
}

bool Places::add(std::string_view item, const ChipFacts& chip) {
  const std::size_t equals = item.find('=');
  const bool has_file = equals != std::string_view::npos;
  const std::string file(has_file ? item.substr(equals + 1) : "");
  const std::vector<std::string_view> where = split(item.substr(0, equals), '@');
  const std::string name = where.empty() ? "" : lower_case(where[0]);

  if (name == "partner") {
    const auto ends = where.size() == 2 ? split(where[1], ':') : where;
    if (ends.size() != 2 || !has_file)
      throw std::invalid_argument(fmt::format("'{}' is not partner@CARD:PORT=FILE.so", item));
    const std::pair place{parse_index("card", ends[0], kMaxCards),
                          parse_index("port", ends[1], kPorts)};
    partners_[place] = load(file, "partner", check_partner).plugin;
    return true;
  }
  if (name != "port") return false;
  if (where.size() > 2)
    throw std::invalid_argument(fmt::format("'{}' is not port[@CARDS][=FILE.so]", item));
  if (chip.chip != Chip::kGaudi2) {
    throw std::invalid_argument(
        fmt::format("a port in RTL covers only gaudi2, and the chip is {}", chip.name));
  }
  const Port port = has_file ? load_port(file) : Port{hblsim_rtl_port_design(), &kOurAdapter};
  has_ours_ |= !has_file;
  if (where.size() == 1) {
    everywhere_ = port;
    ports_.clear();
  } else {
    for (const unsigned card : parse_indices("card", where[1], kMaxCards)) ports_[card] = port;
  }
  return true;
}

void Places::check_cards(std::size_t count) const {
  const unsigned highest = std::max(ports_.empty() ? 0 : ports_.rbegin()->first,
                                    partners_.empty() ? 0 : partners_.rbegin()->first.first);
  if (highest < count) return;
  throw std::invalid_argument(
      fmt::format("there is no card {}: the topology has cards 0 to {}", highest, count - 1));
}

void Places::install(Harness& harness, Card& card,
                     std::vector<std::unique_ptr<Socket>>& sockets) const {
  const unsigned number = card.core(0).services.id.card;
  const std::optional<Port> own = ports_.contains(number) ? ports_.at(number) : everywhere_;
  for (unsigned port = 0; port < kPorts; ++port) {
    if (const auto partner = partners_.find({number, port}); partner != partners_.end()) {
      sockets.push_back(install_partner(harness, card, port, *partner->second));
    } else if (own) {
      sockets.push_back(install_port(harness, card, port, *own->plugin, *own->adapter));
    }
  }
}

}  // namespace hblsim::rtl
