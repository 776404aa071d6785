// The C functions: they take the lock, choose the instance's clock, and turn exceptions into
// errors.
#include "hblsim.h"

#include <mutex>
#include <stdexcept>
#include <systemc>
#include <utility>

#include "api/instance.h"
#include "sim/config/plain_text.h"
#include "sim/config/text.h"
#include "testbench/stress/generate.h"

using namespace hblsim;

struct hblsim_instance {
  api::SteppedLoop loop;
  std::optional<api::Instance> model;
  api::Instance::Bytes event_data{0};
};

// SystemC's library refers to it, and so does not load without one. A program's own comes first.
[[gnu::weak]] int sc_main(int /*argc*/, char** /*argv*/) { return 1; }

namespace {

// Sums of times must not overflow.
constexpr std::uint64_t kLatestTime = std::uint64_t{1} << 62;

thread_local std::string last_error;

// Cards are SystemC modules. Ours go into a kernel that never starts, so that they can be made at
// any time, also from within somebody else's SystemC simulation.
class OwnKernel {
 public:
  OwnKernel() : previous_(std::exchange(sc_core::sc_curr_simcontext, kernel())) {}
  ~OwnKernel() { sc_core::sc_curr_simcontext = previous_; }
  OwnKernel(const OwnKernel&) = delete;
  OwnKernel& operator=(const OwnKernel&) = delete;

 private:
  static sc_core::sc_simcontext* kernel() {
    static auto* const only = new sc_core::sc_simcontext;
    return only;
  }

  sc_core::sc_simcontext* previous_;
};

// Instances share their pool of packets, and SystemC's globals.
std::mutex one_call_at_a_time;

template <class Result>
Result guarded(Result failure, const auto& action) {
  try {
    const std::scoped_lock lock(one_call_at_a_time);
    const OwnKernel kernel;
    return action();
  } catch (const std::exception& error) {
    last_error = error.what();
    return failure;
  }
}

template <class Result>
Result ask(hblsim_instance* sim, Result failure, const auto& action) {
  return guarded(failure, [&] {
    if (sim == nullptr) throw std::invalid_argument("the instance is null");
    const EventLoop::Scope scope(sim->loop);
    return action(sim->model.value());
  });
}

int tell(hblsim_instance* sim, const auto& action) {
  return ask(sim, -1, [&](api::Instance& model) {
    action(model);
    return 0;
  });
}

hblsim_instance* create(const auto& make_setup) {
  return guarded<hblsim_instance*>(nullptr, [&] {
    auto sim = std::make_unique<hblsim_instance>();
    const EventLoop::Scope scope(sim->loop);
    sim->model.emplace(sim->loop, make_setup());
    return sim.release();
  });
}

std::string text(const char* given) { return given == nullptr ? "" : given; }

// A DmaAccess has no const form; nothing changes what it is given to write.
std::span<std::uint8_t> bytes(const void* data, std::uint32_t size) {
  if (data == nullptr && size != 0) throw std::invalid_argument("the buffer is null");
  return {static_cast<std::uint8_t*>(const_cast<void*>(data)), size};
}

}  // namespace

uint32_t hblsim_api_version() { return HBLSIM_API_VERSION; }

const char* hblsim_error() { return last_error.c_str(); }

hblsim_instance* hblsim_create(const char* chip, const char* topology, const char* settings) {
  return create([&] {
    return api::Setup{text(chip), text(topology), split_words(text(settings))};
  });
}

const char* hblsim_generate_case(const char* chip, uint64_t seed) {
  thread_local std::string traffic;
  return guarded<const char*>(nullptr, [&] {
    const ChipFacts& facts = api::chip_or_default(text(chip));
    traffic = stress::generate(facts, Topology::pair(facts), seed);
    return traffic.c_str();
  });
}

hblsim_instance* hblsim_create_case(const char* traffic, uint32_t own_cards) {
  return create([&] { return api::Setup::of_case(plain_text(text(traffic)), own_cards); });
}

void hblsim_destroy(hblsim_instance* sim) {
  if (sim == nullptr) return;
  tell(sim, [&](auto& /*model*/) { sim->model.reset(); });
  delete sim;
}

int hblsim_reset(hblsim_instance* sim, uint32_t card) {
  return tell(sim, [&](auto& model) { model.reset(card); });
}

int hblsim_write_registers(hblsim_instance* sim, uint32_t card, uint64_t address, const void* from,
                           uint32_t size) {
  return tell(sim, [&](auto& model) { model.write_registers(card, address, bytes(from, size)); });
}

int hblsim_read_registers(hblsim_instance* sim, uint32_t card, uint64_t address, void* into,
                          uint32_t size) {
  return tell(sim, [&](auto& model) { model.read_registers(card, address, bytes(into, size)); });
}

int hblsim_write_memory(hblsim_instance* sim, uint32_t card, uint64_t address, const void* from,
                        uint32_t size) {
  return tell(sim, [&](auto& model) {
    model.access_memory(card, {true, address, bytes(from, size)});
  });
}

int hblsim_read_memory(hblsim_instance* sim, uint32_t card, uint64_t address, void* into,
                       uint32_t size) {
  return tell(sim, [&](auto& model) {
    model.access_memory(card, {false, address, bytes(into, size)});
  });
}

int hblsim_take_dma(hblsim_instance* sim, uint32_t card) {
  return tell(sim, [&](auto& model) { model.take_dma(card); });
}

int hblsim_answer_dma(hblsim_instance* sim, uint32_t card, const void* from, uint32_t size) {
  return tell(sim, [&](auto& model) { model.end_dma(card, Probe::Raw(bytes(from, size))); });
}

int hblsim_fail_dma(hblsim_instance* sim, uint32_t card) {
  return tell(sim, [&](auto& model) { model.end_dma(card, std::nullopt); });
}

int hblsim_take_port(hblsim_instance* sim, uint32_t card, uint32_t port) {
  return tell(sim, [&](auto& model) { model.take_port({card, port}); });
}

int hblsim_send_frame(hblsim_instance* sim, uint32_t card, uint32_t port, const void* from,
                      uint32_t size) {
  return tell(sim, [&](auto& model) { model.send_frame({card, port}, bytes(from, size)); });
}

int hblsim_answer_register_read(hblsim_instance* sim, const void* from, uint32_t size) {
  return tell(sim, [&](auto& model) { model.answer_register_read(bytes(from, size)); });
}

int hblsim_raise_interrupt(hblsim_instance* sim, uint32_t card, uint32_t vector) {
  return tell(sim, [&](auto& model) { model.interrupt(card, vector); });
}

int hblsim_retire(hblsim_instance* sim, uint32_t card, uint32_t port, uint32_t qpn,
                  uint32_t index) {
  return tell(sim, [&](auto& model) { model.retire({card, port}, qpn, index); });
}

int hblsim_idle(hblsim_instance* sim) {
  return tell(sim, [](auto& model) { model.idle(); });
}

int hblsim_run(hblsim_instance* sim, uint64_t until_ps, hblsim_event* event) {
  return ask(sim, -1, [&](api::Instance& model) {
    if (event == nullptr) throw std::invalid_argument("the event is null");
    if (until_ps > kLatestTime && until_ps != HBLSIM_FOREVER) {
      throw std::invalid_argument("a time is at most 2^62 ps, or HBLSIM_FOREVER");
    }
    auto next = model.run(until_ps == HBLSIM_FOREVER ? kNever : Time{until_ps});
    if (!next) return 0;
    *event = next->header;
    sim->event_data = std::move(next->data);
    // A read has a size and no data.
    sim->event_data.resize(std::size_t{event->size} + 1);
    return 1;
  });
}

const void* hblsim_event_data(hblsim_instance* sim) {
  return ask<const void*>(sim, nullptr, [&](auto& /*model*/) { return sim->event_data.data(); });
}

uint64_t hblsim_now(hblsim_instance* sim) {
  return ask(sim, HBLSIM_FOREVER, [](auto& /*model*/) -> uint64_t { return now().count(); });
}

uint64_t hblsim_next_time(hblsim_instance* sim) {
  return ask(sim, HBLSIM_FOREVER, [](auto& model) -> uint64_t {
    const Time next = model.next_time();
    return next == kNever ? HBLSIM_FOREVER : next.count();
  });
}

void* hblsim_dpi_buffer(uint32_t size) {
  thread_local std::vector<std::uint8_t> buffer;
  buffer.resize(size);
  return buffer.data();
}

void hblsim_dpi_put(void* buffer, uint32_t index, uint8_t value) {
  static_cast<uint8_t*>(buffer)[index] = value;
}

uint8_t hblsim_dpi_get(const void* buffer, uint32_t index) {
  return static_cast<const uint8_t*>(buffer)[index];
}
