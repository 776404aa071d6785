#include "rtl_model/harness.h"

#include <dlfcn.h>

#include <filesystem>

#include "rtl_model/blocks/blocks.h"
#include "rtl_model/exercise/exercise.h"
#include "rtl_model/port/places.h"
#include "rtl_model/port/whole_port.h"
#include "sim/card.h"
#include "sim/config/text.h"
#include "sim/gaudi/port.h"

namespace hblsim::rtl {
namespace {

constexpr std::array<const BlockType*, kBlocks.size()> kTypes{&kQpContext, &kWqeFetch, &kMmu,
                                                              &kCqWriter};

std::size_t block_number(std::string_view name) {
  return choose("block", name, {kBlocks.begin(), kBlocks.end()});
}

std::vector<std::string_view> with_all() {
  std::vector<std::string_view> names(kBlocks.begin(), kBlocks.end());
  names.insert(names.end(), {"all", "port", "partner"});
  return names;
}

const hblsim_rtl_plugin* load_block(const std::string& path, std::size_t block) {
  return load(path, kBlocks[block], kTypes[block]->check_ports).plugin;
}

// RTL has its sizes and delays built in.
void note_ignored_parameters(const Harness& harness, const CardParams& given, Log& log) {
  const CardParams standard(*given.chip);
  const auto note_if = [&](bool ignored, std::string_view key) {
    const bool in_rtl = harness.replaces("port") || harness.replaces(key.substr(0, key.find('.')));
    if (!ignored || !in_rtl) return;
    log.note(key, fmt::format("the RTL does not follow this value of {}", key));
  };
  const auto beyond = [](std::uint32_t entries, std::uint32_t sets) {
    return entries < kWays || entries > sets * kWays;
  };
  note_if(beyond(given.qp_context.cache_entries, kContextSets), "qp_context.cache_entries");
  note_if(given.qp_context.cache_ways != kWays, "qp_context.cache_ways");
  note_if(given.qp_context.hit_cycles != standard.qp_context.hit_cycles, "qp_context.hit_cycles");
  note_if(given.wqe_fetch.entry_cycles != standard.wqe_fetch.entry_cycles,
          "wqe_fetch.entry_cycles");
  note_if(beyond(given.mmu.tlb_entries, kTlbSets), "mmu.tlb_entries");
  note_if(given.mmu.tlb_ways != kWays, "mmu.tlb_ways");
  note_if(given.mmu.line_cache_entries != kTableLines, "mmu.line_cache_entries");
  note_if(given.mmu.hit_cycles != standard.mmu.hit_cycles, "mmu.hit_cycles");
  note_if(given.cq_writer.cycles != standard.cq_writer.cycles, "cq_writer.entry_cycles");

  if (!harness.replaces("port")) return;
  note_if(given.wqe_fetch.prefetch_entries > kPortPrefetchEntries, "wqe_fetch.prefetch_entries");
  note_if(given.datapath_bytes != standard.datapath_bytes, "nic.datapath_bytes");
  note_if(given.doorbell_fifo.cycles != standard.doorbell_fifo.cycles,
          "doorbell_fifo.entry_cycles");
  note_if(given.scheduler.cycles != standard.scheduler.cycles, "scheduler.pick_cycles");
  note_if(given.scheduler.turns != standard.scheduler.turns, "scheduler.turns");
  note_if(given.tx.packet_cycles != standard.tx.packet_cycles, "tx.packet_cycles");
  note_if(given.tx.slices != standard.tx.slices, "tx.slices");
  note_if(given.tx.buffer_bytes != standard.tx.buffer_bytes, "tx.buffer_bytes");
  note_if(given.rx.packet_cycles != standard.rx.packet_cycles, "rx.packet_cycles");
  note_if(given.rx.slices != standard.rx.slices, "rx.slices");
  note_if(given.cq_writer.backlog_entries != standard.cq_writer.backlog_entries,
          "cq_writer.backlog_entries");
  note_if(given.timer.tick != standard.timer.tick, "timer.tick_ns");
}

}  // namespace

// The library stays loaded, because Verilator's runtime leaves thread-local objects behind.
Library load(const std::string& path, std::string_view name, void (*check_ports)(Instance& rtl)) {
  void* library = dlopen((std::filesystem::current_path() / path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw std::invalid_argument(fmt::format("cannot load the plug-in: {}", dlerror()));
  }
  const auto entry =
      reinterpret_cast<const hblsim_rtl_plugin* (*)()>(dlsym(library, HBLSIM_RTL_ENTRY_NAME));
  if (entry == nullptr) {
    throw std::invalid_argument(
        fmt::format("{} is not an RTL plug-in; build one with hblsim_add_rtl_plugin()", path));
  }
  const hblsim_rtl_plugin* plugin = entry();
  if (plugin->abi_version < 1 || plugin->abi_version > HBLSIM_RTL_ABI_VERSION) {
    throw std::invalid_argument(
        fmt::format("{} has plug-in version {}, and this hblsim takes 1 to {}; rebuild it", path,
                    plugin->abi_version, HBLSIM_RTL_ABI_VERSION));
  }
  Instance trial(*plugin);
  blame(fmt::format("{} does not fit {}", path, name), [&] { check_ports(trial); });
  return {library, plugin};
}

std::string Mismatch::text() const {
  return fmt::format(
      "RTL mismatch at {:.3f} ns in {}{}\n"
      "  transaction  {}\n  field        {}\n  expected     {}\n  actual       {}",
      to_ns(at), block, where == kAlone ? ", exercised alone" : " of " + to_string(where),
      transaction, field, expected, actual);
}

Harness::Harness(const std::vector<std::string>& specs, const CardParams& params, Log& log,
                 const std::string& coverage_folder)
    : on_mismatch([](const Mismatch& mismatch) { throw std::runtime_error(mismatch.text()); }),
      places_(std::make_unique<Places>()) {
  const auto built_in = [&](std::size_t block) {
    if (coverage_folder.empty()) return kTypes[block]->built_in();
    const std::string path = fmt::format("{}/{}_coverage.so", coverage_folder, kBlocks[block]);
    if (std::filesystem::exists(path)) return load_block(path, block);
    throw std::invalid_argument(
        fmt::format("coverage needs {}, which `./dev build rtl_coverage` makes", path));
  };
  for (const std::string& spec : specs) {
    for (const std::string_view item : split(spec, ',')) {
      if (places_->add(item, *params.chip)) continue;
      if (params.chip->chip == Chip::kNext) {
        throw std::invalid_argument(
            fmt::format("the RTL covers gaudi2 and gaudi3, and the chip is {}", params.chip->name));
      }
      if (lower_case(item) == "all") {
        for (std::size_t i = 0; i < kTypes.size(); ++i) plugins_[i] = built_in(i);
        continue;
      }
      const std::size_t equals = item.find('=');
      if (equals == std::string_view::npos) choose("block", item, with_all());
      const std::size_t block = block_number(item.substr(0, equals));
      plugins_[block] = equals == std::string_view::npos
                            ? built_in(block)
                            : load_block(std::string(item.substr(equals + 1)), block);
    }
  }
  if (const auto block = only_for_gaudi2(); block && params.chip->chip == Chip::kGaudi3) {
    throw std::invalid_argument(fmt::format(
        "the plug-in for {} covers only gaudi2: it lacks `input {}`", *block, kGaudi3Port));
  }
  if (places_->has_our_port() && !coverage_folder.empty()) {
    throw std::invalid_argument(
        "the built-in port does not count coverage; make a plug-in of it with COVERAGE");
  }
  if (places_->has_port_everywhere() && plugins_ != decltype(plugins_){}) {
    throw std::invalid_argument(
        "a whole port leaves no place for a block; give it only some cards, as in port@0");
  }
  if (const hblsim_rtl_plugin* fetch = plugins_[block_number("wqe_fetch")];
      places_->has_port() && fetch != nullptr && !has_port(*fetch, kDriverChecksPort)) {
    throw std::invalid_argument(fmt::format(
        "a whole port makes the driver's checks, and a run has one set of checks; the plug-in for "
        "wqe_fetch makes those of hblsim 0.1, as it lacks `output {}`",
        kDriverChecksPort));
  }
  note_ignored_parameters(*this, params, log);
}

Harness::~Harness() = default;

void Harness::check_cards(std::size_t count) const { places_->check_cards(count); }

void Harness::install(Card& card) {
  const std::size_t index = sockets_.size();
  fit(card, sockets_.emplace_back());
  reset_hooks_.push_back(card.on_reset({[this, index] { sockets_[index].clear(); },
                                        [this, index, &card] { fit(card, sockets_[index]); }}));
}

void Harness::fit(Card& card, std::vector<std::unique_ptr<Socket>>& sockets) {
  places_->install(*this, card, sockets);
  for (std::size_t block = 0; block < kBlocks.size(); ++block) {
    if (plugins_[block] == nullptr) continue;
    for (unsigned port = 0; port < formats::regs::kPorts; ++port) {
      gaudi::QpTable& qps = dynamic_cast<gaudi::Port&>(card.core(port)).qps;
      sockets.push_back(kTypes[block]->install({*this, qps, kBlocks[block], *plugins_[block]}));
    }
  }
}

std::shared_ptr<Device> Harness::make_device(PortId where, std::string_view block,
                                             const hblsim_rtl_plugin& plugin) {
  // It depends on no other instance, so that a case keeps its failure while it is shrunk.
  std::uint64_t own_seed = seed;
  for (const std::uint64_t part : {where.card, where.port}) own_seed = own_seed * 1'000'003 + part;
  for (const char letter : block) own_seed = own_seed * 131 + letter;
  auto device = std::make_shared<Device>(plugin, own_seed, randomise);
  if (!watches.empty()) watched_.push_back(device);
  for (const Watch& watch : watches) {
    if (auto watcher = watch(where, block, device->instance))
      device->watchers.push_back(std::move(watcher));
  }
  return device;
}

Hits Harness::exercise(std::string_view block, std::uint64_t requests, const CardParams& params) {
  const std::size_t number = block_number(block);
  if (plugins_[number] == nullptr) return {};
  const auto device = make_device(kAlone, kBlocks[number], *plugins_[number]);
  return Exercise(*this, kBlocks[number], *kTypes[number], *plugins_[number], *device, params)
      .run(requests);
}

void Harness::set_back_pressure(double share) {
  back_pressure_ = share;
  stall = {};
  if (share == 0) return;
  stall = [limit = static_cast<std::uint64_t>(share * 0x1p32), random = Random(seed)]() mutable {
    return random.bits(32) < limit;
  };
}

// The CQ writer is the same on both chips.
std::optional<std::string_view> Harness::only_for_gaudi2() const {
  for (std::size_t block = 0; block < kBlocks.size(); ++block) {
    if (plugins_[block] == nullptr || kTypes[block] == &kCqWriter) continue;
    if (!has_port(*plugins_[block], kGaudi3Port)) return kBlocks[block];
  }
  return std::nullopt;
}

Abilities Harness::abilities() const {
  if (places_->has_port()) return {.legacy_checks = false, .only_writes = true};
  const auto differs = [](const hblsim_rtl_plugin* plugin) {
    return plugin != nullptr && has_port(*plugin, kGaudi3Port);
  };
  Abilities found{!only_for_gaudi2() && std::ranges::any_of(plugins_, differs)};
  if (const hblsim_rtl_plugin* fetch = plugins_[block_number("wqe_fetch")]) {
    found.legacy_checks = !has_port(*fetch, kDriverChecksPort);
  }
  return found;
}

bool Harness::replaces(std::string_view block) const {
  if (block == "port") return places_->has_port();
  if (block == "partner") return places_->has_partner();
  const auto* found = std::ranges::find(kBlocks, block);
  return found != kBlocks.end() && plugins_[found - kBlocks.begin()] != nullptr;
}

}  // namespace hblsim::rtl
