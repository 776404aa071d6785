#include <fmt/core.h>

#include <cstring>
#include <utility>

#include "formats/queues.h"
#include "sim/config/quantity.h"
#include "sim/config/text.h"
#include "sim/fabric/cluster.h"
#include "testbench/record/dump.h"

namespace hblsim::record {

Dumper::Dumper(const std::vector<std::string>& moments, Cluster& cluster, Probes& probes,
               bool with_tlb)
    : cluster_(cluster), with_tlb_(with_tlb) {
  for (const std::string& moment : moments) {
    if (lower_case(moment) == "error") {
      awaits_error_ = true;
    } else if (const std::string hint = did_you_mean(moment, {"error"}); !hint.empty()) {
      throw std::invalid_argument(
          fmt::format("--dump-at takes 'error' or a time, not '{}'{}", moment, hint));
    } else {
      due_.emplace(
          blame("--dump-at takes 'error' or a time", [&] { return parse_duration(moment); }), "");
    }
  }
  probes.add(*this);
}

void Dumper::register_write(unsigned /*card*/, std::uint64_t /*address*/, Raw /*data*/,
                            Time /*delay*/) {
  if (!ModelEvents::inside()) print_due();
}

void Dumper::event(PortId where, Raw entry, Time at) {
  namespace eqe = formats::eqe;
  if (formats::get<eqe::Type>(entry, eqe::kType) != eqe::Type::kQpError) return;
  on_error(fmt::format("{} qp {} failed with syndrome {:#04x}", to_string(where),
                       formats::get(entry, eqe::kSubject), formats::get(entry, eqe::kData)),
           at);
}

// On `next`, a work request's own failure raises no event.
void Dumper::cqe(PortId where, unsigned /*cq*/, Raw entry, Time at) {
  using formats::next::Status;
  formats::next::Cqe cqe{};
  if (entry.size() != sizeof cqe) return;
  std::memcpy(&cqe, entry.data(), sizeof cqe);
  if (cqe.status == Status::kSuccess || cqe.status == Status::kFlushed) return;
  on_error(fmt::format("{} qp {} completed entry {} with status {}", to_string(where), cqe.qpn,
                       cqe.index, static_cast<unsigned>(cqe.status)),
           at);
}

void Dumper::mmu_fault(unsigned card, std::uint32_t asid, std::uint64_t address) {
  on_error(fmt::format("hbl_{} had an MMU fault at {:#x} of ASID {}", card, address, asid), now());
}

void Dumper::on_error(const std::string& what, Time at) {
  if (std::exchange(awaits_error_, false)) due_.emplace(at, ", when " + what);
}

// Nothing has changed between the moment and the first thing that happens after it.
void Dumper::print_due() {
  while (!due_.empty() && due_.begin()->first < now()) {
    const auto moment = due_.extract(due_.begin()).value();
    fmt::print(stderr, "hblsim: the state at {:.3f} ns{}\n", to_ns(moment.first), moment.second);
    for (const Site& site : cluster_.sites()) {
      fmt::print(stderr, "{}", describe(cluster_.card(site.card), site.card, with_tlb_));
    }
  }
}

void Dumper::finish() const {
  if (awaits_error_)
    fmt::print(stderr, "hblsim: no dump: there was no QP error and no MMU fault\n");
  for (const auto& moment : due_) {
    fmt::print(stderr, "hblsim: no dump: the cards did nothing after {:.3f} ns\n",
               to_ns(moment.first));
  }
}

}  // namespace hblsim::record
