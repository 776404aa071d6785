// `hblsim replay`, on a real recording that the input has edited. A recording chooses its model,
// so each replay has a process of its own.
#include "cli/about.h"
#include "cli/commands.h"
#include "cli/settings.h"
#include "formats/next/registers.h"
#include "sim/core/register_block.h"
#include "testbench/record/recorder.h"
#include "tests/fuzz/child.h"
#include "tests/fuzz/session.h"

namespace hblsim::fuzz {
namespace {

namespace regs = formats::regs;
using record::Kind;
using record::Record;

struct Recording {
  record::Header header;
  unsigned port;  // that has the connection
  std::vector<Record> records;
  std::vector<std::size_t> settings;  // the records that write blocks of registers
};

unsigned port_in_use(const ChipFacts& chip) {
  return chip.chip == Chip::kNext ? std::countr_zero(Topology::pair(chip).sites[0].external_ports)
                                  : 0;
}

Recording record_some_work(const ChipFacts& chip, const std::string& path) {
  in_child([&] {
    World world(chip);
    ModelEvents::seal();
    record::Recorder recorder(path,
                              {.release = std::string(cli::kVersion),
                               .chip = std::string(chip.name),
                               .seed = "0",
                               .topology = world.cluster.topology()},
                              world.probes);
    world.kernel.boot(world.cluster.topology());
    Choices plain({});
    Session session(world, plain);
    for (int i = 0; i < 6; ++i) {
      session.use_queues();
      session.wait(std::chrono::microseconds(i));
    }
    session.finish();
    recorder.close();
    return true;
  });
  record::Reader reader(path);
  Recording recording{reader.header(), port_in_use(chip)};
  while (const std::optional<Record> next = reader.next()) {
    const bool write = next->kind == Kind::kRegisterWrite;
    // Setting up the ports that are never used would be most of it.
    const std::optional<PortAddress> port = write ? port_address(next->address) : std::nullopt;
    if (port && port->port != recording.port) continue;
    if (write && next->data.size() > 8 && next->address < regs::kHbmWindow)
      recording.settings.push_back(recording.records.size());
    recording.records.push_back(*next);
  }
  return recording;
}

std::string choose_value(Choices& choices) {
  const u64 number = choices.number();
  return std::to_string(number) +
         choices.pick({"", "ns", "ps", "us", "s", "KiB", "GiB", "%", ".5", "e-9"});
}

void edit_header(record::Header& header, Choices& choices) {
  static const cli::Settings settings({.chip = "next"});
  switch (choices.below(4)) {
    case 0:
    case 1: {
      const auto& params = settings.table.params();
      const std::string key = params[choices.below(params.size())].key;
      return header.settings.push_back(key + '=' + choose_value(choices));
    }
    case 2: {
      std::string fault =
          choices.pick({"link.drop=10%", "link.reorder=50%", "link.duplicate=50%",
                        "link.corrupt=10%", "link.down", "stall.all=50%,for=1us", "mmu.fault=10%"});
      if (choices.flag()) {
        fault += choices.pick({",nth=", ",at=", ",for=", ",card=", ",port="});
        fault += choose_value(choices);
      }
      return header.faults.push_back(fault);
    }
    default: {
      // Any line at all, which follows the first.
      std::string line = choices.pick({"card 2 0", "cable 0 1 0 1", "cable 0 8 1 8", "switch false",
                                       "chip gaudi3", "chip next", "seed 1", "rtl mmu"});
      choices.perhaps_spoil({reinterpret_cast<std::uint8_t*>(line.data()), line.size()});
      header.release += '\n' + line;
    }
  }
}

// A write of a whole register block, which is the only kind that a card takes.
Record choose_register_write(Choices& choices, unsigned in_use) {
  Record write{
      {.kind = Kind::kRegisterWrite, .card = static_cast<std::uint16_t>(choices.below(2))}};
  const auto of = [&]<class T>(regs::Block<T> block, u64 window = 0) {
    return std::pair{window + block.at(block.count == 1 ? 0 : 2), sizeof(T)};
  };
  namespace next = formats::next::regs;
  const u64 port = regs::port_window(in_use);
  const auto [address, bytes] = choices.pick({of(regs::kMmuSetup),
                                              of(regs::kInvalidate),
                                              of(regs::kFault),
                                              of(regs::kScrub),
                                              of(regs::kPageTableRoots),
                                              of(regs::kPortSetup, port),
                                              of(regs::kWqArrays, port),
                                              of(regs::kBackPressure, port),
                                              of(regs::kFetchAddResults, port),
                                              of(regs::kEventQueue, port),
                                              of(regs::kCongestionQueue, port),
                                              of(regs::kContextWrite, port),
                                              of(regs::kCq, port),
                                              of(regs::kFifo, port),
                                              of(regs::kEncap, port),
                                              of(next::kKeyTable),
                                              of(next::kKeySetup),
                                              of(next::kCqSetup),
                                              of(next::kReceiveQueueSetup),
                                              of(next::kReceiveQueueLimit),
                                              of(next::kQpSetup),
                                              of(next::kQpSelect)});
  write.address = address;
  write.data.resize(bytes);
  for (std::size_t at = 0; at < std::min<std::size_t>(bytes, 96); at += 8)
    formats::set(write.data, {static_cast<unsigned>(8 * at), 64}, choices.number());
  return write;
}

// One of the driver's writes again, with a register changed.
Record choose_rewrite(Choices& choices, const Recording& original) {
  Record write = original.records[original.settings[choices.below(original.settings.size())]];
  const std::span data(write.data);
  if (data.size() == sizeof(regs::ContextWrite)) {
    auto& change = *reinterpret_cast<regs::ContextWrite*>(data.data());
    change.mask = {};
    change.data.fill(choices.pick<std::uint8_t>({0xFF, 0}));
    choices.spoil(change.mask);
  } else if (data.size() == sizeof(regs::PortSetup) && choices.flag()) {
    // Or a write over one of the contexts that it places in HBM.
    const u64 table = reinterpret_cast<const regs::PortSetup*>(data.data())->requester_contexts;
    write.address = regs::kHbmWindow + table % regs::kHbmWindow + 128 * choices.below(4);
    write.data.assign(128, choices.pick<std::uint8_t>({1, 3, 0xFF}));
    choices.perhaps_spoil(write.data);
  } else {
    formats::set(data, {64 * choices.below(data.size() / 8), 64}, choices.number());
  }
  return write;
}

void edit_record(std::vector<Record>& records, const Recording& original, Choices& choices) {
  const auto record = records.end() - 1 - choices.below(records.size());
  const auto insert = [&](Record made) {
    made.at_ps = record->at_ps;
    made.fired = record->fired;
    records.insert(record, std::move(made));
  };
  switch (choices.below(16)) {
    case 0:
    case 1:
    case 2:
      return choices.spoil(record->data);
    case 3:
      return choices.spoil(raw(static_cast<record::RecordHead&>(*record)));
    case 4:
      if (records.size() > 1) records.erase(record);
      return;
    case 5:
    case 6:
      return insert(records[choices.below(records.size())]);
    case 7:
    case 8:
      return insert(choose_register_write(choices, original.port));
    default:
      return insert(choose_rewrite(choices, original));
  }
}

}  // namespace

Tally recordings(Input input) {
  static const test::Scratch scratch;
  static const std::string path = scratch / "recording";
  static const std::array originals{record_some_work(kGaudi2, path),
                                    record_some_work(kGaudi3, path), record_some_work(kNext, path)};
  Choices choices(input);
  const Recording& original = originals.at(choices.below(originals.size()));
  Recording recording = original;
  cli::ReplayOptions options{.run = {.timeout = "200us"}, .files = {path}};
  const unsigned observers = choices.below(16);
  if (observers == 1) options.run.log_filters = {"all"};
  if (observers == 2) options.run.report = scratch / "report";
  if (observers == 3) options.run.pcap = scratch / "capture";
  if (observers == 4) options.run.dumps = {"error", "8us"};
  const bool damaged = choices.rarely();
  Choices damage = choices;
  while (choices.left())
    choices.rarely() ? edit_header(recording.header, choices)
                     : edit_record(recording.records, original, choices);

  record::Writer writer(path, recording.header);
  for (const Record& each : recording.records) writer.add(each, each.data);
  writer.close();
  if (damaged) {
    std::string bytes = test::read_file(path);
    bytes.resize(bytes.size() + 8 - damage.below(16));
    damage.spoil(
        {reinterpret_cast<std::uint8_t*>(bytes.data()), damage.pick({24UL, bytes.size()})});
    scratch.write("recording", bytes);
  }

  // A fork costs far more than the checks that need no model.
  const bool replayed = is_taken([] {
                          const record::Header header = record::Reader(path).header();
                          const cli::Settings settings({header.chip, {}, header.settings});
                        }) &&
                        in_child([&] { return is_taken([&] { cli::execute(options); }); });
  return tally(replayed);
}

}  // namespace hblsim::fuzz
