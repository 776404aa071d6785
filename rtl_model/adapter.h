// Runs one instance of a block inside the model: clocks it while it has work, turns timed requests
// into handshakes and back, and holds each channel to the port contract.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "rtl_model/blocks/blocks.h"
#include "rtl_model/scoreboard/expect.h"
#include "sim/core/fifo.h"
#include "sim/core/timed_event.h"

namespace hblsim::rtl {

class Adapter {
 public:
  virtual ~Adapter() = default;

 protected:
  // Feeds a channel into the block. An item is offered from the first clock edge after its time.
  class Feed {
   public:
    virtual ~Feed() = default;

   protected:
    Feed(Adapter& adapter, InChannel& channel)
        : adapter_(adapter), channel_(channel), data_(adapter.data_of(channel.name)) {
      adapter.feeds_.push_back(this);
    }
    void schedule(Time at);

   private:
    friend Adapter;
    virtual void drive_first() = 0;
    virtual void pop_first() = 0;

    Adapter& adapter_;
    InChannel& channel_;
    std::vector<Pin*> data_;
    Fifo<Time> edges_;
    unsigned pause_cycles_ = 0;
    bool offered_ = false;
  };

  template <class Item>
  class Source final : public Feed {
   public:
    // `drive` puts an item on the ports; `taken`, if given, follows its handshake.
    Source(Adapter& adapter, InChannel& channel, std::function<void(Item&)> drive,
           std::function<void(Item)> taken = {})
        : Feed(adapter, channel), drive_(std::move(drive)), taken_(std::move(taken)) {}

    void push(Item item, Time at) {
      items_.push(std::move(item));
      schedule(at);
    }

   private:
    void drive_first() override { drive_(items_.front()); }
    void pop_first() override {
      Item item = items_.pop();
      if (taken_) taken_(std::move(item));
    }

    std::function<void(Item&)> drive_;
    std::function<void(Item)> taken_;
    Fifo<Item> items_;
  };

  explicit Adapter(const Placement& placement);

  Instance& instance() { return instance_; }
  Random& random() { return device_.random; }
  // `take` runs at each handshake, with the ports as the clock edge sees them. It may throw a
  // Difference.
  void drain(OutChannel& channel, std::function<void()> take);
  // The block has done something for its callers, so it is not stuck in a loop.
  void note_progress() { cycles_without_progress_ = 0; }

  gaudi::QpTable& qps_;
  nic::PortServices& port_ = qps_.port;
  const bool on_gaudi3_ = port_.params.chip->chip == Chip::kGaudi3;
  const Time period_;
  const Alone* const alone_;
  // Memory reads whose data is not yet in a Source. While there are any, silence is no hang.
  unsigned reads_in_flight_ = 0;

 private:
  struct Sink {
    OutChannel& channel;
    std::function<void()> take;
    std::vector<Pin*> data;
    bool held = false;                   // offered and not taken
    std::vector<std::uint8_t> offer;     // the data, while it is held
    bool ready_waits_for_valid = false;  // until the next transfer
    unsigned pause_cycles = 0;
  };

  // Sets the configuration ports, before each cycle.
  virtual void configure() {}
  // In words, the oldest request that the block has taken and not finished; empty if none.
  virtual std::string transaction() const = 0;
  virtual bool owes_answer() const = 0;

  std::vector<Pin*> data_of(const std::string& channel);
  void tick();
  void reset();
  void scramble(const std::vector<Pin*>& inputs);
  bool holds_up(unsigned& pause_cycles, const Sink* sink = nullptr);
  void drive_channels();
  static void check_held(Sink& sink);
  [[noreturn]] void hang(Difference otherwise);
  // Returns whether anything crossed a channel.
  bool cycle();
  void settle(Time at, Watcher::Phase phase);
  Time next_edge(bool moved) const;
  void show_gated(Time at);
  void report(const Difference& difference);

  Harness& harness_;
  std::string_view block_;
  const std::function<bool()>& stall_;
  std::shared_ptr<Device> own_device_;
  Device& device_;
  Instance& instance_ = device_.instance;
  CommonPins pins_;
  std::vector<Feed*> feeds_;
  std::vector<Sink> sinks_;
  unsigned cycles_without_progress_ = 0;
  bool gated_ = true;
  TimedEvent clock_;
};

}  // namespace hblsim::rtl
