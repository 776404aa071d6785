#pragma once

#include <gtest/gtest.h>

#include <string>

#include "tests/support/command.h"
#include "tests/support/refusal.h"

namespace hblsim::test {

// Tests that type commands, in a folder of their own.
class Shell : public testing::Test {
 protected:
  Outcome sh(const std::string& command, int limit_s = 120) const {
    return run("cd " + scratch / "" + " || exit; " + command, limit_s);
  }
  // The standard output of a command that must succeed.
  std::string ok(const std::string& command, int limit_s = 120) const {
    const Outcome outcome = sh(command, limit_s);
    EXPECT_EQ(outcome.status, 0) << command << "\n" << outcome.out << outcome.err;
    return outcome.out;
  }
  void expect_refusal(const std::string& command, const std::string& cause) const {
    const Outcome outcome = sh(command);
    EXPECT_EQ(outcome.status, 125) << command;
    EXPECT_EQ(outcome.out, "") << command;
    EXPECT_CONTAINS(outcome.err, cause);
  }

  Scratch scratch;
};

}  // namespace hblsim::test
