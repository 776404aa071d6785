// Runs Debian's copy of rdma-core's test suite under hblsim.
#pragma once

#include <map>
#include <string>

#include "tests/support/command.h"

namespace hblsim::test {

// The suite asks iproute2 about devices, which only the real kernel could answer.
inline std::string path_with_stub_rdma(const Scratch& scratch) {
  std::filesystem::permissions(scratch.write("rdma", "#!/bin/sh\necho []\n"),
                               std::filesystem::perms::owner_all);
  return "PATH=" + scratch / "" + ":$PATH ";
}

// Of rdma-core: 44 in Debian 12, and 56 in Debian 13.
inline int pyverbs_release() {
  return std::stoi(run("dpkg-query -W -f '${Version}' python3-pyverbs").out);
}

inline std::size_t pyverbs_test_count() { return pyverbs_release() == 44 ? 273 : 321; }

struct PyverbsRun : Outcome {
  struct Test {
    std::string result;  // "pass", "skip" or "fail"
    std::string log;
  };
  std::map<std::string, Test> tests;  // by "module.Class.test"
};

// `prelude` is a line of Python to run first.
inline PyverbsRun run_pyverbs(const std::string& hblsim_options, int limit_s = 250,
                              const std::string& prelude = "pass") {
  const Scratch scratch;
  PyverbsRun all{run("cd " + scratch / "" +
                         " && cp -r /usr/share/doc/rdma-core/tests . && gunzip tests/*.gz && " +
                         "sed -i '1a " + prelude + "' tests/run_tests.py && " +
                         path_with_stub_rdma(scratch) + "hblsim run " + hblsim_options +
                         " -- sh -c 'exec /usr/bin/python3 tests/run_tests.py --dev hbl_0 -v 2>&1'",
                     limit_s)};

  const std::string log = all.out.substr(0, all.out.find("\n======"));
  const std::string opening = " (tests.";
  for (std::size_t at = log.find(opening); at != std::string::npos;) {
    const std::size_t next = log.find(opening, at + 1);
    const std::string entry = log.substr(at + opening.size(), next - at - opening.size()) + '\n';
    const auto has = [&](const char* part) { return entry.find(part) != std::string::npos; };
    const bool passed = has(" ... ok\n") || has("\nok\n");
    all.tests[entry.substr(0, entry.find(')'))] = {passed                ? "pass"
                                                   : has(" ... skipped") ? "skip"
                                                                         : "fail",
                                                   entry};
    at = next;
  }
  return all;
}

}  // namespace hblsim::test
