#include "cli/debug_aids.h"

#include <stdexcept>

#include "cli/about.h"

namespace hblsim::cli {

DebugAids::DebugAids(const RunOptions& options, const Stage& stage)
    : options_(options), stage_(stage) {
  if (options.vectors && options.rtl.specs.empty()) {
    throw std::invalid_argument("--vectors needs --rtl, to say of which blocks");
  }
  if (options.dumps.empty()) return;
  dumper_.emplace(options.dumps, stage.cluster, stage.probes, !stage.harness.replaces("mmu"));
}

void DebugAids::open() {
  if (options_.vectors) vectors_.emplace(*options_.vectors, stage_.harness);
  if (!options_.record) return;
  record::Header header{std::string(kVersion),
                        std::string(stage_.settings.chip().name),
                        std::to_string(stage_.seed),
                        {},
                        {},
                        options_.rtl.specs,
                        stage_.cluster.topology()};
  for (const Param& param : stage_.settings.table.params())
    header.settings.push_back(param.key + '=' + param.text());
  // Those of system calls have had their effect on what the host did.
  for (const FaultCount& fault : stage_.cluster.fault_counts()) header.faults.push_back(fault.spec);
  recorder_.emplace(*options_.record, header, stage_.probes);
}

void DebugAids::close() {
  if (dumper_) dumper_->finish();
  if (recorder_) recorder_->close();
  if (vectors_) vectors_->close();
}

}  // namespace hblsim::cli
