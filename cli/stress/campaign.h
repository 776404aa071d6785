#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cli/files.h"
#include "cli/jobs.h"
#include "cli/stress/results.h"
#include "cli/temp_dir.h"
#include "rtl_model/harness.h"

namespace hblsim::cli {

// From now on, this process gets SIGXCPU once it has used --cpu-limit.
void limit_cpu_time(const StressOptions& options);

// The files and seeds that `hblsim stress` was asked for, each of which runs in a process of its
// own.
class Campaign {
 public:
  // Throws std::invalid_argument.
  explicit Campaign(const StressOptions& options);

  std::size_t size() const { return options_.files.size() + seeds_.size(); }
  // The case as a file that runs alone: it takes in the command line's --set and --fault.
  std::string text(std::size_t number) const;
  std::vector<Input> inputs() const;

  Results run(Shard shard);
  // Writes the failed cases into `folder`, the first few shrunk, and says how to run them again.
  void explain_failures(const Results& results, const std::filesystem::path& folder);

 private:
  std::string name(std::size_t number) const;
  std::string describe() const;
  Words other_options() const;
  std::string command_for(const CaseResult& result, const std::string& path, bool saved) const;
  Job job(std::size_t slot, const std::function<std::string()>& text,
          const std::string& name) const;
  CaseResult collect(std::size_t slot, int status) const;
  CaseResult try_case(const std::string& text, const std::string& name) const;
  std::string shrunk(const std::string& text, const std::string& check) const;

  const StressOptions& options_;
  std::vector<unsigned> seeds_;
  std::vector<std::string> file_texts_;
  unsigned cpu_limit_s_;
  rtl::Abilities abilities_;
  TempDir scratch_;
};

}  // namespace hblsim::cli
