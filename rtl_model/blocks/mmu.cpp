#include "rtl_model/scoreboard/mmu.h"

#include <deque>

#include "rtl_model/adapter.h"

extern "C" const hblsim_rtl_plugin* hblsim_rtl_mmu();

namespace hblsim::rtl {
namespace {

using formats::regs::Invalidate;
using LineRead = MmuScoreboard::LineRead;

struct Gaudi3Pins {
  Instance& rtl;
  In<1> chosen{rtl, "gaudi3"};
};

struct Pins : CommonPins {
  using CommonPins::CommonPins;

  In<1> host_64k{rtl, "host_64k"};
  In<4> set_mask{rtl, "set_mask"};

  InChannel req{rtl, "req"};
  In<1> invalidate{rtl, "req_invalidate"};
  In<10> asid{rtl, "req_asid"};
  In<64> address{rtl, "req_address"};
  In<64> bytes{rtl, "req_bytes"};
  In<1> write{rtl, "req_write"};
  In<64> host_root{rtl, "req_host_root"};
  In<64> device_root{rtl, "req_device_root"};

  OutChannel rsp{rtl, "rsp"};
  Out<1> fault{rtl, "rsp_fault"};
  Out<1> hit{rtl, "rsp_hit"};
  Out<64> rsp_address{rtl, "rsp_address"};
  Out<32> rsp_bytes{rtl, "rsp_bytes"};

  OutChannel read{rtl, "read"};
  Out<64> read_address{rtl, "read_address"};

  InChannel line{rtl, "line"};
  In<1024> line_data{rtl, "line_data"};

  std::optional<Gaudi3Pins> gaudi3 = if_gaudi3<Gaudi3Pins>(rtl);
};

class Mmu final : public Adapter {
 public:
  explicit Mmu(const Placement& placement) : Adapter(placement) {
    drain(pins_.read, [this] { read(); });
    drain(pins_.rsp, [this] { answer(); });
  }

  void accept(MmuRequest request, Time at) { requests_.push({std::move(request)}, at); }

 private:
  struct Item {
    MmuRequest request;
    MmuScoreboard::Query query;
  };
  struct Read {
    LineRead read;
    Time arrival = kNever;
  };

  void configure() override {
    if (pins_.gaudi3) pins_.gaudi3->chosen.set(on_gaudi3_ ? 1 : 0);
    pins_.host_64k.set(port_.card.spaces.host_tables == &formats::kHostTables64K ? 1 : 0);
    pins_.set_mask.set(set_mask(port_.params.mmu.tlb_entries, kTlbSets));
  }

  void drive(Item& item) {
    const auto* range = std::get_if<Invalidate>(&item.request);
    pins_.invalidate.set(range != nullptr ? 1 : 0);
    if (range != nullptr) {
      pins_.asid.set(range->asid);
      pins_.address.set(range->address);
      return pins_.bytes.set(range->bytes);
    }
    const auto& request = std::get<TranslateRequest>(item.request);
    const AddressSpaces& spaces = port_.card.spaces;
    const auto roots = spaces.roots.find(request.asid);
    pins_.asid.set(request.asid);
    pins_.address.set(request.address);
    pins_.write.set(request.write ? 1 : 0);
    pins_.host_root.set(roots == spaces.roots.end() ? 0 : roots->second.host);
    pins_.device_root.set(roots == spaces.roots.end() ? 0 : roots->second.device);
    item.query = {request.asid,
                  request.address,
                  request.write,
                  spaces.on_device(request.address),
                  &spaces.layout(request.address),
                  spaces.root(request.asid, request.address)};
  }

  void begin(Item item) {
    note_progress();
    if (const auto* range = std::get_if<Invalidate>(&item.request))
      return scoreboard_.invalidation_taken(*range);
    scoreboard_.translation_taken(item.query);
    open_.push(std::move(item));
  }

  void read() {
    const std::uint64_t address = *pins_.read_address;
    Read& fresh = reads_.emplace_back(Read{scoreboard_.check_read(address)});
    ++reads_in_flight_;
    port_.card.bus.read(address, fresh.read.line, now(), [this, &fresh](Time arrival) {
      fresh.arrival = arrival;
      // Memories differ in speed, and the block gets its lines in the order that it asked.
      while (!reads_.empty() && reads_.front().arrival != kNever) {
        --reads_in_flight_;
        lines_.push(reads_.front().read, reads_.front().arrival);
        reads_.pop_front();
      }
    });
  }

  void answer() {
    expect_due("rsp_valid_o", !open_.empty());
    Translation result;
    if (!*pins_.fault) result = {*pins_.rsp_address, *pins_.rsp_bytes};
    if (!*pins_.fault && result.bytes == 0) throw Difference{"rsp_bytes_o", "at least 1", "0"};
    scoreboard_.check_answer(result, *pins_.hit);
    note_progress();
    ++(*pins_.hit ? port_.counters.tlb_hits : port_.counters.tlb_misses);
    const Item item = open_.pop();
    std::get<TranslateRequest>(item.request).done(result, now());
  }

  bool owes_answer() const override { return !open_.empty(); }
  std::string transaction() const override {
    if (open_.empty()) return {};
    const MmuScoreboard::Query& query = open_.front().query;
    return fmt::format("translation of {:#x} in ASID {}, to {}", query.address, query.asid,
                       query.write ? "write" : "read");
  }

  Pins pins_{instance()};
  Source<Item> requests_{*this, pins_.req, [this](Item& item) { drive(item); },
                         [this](Item item) { begin(std::move(item)); }};
  Source<LineRead> lines_{*this, pins_.line,
                          [this](const LineRead& read) { pins_.line_data.set(read.line); },
                          [this](const LineRead& read) { scoreboard_.line_taken(read); }};
  MmuScoreboard scoreboard_;
  Fifo<Item> open_;
  std::deque<Read> reads_;
};

class MmuSocket final : public LazySocket<Mmu>, Callee<MmuRequest> {
 public:
  explicit MmuSocket(const Placement& placement) : LazySocket(placement) {
    placement.qps.port.seams.mmu.bind(*this);
  }

 private:
  void accept(MmuRequest request, Time at) override {
    // Invalidations go to every port, and one that has translated nothing has nothing to drop.
    if (made() || !std::holds_alternative<Invalidate>(request)) {
      engine().accept(std::move(request), at);
    }
  }
};

}  // namespace

const BlockType kMmu = block_type<Pins, MmuSocket>(hblsim_rtl_mmu);

}  // namespace hblsim::rtl
