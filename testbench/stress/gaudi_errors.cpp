// Illegal work for Gaudi. Each defect gets a QP of its own, and the reference says what must come
// of it.
#include <algorithm>

#include "testbench/stress/gaudi_generator.h"

namespace hblsim::stress {
namespace {

enum class On : std::uint8_t { kNeither, kBoth, kGaudi2, kGaudi3 };
enum class Stage : std::uint8_t { kSend, kLater, kDoorbell };

// Where the drivers' checks differ from those of hblsim 0.1.
struct Change {
  On legal = On::kNeither;    // the work runs
  On not_run = On::kNeither;  // nothing stops it, but it is too large, or its outcome is unknown
  bool added = false;         // 0.1 let it run
};
constexpr Change legal(On chips) { return {.legal = chips}; }
constexpr Change not_run(On chips) { return {.not_run = chips}; }
constexpr Change kAdded{.added = true};

struct Defect {
  On chips;
  Stage stage;
  const char* qp;    // options of the QP; the later of two values counts
  const char* verb;  // a '.' after it puts the work on the peer
  const char* work;  // {0} is a wrong index, {1} a size that is too large, {2} a barred opcode
  Change change{};
};

using enum On;
using enum Stage;

// clang-format off
constexpr Defect kDefects[] = {
  {kBoth, kSend, "", "write", "swqe[0:4]={2}"},
  {kGaudi2, kSend, "", "write", "swqe[0:4]=7"},
  {kBoth, kSend, "", "write", "swqe[0:3]={2} swqe[4]=1"},
  {kBoth, kSend, "peer-type=sender", "write.", "swqe[0:4]={2}"},
  {kBoth, kSend, "peer-type=sender", "write.", "swqe[0:4]=5"},
  {kBoth, kSend, "peer-type=sender", "write.", "swqe[0:4]=6"},
  {kBoth, kSend, "peer-type=read-endpoint", "write.", "swqe[0:4]={2}"},
  {kBoth, kSend, "peer-type=read-endpoint", "write.", "swqe[0:4]=5"},
  {kGaudi2, kSend, "", "write", "size=0", legal(kBoth)},
  {kBoth, kSend, "", "write", "swqe[32:63]={1}", not_run(kBoth)},
  {kGaudi2, kSend, "wide", "write", "stride=both run=8 size=0", legal(kBoth)},
  {kBoth, kSend, "wide", "write", "stride=dual run=8 swqe[32:63]={1}", not_run(kBoth)},
  {kBoth, kSend, "wide=no", "write", "stride=local run=8 counts=8 strides=8"},
  {kBoth, kSend, "wide", "write", "stride=both run=64 size=63", legal(kBoth)},
  {kBoth, kSend, "wide", "write", "stride=local run=0", not_run(kBoth)},
  {kGaudi2, kSend, "peer-type=read-endpoint", "read", "size=0"},
  {kGaudi2, kSend, "peer-type=sender", "rendezvous", "swqe[32:63]=0"},
  {kBoth, kSend, "peer-type=read-endpoint peer-entries=2", "read", ""},
  {kBoth, kSend, "peer-type=sender peer-entries=2", "rendezvous", ""},
  {kBoth, kSend, "peer-type=sender", "rendezvous", "swqe[32:63]=17"},
  {kBoth, kSend, "peer-type=read-endpoint", "read", "swqe[32:63]={1}", not_run(kBoth)},
  {kBoth, kSend, "peer-type=read-endpoint", "read", "swqe[30]=1"},
  {kBoth, kSend, "wide", "write", "inline swqe[32:63]=16", legal(kBoth)},
  {kBoth, kSend, "wide=no", "write", "inline swqe[32:63]=48", not_run(kBoth)},
  {kBoth, kSend, "", "nop", "swqe[30]=1", not_run(kGaudi3)},
  {kBoth, kSend, "wide", "write", "stride=local run=64 swqe[30]=1", not_run(kGaudi3)},
  {kGaudi2, kSend, "", "write", "swqe[7]=1"},
  {kGaudi2, kSend, "", "write", "swqe[8:15]={0}"},
  {kGaudi2, kSend, "", "write", "swqe[8:15]={0}"},
  {kGaudi2, kSend, "", "write", "swqe[29]=1"},
  {kGaudi2, kSend, "", "write", "swqe[17:28]={3}", legal(kBoth)},
  {kBoth, kSend, "", "write", "reduce=add type=bf16-widened to=device+2", not_run(kGaudi3)},
  {kBoth, kSend, "", "write", "reduce=add type=fp16-widened to=device from=host+1", not_run(kGaudi3)},
  {kBoth, kSend, "", "write", "reduce=add type=fp16-widened to=device size=63", not_run(kGaudi3)},
  {kBoth, kSend, "wide", "write", "reduce=max type=bf16-widened to=device stride=local run=64", legal(kBoth)},
  {kBoth, kSend, "", "write", "reduce=add type=int32 to=device size=62", not_run(kBoth)},
  {kBoth, kSend, "", "write", "reduce=min type=bf16 to=device size=61", not_run(kBoth)},
  {kBoth, kSend, "wide", "write", "reduce=add to=device stride=both run=6 counts=16 strides=8", not_run(kBoth)},
  {kGaudi2, kSend, "", "write", "reduce=add swqe[17:20]={2}"},
  {kGaudi3, kSend, "", "write", "reduce=add swqe[22:25]={2}"},
  {kGaudi3, kSend, "", "write", "reduce=add swqe[17:19]=5"},
  {kGaudi3, kSend, "", "write", "swqe[26:27]=1"},
  {kGaudi3, kSend, "", "write", "swqe[28]=1"},
  {kGaudi3, kSend, "", "write", "swqe[7]=1"},
  {kGaudi3, kSend, "", "write", "narrow=bf16 size=62", not_run(kBoth)},
  {kGaudi3, kSend, "", "write", "narrow=fp16 from=host+2", not_run(kBoth)},
  {kGaudi3, kSend, "", "fetch-add", "swqe[32:63]=4"},
  {kGaudi3, kSend, "", "fetch-add", "to=host+2"},
  {kGaudi2, kSend, "wide", "write", "stride=dual run=64", kAdded},
  {kGaudi3, kSend, "wide peer-type=sender", "write.", "stride=local run=64", kAdded},
  {kGaudi3, kSend, "wide peer-type=sender", "write.", "stride=both run=64", kAdded},
  {kGaudi3, kSend, "peer-type=read-endpoint", "read", "size=0", kAdded},
  {kGaudi3, kSend, "peer-type=sender", "rendezvous", "swqe[32:63]=0", kAdded},
  {kGaudi2, kSend, "peer-type=sender peer-entries=16", "rendezvous", "", kAdded},
  {kGaudi3, kSend, "peer-type=read-endpoint peer-entries=8", "read", "", kAdded},
  {kBoth, kSend, "wide peer-type=sender", "rendezvous", "swqe[32:63]=16", kAdded},
  {kGaudi2, kSend, "", "nop", "swqe[16]=1 swqe[17:20]=12", kAdded},
  {kGaudi3, kSend, "", "nop", "swqe[16]=1 swqe[22:25]=13", kAdded},
  {kGaudi3, kSend, "plain", "fetch-add", "", kAdded},
  {kGaudi3, kSend, "plain wide", "write", "stride=local run=64", kAdded},
  {kGaudi3, kSend, "plain", "write", "narrow=bf16", kAdded},
  {kGaudi3, kSend, "plain", "write", "reduce=add type=fp16-widened to=device", kAdded},
  {kGaudi2, kLater, "", "write", "rwqe[0:4]=8", kAdded},
  {kBoth, kLater, "", "write", "rwqe[8:15]={0}", legal(kGaudi3)},
  {kBoth, kLater, "", "write", "rwqe[0:4]={2}"},
  {kBoth, kLater, "peer-type=sender", "write.", "rwqe[0:4]=5"},
  {kGaudi2, kLater, "", "write", "rwqe[64:95]=0", legal(kBoth)},
  {kGaudi2, kLater, "wide", "write", "stride=local run=64 rwqe[64:95]=0", legal(kBoth)},
  {kBoth, kLater, "", "write", "rwqe[64:95]={1}", not_run(kBoth)},
  {kBoth, kLater, "wide", "write", "stride=both run=64 rwqe[64:95]={1}", not_run(kBoth)},
  {kBoth, kLater, "wrong-key", "write", ""},
  {kBoth, kLater, "", "read", ""},
  {kBoth, kLater, "peer-type=read-endpoint", "rendezvous", ""},
  {kBoth, kLater, "secured", "write", ""},
  {kBoth, kDoorbell, "secured", "doorbell", ""},
  {kBoth, kDoorbell, "secured", "doorbell", "pi={4}"},
  {kBoth, kDoorbell, "", "doorbell", "pi={4}"},
  {kBoth, kDoorbell, "", "doorbell", "pi={4}"},
  {kBoth, kDoorbell, "", "doorbell", "absent={5}"},
  {kBoth, kDoorbell, "", "doorbell", "absent={5} pi={4}"},
  {kGaudi3, kDoorbell, "", "doorbell", "asid=77"},
  {kBoth, kDoorbell, "peer-type=read-endpoint", "doorbell.", ""},
  {kBoth, kDoorbell, "peer-type=read-endpoint", "doorbell.", "pi={4}"},
};
// clang-format on

bool needs_only_writes(const Defect& defect) {
  const std::string words = fmt::format("{} {} {}", defect.qp, defect.verb, defect.work);
  return std::ranges::none_of(std::array{"peer-type", "read", "stride", "reduce"},
                              [&](const char* word) { return words.find(word) != words.npos; });
}

}  // namespace

void GaudiGenerator::write_victim() {
  const Defect* defect = nullptr;
  const auto here = [&](On chips) {
    return chips == kBoth || chips == (gaudi2() ? kGaudi2 : kGaudi3);
  };
  do {
    defect = &random_.among(kDefects);
  } while (!here(defect->chips) || (only_writes_ && !needs_only_writes(*defect)) ||
           (legacy_checks_ ? defect->change.added : here(defect->change.not_run)));
  std::string verb = defect->verb;

  const PortChoice& port = random_.among(ports_);
  const std::string name = fmt::format("bad{}", victims_++);
  const std::uint32_t entries = random_.pick({8U, 16U, 32U});
  std::string words = take_number("number");
  words += take_number("peer-number");
  words += maybe(50, "wide");
  words += fmt::format(" cq={}", random_.among(port.cqs));
  if (!legacy_checks_ && (verb == "read" || verb == "rendezvous")) words += " peer-entries=32";
  line("qp {} {} asid={} entries={} timeout=3{} {}", name, port.words(0), random_.among(asids_),
       entries, words, defect->qp);

  const std::string qp = verb.ends_with('.') ? name + ".peer" : name;
  if (verb.ends_with('.')) verb.pop_back();
  const std::uint64_t before = random_.percent(60) ? random_.between(1, entries + 3) : 0;
  const std::uint64_t slot = before % entries;
  if (before != 0) {
    line("write {0} size=40 count={1} batch=64 to=host+{2} remote-cqe no-doorbell", qp, before,
         256 * victims_);
  }

  // Each wrong value lies just beside a right one, or differs from it in one bit.
  const std::uint64_t limit = gaudi2() ? entries : before + entries + 1;
  const std::array<std::uint64_t, 6> values{
      slot ^ 1U << random_.below(8),
      random_.pick<std::uint64_t>({0x4000'0001, 0x4000'0040, 0x8000'0040, 0xFFFF'FFFF}),
      random_.pick<std::uint64_t>({9, 10, 11, 14, 15}),
      std::uint64_t{1} << random_.below(12),
      random_.percent(50) ? limit : before % entries + (std::uint64_t{1} << random_.between(7, 21)),
      random_.percent(50) ? 0 : 1 + (std::uint64_t{1} << random_.between(13, 23))};
  std::string work = fmt::format(fmt::runtime(defect->work), values[0], values[1], values[2],
                                 values[3], values[4], values[5]);
  if (verb != "nop" && verb != "doorbell" && verb != "fetch-add") work.insert(0, "size=64 ");
  if (defect->stage == kSend && random_.percent(25)) {
    work += gaudi2() ? random_.pick({" swqe[7]=1", " swqe[29]=1", " swqe[8:15]=200", " swqe[28]=1"})
                     : random_.pick({" swqe[28]=1", " swqe[26:27]=1"});
  }
  line("{} {} {}{}", verb, qp, work, defect->stage == kDoorbell ? "" : " no-doorbell");

  const bool surely_fails = (legacy_checks_ || !here(defect->change.legal)) &&
                            (port.checks_indices || work.find("[8:15]") == std::string::npos);
  if (defect->stage == kSend && surely_fails) write_wild_entries(qp);
  if (random_.percent(50)) line("write {} size=24 to=host+{} remote-cqe", qp, 256 * victims_ + 128);
}

// These lie behind a bad entry, so they never run. But they are fetched and checked with it, and
// the RTL's scoreboard sees that.
void GaudiGenerator::write_wild_entries(const std::string& qp) {
  for (std::uint64_t n = random_.below(6); n > 0; --n) {
    std::string words =
        fmt::format(" swqe[0:4]={}", random_.percent(85) ? random_.below(9) : random_.below(32));
    words +=
        fmt::format(" swqe[32:63]={}",
                    random_.pick<std::uint64_t>({0, 1, 2, 4, 16, 48, 64, 0x3FFF'FFFF, 0x4000'0000,
                                                 0x4000'0001, random_.next() >> 32}));
    words += maybe(40, fmt::format("swqe[16:24]={}", random_.below(512) | 1));
    words += maybe(40, fmt::format("swqe[{}]=1", random_.between(5, 31)));
    words += maybe(15, "swqe[30]=1");
    words += maybe(30, fmt::format("swqe[{}]=1", random_.pick({64, 65, 128, 129})));
    words += maybe(
        70, fmt::format("swqe[448:479]={}", random_.pick({1, 2, 4, 6, 16, 64, 65, 0x4000'0000})));
    line("write {} size=8 no-doorbell{}", qp, words);
  }
}

}  // namespace hblsim::stress
