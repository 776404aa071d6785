#pragma once

#include <gmock/gmock.h>

#include "tests/cli/shell.h"

namespace hblsim::test {

// Tests that type commands in a copy of release 0.1's files.
class OldRelease : public Shell {
 protected:
  void SetUp() override { ok("cp -r " HBLSIM_COMPAT_TESTS "/0.1/. ."); }
};

}  // namespace hblsim::test
