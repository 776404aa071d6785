// Legal work for Gaudi.
#include <algorithm>

#include "testbench/stress/gaudi_generator.h"

namespace hblsim::stress {

std::string GaudiGenerator::connection_options(const Connection& qp) {
  std::string words = maybe(20, fmt::format("window={}", random_.pick({1, 2, 7, 24})));
  words += maybe(50, fmt::format("key={:#x}", random_.next() >> 32));
  if (qp.serves == Serves::kNothing) return words;
  const unsigned least_entries = legacy_checks_ ? 4 : (gaudi2() ? 32 : 16);
  return words + fmt::format(" peer-type={} peer-entries={}",
                             qp.serves == Serves::kReads ? "read-endpoint" : "sender",
                             std::max(least_entries, random_.pick({4U, 8U, 16U, 64U})));
}

GaudiGenerator::Shape GaudiGenerator::strided(bool small) {
  const std::uint64_t run = 4 * random_.pick<std::uint64_t>({1, random_.between(1, 12),
                                                             random_.between(1, small ? 12 : 300)});
  const char* const kind = gaudi2() && !legacy_checks_ ? random_.pick({"local", "both"})
                                                       : random_.pick({"local", "both", "dual"});
  const bool dual = kind[0] == 'd';
  std::array<std::uint64_t, 4> strides{};
  std::array<std::uint64_t, 4> counts{};
  std::array<std::uint64_t, 2> extents{run, run};
  std::uint64_t runs = 1;
  for (unsigned k = 0; k < 4; ++k) {
    std::uint64_t& extent = extents[dual ? k / 2 : 0];
    counts[k] = extent > 6000 ? 1 : random_.below(small ? 3 : 5);  // 0 counts as 1
    strides[k] = extent + 4 * random_.below(9);
    extent += strides[k] * (std::max<std::uint64_t>(counts[k], 1) - 1);
    if (!dual || k < 2) runs *= std::max<std::uint64_t>(counts[k], 1);
  }
  if (dual)
    runs = std::min(runs,
                    std::max<std::uint64_t>(counts[2], 1) * std::max<std::uint64_t>(counts[3], 1));
  const std::uint64_t size =
      random_.percent(60) ? runs * run : 4 * random_.between(run / 4, runs * run / 4);
  return {fmt::format(" size={} stride={} run={} strides={},{},{},{} counts={},{},{},{}", size,
                      kind, run, strides[0], strides[1], strides[2], strides[3], counts[0],
                      counts[1], counts[2], counts[3]),
          extents[0], dual ? extents[1] : (kind[0] == 'b' ? extents[0] : size)};
}

void GaudiGenerator::add_arithmetic(Shape& shape, bool may_resize) {
  if (only_writes_) return;
  const bool narrows = may_resize && !gaudi2() && random_.percent(12);
  const bool reduces = random_.percent(25);
  if (!narrows && !reduces) return;
  if (may_resize)
    shape.read_bytes = shape.written_bytes =
        std::min<std::uint64_t>(shape.read_bytes, 9000) / 8 * 8 + 8;
  shape.alignment = 4;
  if (narrows) {
    shape.words += random_.pick({" narrow=bf16", " narrow=bf16", " narrow=fp16"});
    shape.written_bytes /= 2;
  }
  if (!reduces) return;

  const bool widens = may_resize && random_.percent(20);
  const char* const type = widens ? random_.pick({"fp16-widened", "bf16-widened"})
                                  : random_.pick({"int8", "int16", "int32", "uint8", "uint16",
                                                  "uint32", "bf16", "fp32", "fp16"});
  const char* const operation = widens && !gaudi2() && random_.percent(40)
                                    ? "convert"
                                    : random_.pick({"add", "add", "subtract", "min", "max"});
  shape.words += fmt::format(" reduce={} type={} rounding={}", operation, type,
                             random_.pick({"nearest", "zero", "up", "down"}));
  if (widens) shape.written_bytes *= 2;
  shape.needs_device = widens || random_.percent(90);
}

std::string GaudiGenerator::signals() {
  std::string words = fmt::format(" tag={:#x}", random_.next() >> 32);
  words += maybe(15, "no-cqe");
  words += maybe(55, "remote-cqe");
  words += maybe(20, "ack");
  words += maybe(20, fmt::format("remote-sync={}", random_.pick({0, 1, 2, 8191})));
  if (!random_.percent(20)) return words;
  if (random_.percent(60)) return words + fmt::format(" sync={}", random_.pick({0, 1, 2, 8191}));
  // Any other command, on an object that few others use.
  words += fmt::format(" sync={}", random_.between(3, 12));
  return words + (gaudi2() ? random_.pick({" rwqe[31]=0", " rwqe[59:61]=6"})
                           : fmt::format(" rwqe[59:61]={}", random_.below(8)));
}

void GaudiGenerator::write_work(const Connection& qp) {
  if (has_patcher() && random_.percent(12)) return write_collective_work(qp);
  const bool burst = choose_burst(qp);
  const std::uint64_t count = choose_count(qp, burst);
  const bool asks_peer = qp.serves != Serves::kNothing && random_.percent(55);
  const unsigned side = qp.serves == Serves::kNothing && random_.percent(35) ? 1 : 0;
  const std::string name = side == 0 ? qp.name : qp.name + ".peer";
  const unsigned source = asks_peer ? 1 : side;
  std::string words = pacing(count);
  words += signals();
  if (!qp.checks_indices && random_.percent(50))
    words += gaudi2() ? " swqe[8:15]=99 rwqe[8:15]=77" : " rwqe[8:15]=77";

  const char* verb = "write";
  bool has_source = true;
  const std::uint64_t size =
      std::max<std::uint64_t>(choose_size(qp, burst), asks_peer && !legacy_checks_ ? 1 : 0);
  Shape shape{"", size, size};
  const std::uint64_t kind = random_.below(100);
  if (!asks_peer && kind < 7) return line("nop {}{}", name, words);
  if (!asks_peer && kind < 17 && !gaudi2()) {
    verb = "fetch-add";
    shape = {fmt::format(" add={}", random_.below(256)), 0, 4, 4};
    shape.words += maybe(50, fmt::format("bits={}", random_.between(1, 32)));
    has_source = false;
  } else if (!asks_peer && kind < 25) {
    shape = {" inline", 0, qp.wide ? 48U : 16U};
    add_arithmetic(shape, false);
    has_source = false;
  } else if (!asks_peer && kind < 55 && qp.wide && !only_writes_) {
    shape = strided(burst);
    add_arithmetic(shape, false);
  } else {
    if (asks_peer) verb = qp.serves == Serves::kReads ? "read" : "rendezvous";
    if (asks_peer && qp.serves == Serves::kRendezvous)
      shape.words = maybe(60, fmt::format("sender-at={}ns", random_.below(9000)));
    add_arithmetic(shape, true);
    shape.words += fmt::format(" size={}", shape.read_bytes);
  }

  const std::uint64_t step = (std::max(shape.read_bytes, shape.written_bytes) + 3) / 4 * 4;
  const bool moves = choose_to_step(count, step);
  const std::uint64_t extra = moves ? (count - 1) * step : 0;
  if (moves) shape.words += fmt::format(" step={}", step);
  if (has_source) {
    shape.words += " from=" + place(qp.card ^ source, qp.asids[source], shape.read_bytes + extra,
                                    shape.alignment, false);
  }
  shape.words += " to=" + place(qp.card ^ source ^ 1, qp.asids[source ^ 1],
                                shape.written_bytes + extra, shape.alignment, shape.needs_device);
  line("{} {}{}{}", verb, name, shape.words, words);
}

}  // namespace hblsim::stress
