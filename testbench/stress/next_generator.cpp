// Legal and illegal work for next.
#include <algorithm>
#include <cstring>

#include "testbench/stress/generator.h"

namespace hblsim::stress {
namespace {

// Each defect gets a QP and buffers of its own, and the reference says what must come of it.
struct Defect {
  std::string_view verbs;  // w: write, i: with an immediate, s: send, r: read, a: atomic
  // Options of its lines; the later of two values counts. {local} and {remote} are the verb's keys
  // for its buffers, and from {edge} on, the message passes their end by one byte.
  const char* work = "";
  const char* receive = "";
  const char* qp = "";
  const char* near = "";
  const char* far = "";
  const char* step = "";  // if there is one, the work is done before it, and again after
};

constexpr Defect kDefects[] = {
    {"wisra", "lkey=wrong"},
    {"wira", "rkey=wrong"},
    {"wisra", "lkey={far}"},
    {"wira", "rkey={near}"},
    {"wira", "rkey={other}"},
    {"wir", "size=0 lkey=wrong rkey=wrong"},
    {"wisra", "overrun {local}={near}+{edge}"},
    {"wira", "overrun {remote}={far}+{edge}"},
    {.verbs = "wi", .far = "rights=local-write,remote-read,remote-atomic"},
    {.verbs = "r", .far = "rights=local-write,remote-write,remote-atomic"},
    {.verbs = "a", .far = "rights=local-write,remote-write,remote-read"},
    {.verbs = "s", .far = "rights=remote-write,remote-read,remote-atomic"},
    {.verbs = "wra", .near = "rights=none"},
    {.verbs = "wi", .qp = "peer-rights=remote-read,remote-atomic"},
    {.verbs = "r", .qp = "peer-rights=remote-write,remote-atomic"},
    {.verbs = "a", .qp = "peer-rights=remote-write,remote-read"},
    {.verbs = "ra", .qp = "reads=0"},
    {.verbs = "ra", .qp = "answers=0"},
    {"a", "to={far}+4"},
    {"a", "sges=1 swqe[576:607]=4"},
    {"wsr", "sges=1 swqe[576:607]=0x40000001"},
    {"wr", "swqe[0:7]=10"},
    {"wsr", "swqe[16:23]=13"},
    {"ra", "swqe[11]=1"},
    {"ws", "swqe[11]=1 swqe[32:63]=193"},
    {"s", "", "size={short}"},
    {"si", "", "lkey=wrong"},
    {"s", "", "lkey={other}"},
    {"s", "", "overrun to={far}+{edge}"},
    {"si", "", "count=0", "rnr-retry={few}"},
    {"si", "", "count=0", "rnr-retry={few}"},
    {.verbs = "wisra", .step = "deregister {far}"},
    {.verbs = "wisra", .step = "deregister {near}"},
    {.verbs = "wisra", .step = "reregister {far} rights=local-write,remote-read"},
    {.verbs = "wisra", .step = "reregister {far} size=0"},
    {.verbs = "wisra", .step = "reregister {near} size={short}"},
    {.verbs = "wisra", .step = "reregister {far} zero-based\nreregister {near} zero-based"},
    {.verbs = "wsr", .step = "doorbell {qp} pi={too_far}"},
};

class NextGenerator : public Generator {
 public:
  using Generator::Generator;

 private:
  std::string connection_options(const Connection& qp) override;
  void write_work(const Connection& qp) override;
  void write_victim() override;

  void write_defect();
  void write_windows();
  void write_unreliable();
  // Declares QP `name` between the two cards, and a buffer on each: NAME-near and NAME-far.
  void write_lone_qp(const std::string& name, std::uint32_t asid, const std::string& words);

  std::string header() {
    const std::string dscp = maybe(25, fmt::format("dscp={}", random_.between(1, 63)));
    return dscp + maybe(25, fmt::format("hop-limit={}", random_.between(1, 255)));
  }
  std::string sges() { return maybe(35, fmt::format("sges={}", random_.pick({2, 3, 7, 12}))); }
  std::string signals() {
    const std::string tag = fmt::format(" tag={:#x}", random_.next() >> 32);
    return tag + maybe(15, "no-cqe");
  }
  std::string place_at(const Connection& qp, unsigned side, std::uint64_t bytes,
                       std::uint64_t alignment = 1) {
    return place(qp.card ^ side, qp.asids[side], bytes, alignment, false);
  }
  void write_dependent_pair(const Connection& qp, unsigned side);
};

std::string name_of(const std::string& qp, unsigned side) { return side == 0 ? qp : qp + ".peer"; }

std::string NextGenerator::connection_options(const Connection& /*qp*/) {
  const std::string reads = maybe(50, fmt::format("reads={}", random_.pick({1, 2, 5})));
  const std::string timer = maybe(30, fmt::format("rnr-timer={}", random_.between(2, 6)));
  return reads + timer + header();
}

void NextGenerator::write_work(const Connection& qp) {
  const unsigned side = random_.percent(35) ? 1 : 0;
  if (random_.percent(4)) line("resize {} at={}ns", name_of(qp.name, side), random_.below(9000));
  if (random_.percent(20)) return write_dependent_pair(qp, side);
  const bool burst = choose_burst(qp);
  const std::uint64_t count = choose_count(qp, burst);
  const std::string verb = random_.pick({"write", "write", "write", "send", "send", "send", "read",
                                         "read", "fetch-add", "compare-swap"});
  const bool atomic = verb == "fetch-add" || verb == "compare-swap";
  const bool carries_data = verb == "write" || verb == "send";
  const bool is_inline = carries_data && random_.percent(15);
  const bool immediate = carries_data && random_.percent(35);
  std::uint64_t size = atomic ? 8 : choose_size(qp, burst);
  if (is_inline) size = std::min<std::uint64_t>(size, 192);

  std::string words = pacing(count);
  words += signals();
  words += maybe(10, "fence");
  words += is_inline ? " inline" : sges();
  if (immediate) words += fmt::format(" imm={:#x}", random_.next() >> 32);
  words += atomic ? fmt::format(" {}={:#x}", verb == "fetch-add" ? "add" : "swap", random_.next())
                  : fmt::format(" size={}", size);

  const std::uint64_t room = size + (verb == "send" ? random_.pick({0, 0, 1, 100}) : 0);
  const std::uint64_t step = choose_to_step(count, room) ? room : 0;
  const std::uint64_t extra = (count - 1) * step;
  const std::string stepping = step == 0 ? "" : fmt::format(" step={}", step);
  if (!is_inline) {
    words += atomic ? " result=" : (verb == "read" ? " to=" : " from=");
    words += place_at(qp, side, size + extra);
  }
  const std::string remote = place_at(qp, side ^ 1, room + extra, atomic ? 8 : 1);

  // Half of the connections post their receives in lines of their own, which may come late.
  const bool own_receives = qp.name.back() % 2 == 0 && (verb == "send" || immediate);
  if (own_receives) {
    std::string receive = maybe(30, fmt::format("at={}us", random_.below(60)));
    receive += maybe(15, fmt::format("every={}ns", random_.between(20, 3000)));
    receive += sges();
    line("receive {} size={} count={} to={} tag={:#x}{}{}", name_of(qp.name, side ^ 1), room, count,
         remote, random_.next() >> 32, stepping, receive);
  }
  if (verb != "send" || !own_receives) words += (verb == "read" ? " from=" : " to=") + remote;
  line("{} {}{}{}", verb, name_of(qp.name, side), words, stepping);
}

// The second message must find what the first has left.
void NextGenerator::write_dependent_pair(const Connection& qp, unsigned side) {
  const std::string name = name_of(qp.name, side);
  const std::uint64_t size = std::max<std::uint64_t>(choose_size(qp, false), 8);
  const std::string near = place_at(qp, side, size);
  const std::string far = place_at(qp, side ^ 1, size, 8);
  const std::uint64_t kind = random_.below(3);
  if (kind == 0) {
    line("write {} size={} from={} to={} no-doorbell", name, size, near, far);
    line("read {} size={} from={} to={}", name, size, far, place_at(qp, side, size));
  } else if (kind == 1) {
    line("read {} size={} from={} to={} no-doorbell", name, size, far, near);
    line("write {} size={} from={} to={} fence", name, size, near, place_at(qp, side ^ 1, size));
  } else {
    const auto tag = static_cast<std::uint32_t>(random_.below(256));
    std::uint64_t word = 0;
    std::memcpy(&word, inline_bytes(tag, 8).data(), 8);
    line("write {} inline size=8 tag={} to={} no-doorbell", name, tag, far);
    // One bit may be wrong.
    if (random_.percent(30)) word ^= std::uint64_t{1} << random_.below(64);
    line("compare-swap {} compare={:#x} count={} to={} result={}", name, word,
         random_.between(1, 5), far, near);
  }
}

void NextGenerator::write_victim() {
  const std::uint64_t kind = random_.below(10);
  kind < 6 ? write_defect() : kind < 8 ? write_windows() : write_unreliable();
}

void NextGenerator::write_lone_qp(const std::string& name, std::uint32_t asid,
                                  const std::string& words) {
  const PortChoice& port = random_.among(ports_);
  line("buffer {}-near card=0 asid={} size=40000", name, asid);
  line("buffer {}-far card=1 asid={} size=40000", name, asid);
  std::string numbers = take_number("number");
  numbers += take_number("peer-number");
  const unsigned cq = random_.among(port.cqs);
  line("qp {} {} asid={} entries=16 cq={} timeout={}{} {}", name, port.words(0), asid, cq,
       choose_timeout(), numbers, words);
}

// The peer binds a window, which is used, changed in some way, and used again.
void NextGenerator::write_windows() {
  const std::string qp = fmt::format("mw{}", victims_++);
  const std::uint32_t asid = random_.among(asids_);
  const unsigned type = random_.pick({1, 2, 2});
  const std::uint64_t start = 8 * random_.below(1000);
  const std::uint64_t size = random_.pick<std::uint64_t>({8, random_.between(8, 9000)});
  write_lone_qp(qp, asid, fmt::format("mtu={}", 256U << random_.below(5)));
  line("mw {}-w card=1 asid={} type={}", qp, asid, type);
  const auto bind = [&](const std::string& more) {
    line("bind {0}.peer mw={0}-w to={0}-far+{1} size={2}{3} {4}", qp, start, size, signals(), more);
  };
  const auto use = [&](const std::string& on, std::uint64_t offset = 0) {
    const std::string window = fmt::format("{0}-far+{1} rkey={0}-w", qp, start + offset);
    const std::uint64_t verb = random_.below(3);
    line("wait");
    if (verb == 0) line("write {0} size={1} from={0}-near to={2}", on, size, window);
    if (verb == 1) line("read {0} size={1} to={0}-near from={2}", on, size, window);
    if (verb == 2) line("fetch-add {0} result={0}-near to={1}", on, window);
    line("wait");
  };
  if (random_.percent(15)) {
    line("reregister {}-far {}", qp,
         random_.pick({"zero-based", "zero-based", "rights=local-write", "rights=bind", "size=7"}));
  }
  if (random_.percent(40)) line("write {0}.peer from={0}-far+20000 to={0}-near+20000 count=3", qp);
  bind(random_.pick(
      {"", "", "", type == 2 ? "zero-based" : "", "zero-based", "rights=remote-read"}));
  if (random_.percent(40)) line("write {0}.peer from={0}-far+20000 to={0}-near+30000", qp);
  use(qp);

  switch (random_.below(8)) {
    case 0:
      line("unbind {0}.peer mw={0}-w", qp);
      if (random_.percent(50)) bind("");
      break;
    case 1:
    case 2:
      line("send {0} size={1} from={0}-near to={0}-far+20000 invalidate={0}-w", qp, size);
      break;
    case 3:
      bind(random_.pick({"", "size=0"}));
      break;
    case 4:
      return use(qp, 8);
    case 5:
      line("write {0}.peer size=8 from={0}-far+{1} lkey={0}-w", qp, start);
      break;
    default:
      write_lone_qp(qp + "b", asid, "");
      if (random_.percent(30)) line("send {0}b size=8 invalidate={0}-w to={0}b-far", qp);
      use(qp + "b");
  }
  use(qp);
}

// Good messages around one that must be dropped, or that fails.
void NextGenerator::write_unreliable() {
  const std::string qp = fmt::format("u{}", victims_++);
  const std::uint32_t asid = random_.among(asids_);
  const bool datagrams = random_.percent(50);
  const std::uint64_t mtu = 256U << random_.below(5);
  const std::uint64_t size = random_.between(1, datagrams ? mtu : 6000);
  std::string words = fmt::format("service={} mtu={}", datagrams ? "ud" : "uc", mtu) + header();
  const bool group = datagrams && random_.percent(50);
  if (group) words += fmt::format(" group={}", victims_);

  for (std::uint64_t i = 0, members = group ? random_.between(1, 3) : 1; i < members; ++i) {
    const std::string name = qp + std::string(i, 'b');
    const std::uint64_t room = size + (datagrams ? 40 : 0);
    write_lone_qp(name, asid, words);
    const std::uint64_t count = random_.between(0, 5);
    line("receive {0}.peer to={0}-far size={1} step={1} count={2}{3}", name, room, count, sges());
  }
  const auto send = [&](const std::string& more) {
    const bool writes = !datagrams && random_.percent(40);
    std::string options = writes ? fmt::format(" to={}-far+32000", qp) : "";
    if (writes) options += maybe(25, "rkey=wrong");
    options += maybe(30, "imm=5");
    options += sges();
    line("{0} {1} from={1}-near+{2} size={3}{4} {5}", writes ? "write" : "send", qp,
         random_.below(9000), size, options, more);
  };
  send(fmt::format("count={}", random_.between(1, 2)));
  if (random_.percent(60)) send(fmt::format("size={}", size + 1));
  if (random_.percent(15)) send("lkey=wrong");
  if (random_.percent(8)) line("read {0} size=8 to={0}-near+32000", qp);
  send(signals());
}

void NextGenerator::write_defect() {
  constexpr std::uint64_t kBytes = 16383;
  const Defect& defect = random_.among(kDefects);
  const char kind = random_.among(defect.verbs);
  const PortChoice& port = random_.among(ports_);
  const std::string qp = fmt::format("bad{}", victims_++);
  const std::uint32_t entries = random_.pick({8U, 16U, 32U});
  const std::uint32_t asid = random_.among(asids_);
  const std::uint64_t size =
      kind == 'a' ? 8 : random_.pick<std::uint64_t>({2, 64, random_.between(2, 9000)});
  const std::uint64_t before = random_.percent(60) ? random_.between(1, entries) : 0;
  const std::uint64_t few = random_.below(7);
  const std::uint64_t too_far = before + entries + random_.pick({2, 1 << 20});
  const char* const local = kind == 'a' ? "result" : (kind == 'r' ? "to" : "from");
  const char* const remote = kind == 'r' ? "from" : "to";
  const auto fill = [&](const std::string& text) {
    return fmt::format(fmt::runtime(text), fmt::arg("qp", qp), fmt::arg("near", qp + "-near"),
                       fmt::arg("far", qp + "-far"), fmt::arg("other", qp + "-other"),
                       fmt::arg("local", local), fmt::arg("remote", remote),
                       fmt::arg("edge", kBytes + 1 - size), fmt::arg("short", size - 1),
                       fmt::arg("few", few), fmt::arg("too_far", too_far));
  };

  // All three lie at one address, so that nothing but the key tells them apart.
  const std::string where =
      fmt::format("size={} address={:#x}", kBytes, 0xFFF0'4000'0000'0000 + (victims_ << 24));
  line("buffer {}-near card=0 asid={} {} {}", qp, asid, where, defect.near);
  line("buffer {}-far card=1 asid={} {} {}", qp, asid, where, defect.far);
  if (std::string_view(defect.work).ends_with("{other}") ||
      std::string_view(defect.receive).ends_with("{other}")) {
    line("buffer {}-other card=1 asid=77 {}", qp, where);
  }
  std::string words = take_number("number");
  words += take_number("peer-number");
  words += fmt::format(" mtu={}", 256U << random_.below(5));
  words += fmt::format(" cq={}", random_.among(port.cqs));
  line("qp {} {} asid={} entries={} timeout={}{} {}", qp, port.words(0), asid, entries,
       choose_timeout(), words, fill(defect.qp));

  const std::string scratch = fmt::format("to=host+{}", 256 * victims_);
  if (before != 0) {
    const std::string verb = random_.pick({"write", "send", "read"});
    if (verb == "send") line("receive {}.peer size=40 count={} {}", qp, before, scratch);
    line("{} {} size=40 count={} batch=64 cqe-every={} no-doorbell {}", verb, qp, before,
         random_.pick({1, 3}), verb == "send" ? "" : scratch);
  }

  std::string work = fmt::format(" size={}", size);
  if (kind == 'a') work = random_.pick({"fetch-add {qp}", "compare-swap {qp}"});
  if (kind != 'a')
    work.insert(0, kind == 's' ? "send {qp}" : (kind == 'r' ? "read {qp}" : "write {qp}"));
  work += kind == 's' ? " {local}={near}" : " {local}={near} {remote}={far}";
  if (kind == 'i') work += " imm=7";
  work += sges();
  work += signals();
  const bool takes_receive = kind == 's' || kind == 'i';
  const auto post = [&] {
    if (takes_receive)
      line("receive {0}.peer to={0}-far size={1}{2} {3}", qp, size, sges(), fill(defect.receive));
    if (takes_receive && random_.percent(25)) line("wait");
    line("{} {} no-doorbell", fill(work), fill(defect.work));
  };
  if (*defect.step != 0) {
    post();
    line("{}", fill(defect.step));
  }
  post();

  // What must be flushed, now or later, or must wait in vain for an answer.
  if (random_.percent(50)) line("write {} size=24 count={} {}", qp, random_.pick({1, 40}), scratch);
  if (random_.percent(40)) line("receive {} size=8 count={}", qp, random_.pick({1, 3, 40}));
  if (*defect.receive == 0 && random_.percent(40))
    line("receive {}.peer size=8 count={}", qp, random_.pick({1, 3, 40}));
  if (random_.percent(30)) line("wait\nread {0} size=8 no-cqe\nwrite {0}.peer size=8 count=2", qp);
}

}  // namespace

std::unique_ptr<Generator> next_generator(const Generator::Setting& setting) {
  return std::make_unique<NextGenerator>(setting);
}

}  // namespace hblsim::stress
