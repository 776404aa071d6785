#include "rtl_model/scoreboard/cq_writer.h"

#include "rtl_model/adapter.h"
#include "rtl_model/blocks/cq_kind.h"

extern "C" const hblsim_rtl_plugin* hblsim_rtl_cq_writer();

namespace hblsim::rtl {
namespace {

using gaudi::CqRequest;

struct Pins : CommonPins {
  using CommonPins::CommonPins;

  std::optional<In<32>> first_index =
      rtl.has("first_index_i") ? std::optional(In<32>(rtl, "first_index")) : std::nullopt;

  InChannel req{rtl, "req"};
  In<2> kind{rtl, "req_kind"};
  In<5> cq{rtl, "req_cq"};
  In<24> qpn{rtl, "req_qpn"};
  In<1> requester{rtl, "req_requester"};
  In<32> wqe_index{rtl, "req_wqe_index"};
  In<32> tag{rtl, "req_tag"};
  In<32> data{rtl, "req_data"};
  In<32> ci{rtl, "req_ci"};
  In<1> enabled{rtl, "req_enabled"};
  In<10> asid{rtl, "req_asid"};
  In<64> address{rtl, "req_address"};
  In<32> entries{rtl, "req_entries"};
  In<64> pi_address{rtl, "req_pi_address"};

  OutChannel rsp{rtl, "rsp"};
  Out<1> taken{rtl, "rsp_taken"};
  Out<32> pi{rtl, "rsp_pi"};

  OutChannel write{rtl, "write"};
  Out<10> write_asid{rtl, "write_asid"};
  Out<64> write_address{rtl, "write_address"};
  Out<5> write_bytes{rtl, "write_bytes"};
  Out<128> write_data{rtl, "write_data"};
};

class CqWriter final : public Adapter {
 public:
  explicit CqWriter(const Placement& placement) : Adapter(placement) {
    drain(pins_.write, [this] { write(); });
    drain(pins_.rsp, [this] { answer(); });
  }

  void accept(CqRequest request, Time at) { requests_.push(std::move(request), at); }

 private:
  std::uint32_t first_index() const { return alone_ != nullptr ? alone_->first_index : 0; }
  void configure() override {
    if (pins_.first_index) pins_.first_index->set(first_index());
  }

  void select(CqKind kind, std::uint32_t cq) {
    pins_.kind.set(static_cast<unsigned>(kind));
    pins_.cq.set(cq);
  }

  void drive(const gaudi::CqAppend& append) {
    select(CqKind::kAppend, append.cq);
    pins_.qpn.set(append.completion.qpn);
    pins_.requester.set(append.completion.requester ? 1 : 0);
    pins_.wqe_index.set(append.completion.wqe_index);
    pins_.tag.set(append.completion.tag);
    pins_.data.set(append.completion.data);
  }

  void drive(const CqConsumed& consumed) {
    select(CqKind::kConsumed, consumed.cq);
    pins_.ci.set(consumed.ci);
  }

  void drive(const nic::CqSetup& setup) {
    select(CqKind::kSetup, setup.cq);
    pins_.enabled.set(setup.ring.enabled != 0 ? 1 : 0);
    pins_.asid.set(setup.ring.asid);
    pins_.address.set(setup.ring.address);
    pins_.entries.set(setup.ring.entries);
    pins_.pi_address.set(setup.ring.pi_address);
  }

  // Beats are gathered, so that a program which polls a CQE's valid bit never sees half of one.
  void write() {
    const auto whole = scoreboard_.check_write({*pins_.write_asid, *pins_.write_address},
                                               *pins_.write_bytes, *pins_.write_data);
    note_progress();
    if (!whole) return;
    const Time left = port_.dma.post(whole->to, std::span(whole->data).first(whole->bytes), now());
    if (whole->bytes == formats::cqe::kBytes) {
      ++port_.counters.cqes;
      port_.tell(&Probe::cqe, whole->cq, Probe::Raw(whole->data), now());
    }
    for (const Completion& done : whole->announced) {
      if (done.requester) port_.tell(&PathProbe::completed, done.qpn, done.wqe_index, left);
    }
  }

  void answer() {
    scoreboard_.check_answer(*pins_.taken, *pins_.pi).done(*pins_.taken, *pins_.pi, now());
  }

  bool owes_answer() const override { return scoreboard_.owes(); }
  std::string transaction() const override { return scoreboard_.transaction(); }

  Pins pins_{instance()};
  CqScoreboard scoreboard_{qps_.rules};
  Source<CqRequest> requests_{*this, pins_.req,
                              [this](const CqRequest& request) {
                                std::visit([this](const auto& each) { drive(each); }, request);
                              },
                              [this](CqRequest request) {
                                note_progress();
                                scoreboard_.taken(std::move(request), first_index());
                              }};
};

class CqWriterSocket final : public LazySocket<CqWriter>, Callee<CqRequest> {
 public:
  explicit CqWriterSocket(const Placement& placement) : LazySocket(placement) {
    placement.qps.seams.cq_writer.bind(*this);
  }

 private:
  void accept(CqRequest request, Time at) override {
    // A driver closes the CQs of every port, and after reset they are closed already.
    const auto* setup = std::get_if<nic::CqSetup>(&request);
    if (made() || setup == nullptr || setup->ring.enabled != 0) {
      engine().accept(std::move(request), at);
    }
  }
};

}  // namespace

const BlockType kCqWriter = block_type<Pins, CqWriterSocket>(hblsim_rtl_cq_writer);

}  // namespace hblsim::rtl
