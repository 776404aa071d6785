#include "cli/debug_aids.h"

#include <stdexcept>

#include "cli/about.h"

namespace hblsim::cli {

DebugAids::DebugAids(const RunOptions& options, const Model& model)
    : options_(options), model_(model) {
  if (options.vectors && options.rtl.specs.empty()) {
    throw std::invalid_argument("--vectors needs --rtl, to say of which blocks");
  }
  if (options.dumps.empty()) return;
  dumper_.emplace(options.dumps, model.cluster, model.probes,
                  !model.harness.replaces("mmu") && !model.harness.replaces("port"));
}

void DebugAids::open() {
  if (options_.vectors) vectors_.emplace(*options_.vectors, model_.harness);
  if (!options_.record) return;
  record::Header header{std::string(kVersion),
                        std::string(model_.settings.chip().name),
                        std::to_string(model_.seed),
                        {},
                        {},
                        options_.rtl.specs,
                        model_.cluster.topology()};
  if (!options_.rtl.specs.empty()) header.back_pressure = model_.harness.back_pressure();
  for (const Param& param : model_.settings.table.params())
    header.settings.push_back(param.key + '=' + param.text());
  // Those of system calls have had their effect on what the host did.
  for (const FaultCount& fault : model_.cluster.fault_counts()) header.faults.push_back(fault.spec);
  recorder_.emplace(*options_.record, header, model_.probes);
}

void DebugAids::close(Ending& ending) {
  if (dumper_) dumper_->finish();
  if (recorder_) ending.attempt([&] { recorder_->close(); });
  if (vectors_) ending.attempt([&] { vectors_->close(); });
}

}  // namespace hblsim::cli
