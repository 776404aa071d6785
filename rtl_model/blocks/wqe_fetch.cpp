#include "rtl_model/scoreboard/wqe_fetch.h"

#include <deque>

#include "rtl_model/adapter.h"

extern "C" const hblsim_rtl_plugin* hblsim_rtl_wqe_fetch();

namespace hblsim::rtl {
namespace {

using formats::get;
using gaudi::FetchRequest;
using Entry = formats::Bytes<formats::swqe::kWideBytes>;

struct Gaudi3Pins {
  Instance& rtl;
  In<1> chosen{rtl, "gaudi3"};
  In<1> plain{rtl, "req_plain"};
  Out<1> fetch_add{rtl, "work_fetch_add"};
  Out<1> convert{rtl, "work_convert"};
  Out<2> down_convert{rtl, "work_down_convert"};
  Out<22> peer_entry{rtl, "work_peer_entry"};
};

struct Pins : CommonPins {
  using CommonPins::CommonPins;

  In<64> send_base{rtl, "send_base"};
  In<32> send_stride{rtl, "send_stride"};
  In<9> prefetch{rtl, "prefetch"};

  InChannel req{rtl, "req"};
  In<24> qpn{rtl, "req_qpn"};
  In<10> asid{rtl, "req_asid"};
  In<22> index{rtl, "req_index"};
  In<22> last_index{rtl, "req_last_index"};
  In<23> available{rtl, "req_available"};
  In<2> wq_type{rtl, "req_wq_type"};
  In<5> log_peer_ring{rtl, "req_log_peer_ring"};
  In<1> wide{rtl, "req_wide"};
  In<1> check_index{rtl, "req_check_index"};

  OutChannel read{rtl, "read"};
  Out<10> read_asid{rtl, "read_asid"};
  Out<64> read_address{rtl, "read_address"};
  Out<15> read_bytes{rtl, "read_bytes"};

  InChannel entry{rtl, "entry"};
  In<512> entry_data{rtl, "entry_data"};

  OutChannel work{rtl, "work"};
  Out<1> last{rtl, "work_last"};
  Out<22> work_index{rtl, "work_index"};
  Out<512> work_entry{rtl, "work_entry"};
  Out<8> syndrome{rtl, "work_syndrome"};
  Out<2> verb{rtl, "work_verb"};
  Out<1> ack_request{rtl, "work_ack_request"};
  Out<32> bytes{rtl, "work_bytes"};
  Out<64> local_address{rtl, "work_local_address"};
  Out<64> remote_address{rtl, "work_remote_address"};
  Out<1> is_inline{rtl, "work_inline"};
  Out<6> inline_offset{rtl, "work_inline_offset"};
  Out<1> local_strided{rtl, "work_local_strided"};
  Out<224> local_shape{rtl, "work_local_shape"};
  Out<1> remote_strided{rtl, "work_remote_strided"};
  Out<224> remote_shape{rtl, "work_remote_shape"};
  Out<1> reduce{rtl, "work_reduce"};
  Out<8> reduction{rtl, "work_reduction"};
  Out<1> signal{rtl, "work_signal"};
  Out<32> signal_word{rtl, "work_signal_word"};
  Out<32> signal_tag{rtl, "work_signal_tag"};

  std::optional<Gaudi3Pins> gaudi3 = if_gaudi3<Gaudi3Pins>(rtl);
};

StrideShape shape_of(const formats::Bytes<28>& bits) {
  StrideShape shape{.run_bytes = get<std::uint32_t>(bits, {192, 32})};
  for (unsigned k = 0; k < shape.strides.size(); ++k) {
    shape.strides[k] = get<std::uint32_t>(bits, {32 * k, 32});
    shape.counts[k] = get<std::uint16_t>(bits, {128 + 16 * k, 16});
  }
  return shape;
}

// All but the error.
SendWork work_on(const Pins& pins) {
  namespace reduction = formats::reduction;
  SendWork work{.raw = *pins.work_entry,
                .index = *pins.work_index,
                .verb = static_cast<Verb>(*pins.verb),
                .ack_request = *pins.ack_request,
                .wire_bytes = *pins.bytes,
                .local_address = *pins.local_address,
                .remote_address = *pins.remote_address};
  if (*pins.is_inline) work.inline_offset = *pins.inline_offset;
  if (*pins.local_strided) work.local_stride = shape_of(*pins.local_shape);
  if (*pins.remote_strided) work.remote_stride = shape_of(*pins.remote_shape);
  if (*pins.reduce) {
    work.reduction = {static_cast<reduction::Type>(get(*pins.reduction, {0, 4})),
                      static_cast<reduction::Operation>(get(*pins.reduction, {4, 2})),
                      static_cast<reduction::Rounding>(get(*pins.reduction, {6, 2}))};
  }
  if (*pins.signal) work.signal = {*pins.signal_word, *pins.signal_tag};
  return work;
}

void add_gaudi3_fields(const Pins& pins, SendWork& work) {
  namespace reduction = formats::reduction;
  const Gaudi3Pins& own = *pins.gaudi3;
  if (work.verb == Verb::kWrite && *own.fetch_add) {
    work.verb = Verb::kFetchAdd;
    work.operand = *pins.signal_tag;
  }
  if (work.reduction && *own.convert) {
    work.reduction->operation =
        static_cast<reduction::Operation>(4 | static_cast<unsigned>(work.reduction->operation));
  }
  work.down_convert = static_cast<reduction::DownConvert>(*own.down_convert);
  if (is_rendezvous(work.verb)) work.peer_entry = *own.peer_entry;
}

class WqeFetch final : public Adapter {
 public:
  explicit WqeFetch(const Placement& placement) : Adapter(placement) {
    drain(pins_.read, [this] { read(); });
    drain(pins_.work, [this] { take_work(); });
  }

  void accept(FetchRequest request, Time at) { requests_.push({std::move(request), at}, at); }

 private:
  struct Run {
    FetchRequest request;
    Time asked{0};
    std::uint64_t address = 0;
    std::uint32_t count = 0;
    std::uint32_t entries_read = 0;
    std::vector<SendWork> entries;
  };
  struct Read {
    std::vector<std::uint8_t> bytes;
    std::size_t entry_bytes = 0;
    Time arrival = kNever;
  };

  void configure() override {
    if (pins_.gaudi3) pins_.gaudi3->chosen.set(on_gaudi3_ ? 1 : 0);
    show_array();
    pins_.prefetch.set(port_.params.wqe_fetch.prefetch_entries);
  }

  // The block knows one array, so it is shown that of the latest request's QP.
  void show_array() {
    const auto [first_qpn, count, array] = qps_.rings.range_of(latest_qpn_);
    pins_.send_base.set(array.send_base - first_qpn * array.send_stride);
    pins_.send_stride.set(array.send_stride);
  }

  void drive(const FetchRequest& request) {
    latest_qpn_ = request.qpn;
    show_array();
    pins_.qpn.set(request.qpn);
    pins_.asid.set(request.asid);
    pins_.index.set(request.index);
    pins_.last_index.set(request.queue.ring.entries - 1);
    pins_.available.set(request.available);
    pins_.wq_type.set(request.queue.wq_type);
    pins_.log_peer_ring.set(request.queue.log_peer_ring);
    pins_.wide.set(request.queue.wide_entries ? 1 : 0);
    pins_.check_index.set(request.queue.check_index ? 1 : 0);
    if (pins_.gaudi3) pins_.gaudi3->plain.set(request.queue.plain ? 1 : 0);
  }

  void begin(Run fresh) {
    const FetchRequest& request = fresh.request;
    fresh.address = qps_.rings.send_entry(request.qpn, request.queue, request.index);
    fresh.count = request.queue.ring.run_length(request.index, request.available,
                                                port_.params.wqe_fetch.prefetch_entries);
    runs_.push(std::move(fresh));
  }

  Run& run(std::uint64_t number) { return runs_[number - answered_]; }

  void read() {
    expect_due("read_valid_o", issued_ < answered_ + runs_.size());
    Run& next = run(issued_);
    blamed_ = issued_;
    expect("read_asid_o", next.request.asid, *pins_.read_asid);
    const std::uint32_t entry_bytes = next.request.queue.send_entry_bytes();
    expect("read_address_o", next.address + std::uint64_t{next.entries_read} * entry_bytes,
           *pins_.read_address);
    const std::uint32_t bytes = *pins_.read_bytes;
    const std::uint32_t left = (next.count - next.entries_read) * entry_bytes;
    if (bytes == 0 || bytes > left || bytes % entry_bytes != 0) differ("read_bytes_o", left, bytes);
    blamed_ = 0;
    next.entries_read += bytes / entry_bytes;
    if (bytes == left) ++issued_;

    Read& fresh = reads_.emplace_back(Read{std::vector<std::uint8_t>(bytes), entry_bytes});
    ++reads_in_flight_;
    port_.dma.read({*pins_.read_asid, *pins_.read_address}, fresh.bytes, now(),
                   [this, &fresh](Time arrival) { arrived(fresh, arrival); });
  }

  // Memories differ in speed, and the block gets its entries in the order that it asked.
  void arrived(Read& read, Time at) {
    read.arrival = at;
    for (; !reads_.empty() && reads_.front().arrival != kNever; reads_.pop_front()) {
      --reads_in_flight_;
      const Read& whole = reads_.front();
      for (std::size_t offset = 0; offset < whole.bytes.size(); offset += whole.entry_bytes) {
        Entry padded{};
        std::copy_n(&whole.bytes[offset], whole.entry_bytes, padded.begin());
        entries_.push(padded, whole.arrival);
      }
    }
  }

  void take_work() {
    expect_due("work_valid_o", !undecoded_.empty());
    Run& first = runs_.front();
    const auto number = static_cast<std::uint32_t>(first.entries.size());
    const SendWork expected =
        rules_.decode_send(undecoded_.pop(), first.request.queue, first.request.index + number);
    SendWork work = work_on(pins_);
    if (on_gaudi3_) add_gaudi3_fields(pins_, work);
    expect_work(rules_.checks(), expected, work, *pins_.syndrome);
    expect("work_last_o", number + 1 == first.count ? 1 : 0, *pins_.last ? 1 : 0);
    // Some errors share a syndrome, and the log wants the words for the right one.
    work.error = expected.error;
    work.undefined = expected.undefined;
    first.entries.push_back(work);
    note_progress();
    if (!*pins_.last) return;

    Run done = runs_.pop();
    ++answered_;
    const bool on_host = port_.on_host({done.request.asid, done.address});
    port_.tell(
        &PathProbe::fetched, done.request.qpn,
        PathProbe::Entries{
            done.count, std::size_t{done.count} * done.request.queue.send_entry_bytes(), on_host},
        done.asked, now());
    done.request.done(std::move(done.entries), now());
  }

  bool owes_answer() const override { return !runs_.empty(); }
  std::string transaction() const override {
    if (runs_.empty()) return {};
    const Run& current = runs_[std::max(blamed_, answered_) - answered_];
    return fmt::format("fetch of entry {} of qp {}", current.request.index + current.entries.size(),
                       current.request.qpn);
  }

  Pins pins_{instance()};
  std::uint32_t latest_qpn_ = 0;
  const ChipRules& rules_ =
      ChipRules::of(port_.params.chip->chip, !instance().has(kDriverChecksPort));
  Source<Run> requests_{*this, pins_.req, [this](const Run& fresh) { drive(fresh.request); },
                        [this](Run fresh) { begin(std::move(fresh)); }};
  Source<Entry> entries_{*this, pins_.entry,
                         [this](const Entry& entry) { pins_.entry_data.set(entry); },
                         [this](const Entry& entry) { undecoded_.push(entry); }};
  std::deque<Read> reads_;
  Fifo<Entry> undecoded_;

  // Runs are numbered from the first ever. Each count is of those that have passed that point.
  Fifo<Run> runs_;
  std::uint64_t issued_ = 0;
  std::uint64_t answered_ = 0;
  std::uint64_t blamed_ = 0;
};

class WqeFetchSocket final : public LazySocket<WqeFetch>, Callee<FetchRequest> {
 public:
  explicit WqeFetchSocket(const Placement& placement) : LazySocket(placement) {
    placement.qps.seams.wqe_fetch.bind(*this);
  }

 private:
  void accept(FetchRequest request, Time at) override { engine().accept(std::move(request), at); }
};

}  // namespace

const BlockType kWqeFetch = block_type<Pins, WqeFetchSocket>(hblsim_rtl_wqe_fetch);

}  // namespace hblsim::rtl
