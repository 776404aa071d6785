#include "tests/network/network_run.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>

namespace hblsim::test {
namespace {

using Json = nlohmann::json;

void collect(const Json& value, const std::string& pointer, std::map<std::string, double>& into) {
  if (value.is_number()) into[pointer] = value.get<double>();
  if (!value.is_structured()) return;
  for (const auto& [key, item] : value.items()) {
    const bool named = value.is_array() && item.contains("name");
    collect(item, pointer + '/' + (named ? item["name"].get<std::string>() : key), into);
  }
}

std::vector<Message> read_messages(const std::string& csv) {
  enum Column : std::size_t { kCard = 1, kBytes = 9, kStart = 13, kTotal };
  std::vector<Message> messages;
  std::istringstream lines(csv.substr(csv.find('\n') + 1));
  double first_us = 1e300;
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields(line);
    std::vector<double> row(kTotal + 1);
    for (double& number : row) {
      std::string field;
      std::getline(fields, field, ',');
      number = std::strtod(field.c_str(), nullptr);
    }
    messages.push_back({static_cast<unsigned>(row[kCard]), row[kBytes], row[kStart] / 1e6,
                        (row[kStart] + row[kTotal]) / 1e6});
    first_us = std::min(first_us, messages.back().start_us);
  }
  for (Message& message : messages) {
    message.start_us -= first_us;
    message.end_us -= first_us;
  }
  return messages;
}

}  // namespace

std::map<unsigned, double> Played::flow_times_us() const {
  std::map<unsigned, double> times;
  for (const Message& each : messages) times[each.card] = std::max(times[each.card], each.end_us);
  return times;
}

std::string NetworkRun::flow(unsigned from, unsigned to, unsigned writes, const std::string& keys) {
  return fmt::format(
      "qp f{0}to{1} card={0} port=8 peer-card={1} peer-port=8 {3}\n"
      "write f{0}to{1} size=64KiB count={2} from=device to=device\n",
      from, to, writes, keys);
}

Played NetworkRun::play(const std::string& options, const std::string& traffic) const {
  scratch.write("flows", "hblsim-traffic 1\n" + traffic);
  Played played{sh("hblsim run --traffic flows --report r.json --wqes w.csv " + options), {}, {}};
  EXPECT_NE(played.status, 125) << played.err;
  collect(Json::parse(read_file(scratch / "r.json")), "", played.numbers);
  played.messages = read_messages(read_file(scratch / "w.csv"));
  return played;
}

}  // namespace hblsim::test
