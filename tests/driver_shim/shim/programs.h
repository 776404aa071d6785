// The fixture for tests that run programs under `hblsim run`.
#pragma once

#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <sys/socket.h>

#include "tests/support/command.h"

namespace hblsim::test {

// The text after `"key": ` in a report, up to the end of its line.
inline std::string field(const std::string& report, const std::string& key) {
  const std::size_t start = report.find('"' + key + "\": ");
  if (start == std::string::npos) return "no " + key;
  const std::size_t value = start + key.size() + 4;
  return report.substr(value, report.find_first_of(",\n", value) - value);
}

struct Finished : Outcome {
  std::string report;
  std::string result() const {
    return out + field(report, "sim_time_ns") + field(report, "trace_hash");
  }
};

// A port that the test holds and never listens on. A run must neither need it nor reach anyone by
// it.
inline std::string held_port() {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  const int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  EXPECT_EQ(bind(holder, reinterpret_cast<sockaddr*>(&address), size), 0);
  getsockname(holder, reinterpret_cast<sockaddr*>(&address), &size);
  return std::to_string(ntohs(address.sin_port));
}

class Programs : public testing::Test {
 protected:
  // Runs a script in the test's own folder. There, $PORT is a held port, `sim` is `hblsim run` with
  // a report, and `await TEXT FILE` waits for the text to appear.
  Finished script(const std::string& text, int limit_s = 120) const {
    const Outcome outcome =
        run("cd '" + scratch_ / "" + "'; ulimit -c 0; export PORT=" + port_ + R"(
      sim() { hblsim run --quiet --report report.json "$@"; }
      await() { until grep -qs "$1" "$2"; do sleep 0.02; done; }
      )" + text,
            limit_s);
    return {outcome, read_file(scratch_ / "report.json")};
  }

  Finished pass(const std::string& text, int limit_s = 120) const {
    Finished result = script(text, limit_s);
    EXPECT_EQ(result.status, 0) << text << '\n' << result.out << result.err;
    return result;
  }

  Finished pass_reproducibly(const std::string& text, int times = 2, int limit_s = 120) const {
    Finished first = pass(text, limit_s);
    EXPECT_EQ(field(first.report, "reproducible"), "true") << first.report;
    for (int i = 1; i < times; ++i) EXPECT_EQ(pass(text, limit_s).result(), first.result());
    return first;
  }

  Scratch scratch_;
  std::string port_ = held_port();
};

}  // namespace hblsim::test
