// A plug-in that puts a queue on each channel of the built-in block $BLOCK. The result takes many
// requests before it answers one, and reads and writes memory out of step with its answers. Its
// table has version 1.
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "rtl_model/plugin/abi.h"

extern "C" {
const hblsim_rtl_plugin* hblsim_rtl_qp_context();
const hblsim_rtl_plugin* hblsim_rtl_wqe_fetch();
const hblsim_rtl_plugin* hblsim_rtl_mmu();
const hblsim_rtl_plugin* hblsim_rtl_cq_writer();
}

namespace {

constexpr std::size_t kDepth = 6;
using Bytes = std::span<std::uint8_t>;

const hblsim_rtl_plugin& built_in() {
  static const hblsim_rtl_plugin* const plugin = [] {
    const char* const block = std::getenv("BLOCK");
    const std::map<std::string, const hblsim_rtl_plugin*> all{
        {"qp_context", hblsim_rtl_qp_context()},
        {"wqe_fetch", hblsim_rtl_wqe_fetch()},
        {"mmu", hblsim_rtl_mmu()},
        {"cq_writer", hblsim_rtl_cq_writer()}};
    return all.at(block != nullptr ? block : "");
  }();
  return *plugin;
}

// A port of the built-in block, and the plug-in's own of that name.
struct Wire {
  Bytes from;
  Bytes to;

  void pass() const { std::memcpy(to.data(), from.data(), to.size()); }
};

struct Queue {
  void show() const {
    valid.to[0] = items.empty() ? 0 : 1;
    ready.to[0] = items.size() < kDepth ? 1 : 0;
    if (items.empty()) return;
    const std::uint8_t* next = items.front().data();
    for (const Wire& wire : data) {
      std::memcpy(wire.to.data(), next, wire.to.size());
      next += wire.to.size();
    }
  }

  void clock() {
    if (valid.to[0] != 0 && ready.from[0] != 0) items.pop_front();
    if (valid.from[0] == 0 || ready.to[0] == 0) return;
    std::vector<std::uint8_t>& item = items.emplace_back();
    for (const Wire& wire : data) item.insert(item.end(), wire.from.begin(), wire.from.end());
  }

  Wire valid;
  Wire ready;
  std::vector<Wire> data;
  std::deque<std::vector<std::uint8_t>> items;
};

class QueuedBlock {
 public:
  QueuedBlock() {
    std::map<std::string, Wire> wires;
    for (std::uint32_t i = 0; i < built_in().port_count; ++i) {
      const hblsim_rtl_port& port = built_in().ports[i];
      const std::size_t size = (port.width + 7) / 8;
      const Bytes inner(static_cast<std::uint8_t*>(built_in().storage(inner_, i)), size);
      const Bytes outer = std::span(outer_.emplace_back(size + 8)).first(size);
      const std::string name(port.name, std::strrchr(port.name, '_'));
      wires[name] = port.is_input != 0 ? Wire{outer, inner} : Wire{inner, outer};
    }
    for (const auto& each : wires) {
      if (each.first.ends_with("_valid")) queues_[each.first.substr(0, each.first.size() - 5)];
    }
    for (auto& queue : queues_) {
      queue.second.valid = wires.extract(queue.first + "valid").mapped();
      queue.second.ready = wires.extract(queue.first + "ready").mapped();
      std::erase_if(wires, [&](const auto& each) {
        if (each.first.starts_with(queue.first)) queue.second.data.push_back(each.second);
        return each.first.starts_with(queue.first);
      });
    }
    others_ = std::move(wires);
  }
  ~QueuedBlock() { built_in().destroy(inner_); }
  QueuedBlock(const QueuedBlock&) = delete;
  QueuedBlock& operator=(const QueuedBlock&) = delete;

  void* storage(std::uint32_t port) { return outer_[port].data(); }

  const char* eval(std::uint64_t time_ps) {
    const Wire& clock = others_.at("clk");
    const bool edge = clock.from[0] > clock.to[0];
    for (auto& queue : queues_) {
      if (edge) queue.second.clock();
      if (others_.at("rst").from[0] == 0) queue.second.items.clear();
    }
    for (const auto& wire : others_) wire.second.pass();
    if (const char* complaint = edge ? built_in().eval(inner_, time_ps) : nullptr) return complaint;
    for (const auto& queue : queues_) queue.second.show();
    const char* const complaint = built_in().eval(inner_, time_ps);

    bool busy = others_.at("busy").from[0] != 0;
    for (const auto& queue : queues_) {
      const Queue& each = queue.second;
      busy = busy || each.valid.from[0] != 0 || (!each.items.empty() && each.ready.from[0] != 0);
    }
    others_.at("busy").to[0] = busy ? 1 : 0;
    return complaint;
  }

 private:
  void* inner_ = built_in().create();
  std::vector<std::vector<std::uint8_t>> outer_;
  std::map<std::string, Queue> queues_;  // by what their ports' names start with
  std::map<std::string, Wire> others_;
};

}  // namespace

extern "C" [[gnu::visibility("default")]] const hblsim_rtl_plugin* hblsim_rtl_entry() {
  static const hblsim_rtl_plugin plugin{
      1, built_in().port_count, built_in().ports, []() -> void* { return new QueuedBlock; },
      [](void* self) { delete static_cast<QueuedBlock*>(self); },
      [](void* self, std::uint32_t port) { return static_cast<QueuedBlock*>(self)->storage(port); },
      [](void* self, std::uint64_t at) { return static_cast<QueuedBlock*>(self)->eval(at); },
      nullptr, nullptr,
      // It lies beyond a table of version 1, so it must never be called.
      [](std::uint32_t) -> void* { std::abort(); }};
  return &plugin;
}
