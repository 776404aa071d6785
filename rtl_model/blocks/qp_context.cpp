#include "rtl_model/scoreboard/qp_context.h"

#include <type_traits>

#include "rtl_model/adapter.h"

extern "C" const hblsim_rtl_plugin* hblsim_rtl_qp_context();

namespace hblsim::rtl {
namespace {

using gaudi::DoorbellVisit;
using nic::Visit;

constexpr std::uint32_t kMaxQpn = (1U << 24) - 1;

template <class Context>
struct CachePins {
  static constexpr unsigned kBits = 8 * sizeof(typename Context::Raw);

  Instance& rtl;
  std::string side;
  In<64> table{rtl, side + "_table"};
  InChannel req{rtl, side + "_req"};
  In<24> req_qpn{rtl, side + "_req_qpn"};
  OutChannel rsp{rtl, side + "_rsp"};
  Out<kBits> rsp_context{rtl, side + "_rsp_context"};
  InChannel update{rtl, side + "_update"};
  In<kBits> update_context{rtl, side + "_update_context"};
  OutChannel mem{rtl, side + "_mem"};
  Out<1> mem_write{rtl, side + "_mem_write"};
  Out<64> mem_address{rtl, side + "_mem_address"};
  Out<kBits> mem_data{rtl, side + "_mem_data"};
  InChannel fill{rtl, side + "_fill"};
  In<kBits> fill_data{rtl, side + "_fill_data"};
};

struct Gaudi3Pins {
  Instance& rtl;
  In<1> chosen{rtl, "gaudi3"};
  In<10> asid{rtl, "requester_req_asid"};
  Out<1> refused{rtl, "requester_rsp_refused"};
};

struct Pins : CommonPins {
  using CommonPins::CommonPins;

  In<24> qp_count{rtl, "qp_count"};
  In<6> set_mask{rtl, "set_mask"};
  CachePins<RequesterContext> requester{rtl, "requester"};
  In<1> doorbell{rtl, "requester_req_doorbell"};
  In<22> pi{rtl, "requester_req_pi"};
  Out<8> syndrome{rtl, "requester_rsp_syndrome"};
  CachePins<ResponderContext> responder{rtl, "responder"};

  std::optional<Gaudi3Pins> gaudi3 = if_gaudi3<Gaudi3Pins>(rtl);
};

class QpContext final : public Adapter {
 public:
  template <class Context>
  struct Access {
    std::uint32_t qpn = 0;
    std::function<void(Context&, Time)> visit;
    DoorbellVisit doorbell{};  // if there is no `visit`
    bool in_table = false;
    bool missed = false;
  };

  // One of the two caches.
  template <class Context>
  class Side {
   public:
    using Raw = typename Context::Raw;

    Side(QpContext& owner, CachePins<Context>& pins, const std::uint64_t& table)
        : owner_(owner),
          pins_(pins),
          scoreboard_(hbm().bytes(), table),
          requests_(
              owner, pins.req, [this](const Access<Context>& access) { drive(access); },
              [this](Access<Context> access) { begin(std::move(access)); }),
          updates_(owner, pins.update, [&pins](const Raw& raw) { pins.update_context.set(raw); }),
          fills_(owner, pins.fill, [&pins](const Raw& raw) { pins.fill_data.set(raw); }) {
      owner.drain(pins.mem, [this] { blaming(&Side::access_memory); });
      owner.drain(pins.rsp, [this] { blaming(&Side::answer); });
    }

    void push(Access<Context> access, Time at) { requests_.push(std::move(access), at); }
    Context peek(std::uint32_t qpn) const { return Context::decode(scoreboard_.current(qpn)); }
    bool owes_answer() const { return !open_.empty(); }

    std::string transaction() const {
      if (open_.empty()) return {};
      const Access<Context>& access = open_.front();
      if (access.visit) return fmt::format("access to {} {}", pins_.side, access.qpn);
      return fmt::format("doorbell of qp {} with producer index {}", access.qpn,
                         access.doorbell.pi);
    }

   private:
    static constexpr bool kRequester = std::is_same_v<Context, RequesterContext>;

    Hbm& hbm() const { return owner_.port_.card.bus.hbm(); }

    void blaming(void (Side::*step)()) {
      try {
        (this->*step)();
      } catch (Difference& difference) {
        difference.field = pins_.side + "_" + difference.field;
        owner_.responder_blamed_ = !kRequester;
        throw;
      }
    }

    void drive(const Access<Context>& access) {
      pins_.req_qpn.set(std::min(access.qpn, kMaxQpn));
      if (!kRequester) return;
      owner_.pins_.doorbell.set(access.visit ? 0 : 1);
      if (access.visit) return;
      owner_.pins_.pi.set(access.doorbell.pi);
      if (owner_.pins_.gaudi3) owner_.pins_.gaudi3->asid.set(access.doorbell.asid);
    }

    void begin(Access<Context> access) {
      access.in_table = access.qpn < owner_.pins_.qp_count.get();
      open_.push(std::move(access));
    }

    Access<Context>& reader_of(std::uint64_t address) {
      std::optional<std::uint64_t> likeliest;
      for (std::size_t i = 0; i < open_.size(); ++i) {
        if (!open_[i].in_table) continue;
        const std::uint64_t own = scoreboard_.address(open_[i].qpn);
        if (own == address) return open_[i];
        if (!likeliest && !open_[i].missed) likeliest = own;
      }
      expect_due("mem_valid_o", likeliest.has_value());
      differ("mem_address_o", likeliest.value_or(0), address);
    }

    // In a card the bits that no engine knows stay 0. Alone, they are tried like all others.
    Raw with_unused_bits(Raw raw, Raw before) {
      static const Raw used = [] {
        Raw ones;
        ones.fill(0xFF);
        return Context::decode(ones).encode();
      }();
      if (owner_.random().one_in(4)) owner_.random().fill(before);
      for (std::size_t i = 0; i < raw.size(); ++i)
        raw[i] |= static_cast<std::uint8_t>(before[i] & ~used[i]);
      return raw;
    }

    void access_memory() {
      const std::uint64_t address = *pins_.mem_address;
      const Time done = hbm().access(sizeof(Raw), now());
      if (*pins_.mem_write) {
        scoreboard_.check_write(address, *pins_.mem_data, owner_.pins_.qp_count.get());
        return hbm().bytes().write(address, *pins_.mem_data);
      }
      reader_of(address).missed = true;
      Raw raw;
      hbm().bytes().read(address, raw);
      fills_.push(raw, done);
    }

    // Returns the doorbell's error.
    QpError check_answer(const Access<Context>& access, const Raw& actual) const {
      Raw expected = access.in_table ? scoreboard_.current(access.qpn) : Raw{};
      QpError error = QpError::kNone;
      if constexpr (kRequester) {
        if (!access.visit) {
          RequesterContext qp = RequesterContext::decode(expected);
          error = owner_.qps_.rules.ring_doorbell(qp, access.doorbell.pi, access.doorbell.asid);
          formats::set(expected, formats::requester::kLocalPi, qp.local_pi);
        }
        const bool refused = error != QpError::kNone;
        if (const auto& gaudi3 = owner_.pins_.gaudi3) {
          expect("rsp_refused_o", refused ? 1 : 0, *gaudi3->refused ? 1 : 0);
        }
        expect("rsp_syndrome_o", refused ? owner_.qps_.rules.checks().syndrome(error) : 0,
               *owner_.pins_.syndrome);
        expect_bytes("rsp_context_o", expected, actual, {{"PI", formats::requester::kLocalPi}});
      } else {
        expect_bytes("rsp_context_o", expected, actual);
      }
      return error;
    }

    void answer() {
      expect_due("rsp_valid_o", !open_.empty());
      Raw raw = *pins_.rsp_context;
      [[maybe_unused]] const QpError error = check_answer(open_.front(), raw);
      const Access<Context> access = open_.pop();
      owner_.note_progress();
      auto& counters = owner_.port_.counters;
      if (access.in_table) ++(access.missed ? counters.context_misses : counters.context_hits);

      Context qp = Context::decode(raw);
      if (access.visit) {
        access.visit(qp, now());
      } else if constexpr (kRequester) {
        access.doorbell.visit(qp, error, now());
      }
      raw = owner_.alone_ != nullptr ? with_unused_bits(qp.encode(), raw) : qp.encode();
      if (access.in_table) scoreboard_.updated(access.qpn, raw);
      updates_.push(raw, now());
    }

    QpContext& owner_;
    CachePins<Context>& pins_;
    ContextScoreboard<Context> scoreboard_;
    Source<Access<Context>> requests_;
    Source<Raw> updates_;
    Source<Raw> fills_;
    Fifo<Access<Context>> open_;
  };

  explicit QpContext(const Placement& placement) : Adapter(placement) {
    qps_.peek = [this](std::uint32_t qpn) { return requesters_.peek(qpn); };
    qps_.peek_responder = [this](std::uint32_t qpn) { return responders_.peek(qpn); };
  }

  void accept(gaudi::RequesterRequest request, Time at) {
    if (auto* plain = std::get_if<Visit<RequesterContext>>(&request)) {
      return requesters_.push({plain->qpn, std::move(plain->visit)}, at);
    }
    auto& doorbell = std::get<DoorbellVisit>(request);
    requesters_.push({doorbell.qpn, {}, std::move(doorbell)}, at);
  }
  void accept(Visit<ResponderContext> request, Time at) {
    responders_.push({request.qpn, std::move(request.visit)}, at);
  }

 private:
  void configure() override {
    if (pins_.gaudi3) pins_.gaudi3->chosen.set(on_gaudi3_ ? 1 : 0);
    pins_.qp_count.set(std::min<std::uint64_t>(port_.setup.qp_count, kMaxQpn));
    pins_.set_mask.set(set_mask(port_.params.qp_context.cache_entries, kContextSets));
    pins_.requester.table.set(port_.setup.requester_contexts);
    pins_.responder.table.set(port_.setup.responder_contexts);
  }
  bool owes_answer() const override {
    return requesters_.owes_answer() || responders_.owes_answer();
  }
  std::string transaction() const override {
    const bool responder = responder_blamed_.value_or(!requesters_.owes_answer());
    return responder ? responders_.transaction() : requesters_.transaction();
  }

  Pins pins_{instance()};
  Side<RequesterContext> requesters_{*this, pins_.requester, port_.setup.requester_contexts};
  Side<ResponderContext> responders_{*this, pins_.responder, port_.setup.responder_contexts};
  std::optional<bool> responder_blamed_;
};

class QpContextSocket final : public LazySocket<QpContext>,
                              Callee<gaudi::RequesterRequest>,
                              Callee<Visit<ResponderContext>> {
 public:
  explicit QpContextSocket(const Placement& placement) : LazySocket(placement) {
    placement.qps.seams.requester_context.bind(*this);
    placement.qps.seams.responder_context.bind(*this);
  }

 private:
  void accept(gaudi::RequesterRequest request, Time at) override {
    engine().accept(std::move(request), at);
  }
  void accept(Visit<ResponderContext> request, Time at) override {
    engine().accept(std::move(request), at);
  }
};

}  // namespace

const BlockType kQpContext = block_type<Pins, QpContextSocket>(hblsim_rtl_qp_context);

}  // namespace hblsim::rtl
