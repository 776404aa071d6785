// A QP whose peer no cable leads to draws a note at once. In the HLS-2 server, hardware port 0 of
// card 0 is cabled to that of card 3.
#include <gmock/gmock.h>

#include "tests/support/command.h"

namespace hblsim::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// What hblsim says of a standard verbs program between two cards, before any retry could end.
std::string notes_of(const std::string& options, unsigned card, unsigned port = 1) {
  const std::string program =
      " ib_write_bw -n 5 -s 64 -x 0 -i " + std::to_string(port) + " -d hbl_";
  return run("hblsim run -q --timeout 5s " + options + " --" + program + "0 :" + program +
             std::to_string(card) + " 127.0.0.1")
      .err;
}

std::string topology(const Scratch& scratch, const std::string& text) {
  return " --topology " + scratch.write("topology.toml", "version = 1\n" + text);
}

TEST(Wiring, AStandardProgramIsToldWhereItsCableLeads) {
  EXPECT_THAT(notes_of("--topology server", 1),
              AllOf(HasSubstr("modify_qp"),
                    HasSubstr("hbl_0 port 1 QP 1 (qp_num 1) cannot reach its peer: its cable leads "
                              "to hbl_3 port 1"),
                    HasSubstr("`hblsim wiring`")));
  EXPECT_THAT(notes_of("--topology server", 3), Not(HasSubstr("cannot reach")));
}

TEST(Wiring, AStandardProgramJoinsAnEvenAndAnOddPortOfGaudi3) {
  const Scratch scratch;
  const std::string program = " ib_write_bw -n 5 -s 64 -x 0 -d hbl_";
  const Outcome outcome = run("hblsim run --strict --chip gaudi3" +
                              topology(scratch, "cards = 2\ncables = ['0:0 = 1:1']\n") + " --" +
                              program + "0 -i 1 :" + program + "1 -i 2 127.0.0.1");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("5 data packets, 0 resent"));
}

TEST(Wiring, AProgramOnHbldvIsToldToo) {
  EXPECT_THAT(
      run("hblsim run -q --timeout 1ms --topology server -n 2 -- hbl_perf write-bw").err,
      HasSubstr("its cable leads to hbl_2 port 1, which has no QP 1, though hbl_0 port 1 has one"));
}

TEST(Wiring, APortWithNoCableIsNamedOnEveryChip) {
  const Scratch scratch;
  for (const std::string chip : {"gaudi2", "gaudi3", "next"}) {
    EXPECT_THAT(notes_of("--chip " + chip + topology(scratch, "cards = 2\nswitch = false\n"), 1),
                HasSubstr("port 1 has no cable"))
        << chip;
  }
}

TEST(Wiring, AnAddressThatTheCableDoesNotLeadToIsNamed) {
  const Scratch scratch;
  const std::string options =
      "--chip next" + topology(scratch, "cards = 3\ncables = ['0:0 = 2:0']\n");
  EXPECT_THAT(notes_of(options, 1), AllOf(HasSubstr("hbl_0 port 1 is cabled to hbl_2 port 1"),
                                          HasSubstr("hbl_1 port 1 is on the switch")));
  EXPECT_THAT(notes_of(options, 2), Not(HasSubstr("cannot reach")));
  EXPECT_THAT(notes_of(options, 1, 2), Not(HasSubstr("cannot reach")));
}

}  // namespace
}  // namespace hblsim::test
