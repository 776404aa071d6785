#include "cli/calibrate/measurement.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <utility>

#include "cli/csv.h"
#include "cli/launch.h"
#include "sim/config/quantity.h"
#include "sim/config/text.h"
#include "sim/fabric/server_wiring.h"

namespace hblsim::cli {
namespace {

// The header of a CSV file.
struct Columns {
  static std::optional<Columns> find(std::string_view line) {
    for (const char separator : {',', ';', '\t'}) {
      const Words names = csv_fields(lower_case(line), separator);
      const auto index = [&](const char* name) -> std::size_t {
        return std::ranges::find(names, name) - names.begin();
      };
      const Columns columns{separator, names.size(), index("command"), index("value"),
                            index("unit")};
      if (columns.command == columns.count || columns.count == 1) continue;
      for (const char* name : {"command", "value", "unit"}) {
        if (std::ranges::count(names, name) > 1) {
          throw std::invalid_argument(fmt::format("the header has two columns '{}'", name));
        }
        const auto misspelt = std::ranges::find_if(
            names, [&](const std::string& word) { return !did_you_mean(word, {name}).empty(); });
        if (index(name) == names.size() && misspelt != names.end()) {
          throw std::invalid_argument(
              fmt::format("unknown column '{}'{}", *misspelt, did_you_mean(*misspelt, {name})));
        }
      }
      if (columns.value < columns.count) return columns;
    }
    return std::nullopt;
  }

  std::optional<Measurement> parse(std::string_view line) {
    Words fields = csv_fields(line, separator);
    while (!fields.empty() && fields.back().empty()) fields.pop_back();
    if (fields.empty() || line.starts_with('#') || find(line)) return std::nullopt;
    if (fields.size() > count) {
      throw std::invalid_argument(
          fmt::format("{} fields under a header of {}; write 1.5, not 1,5", fields.size(), count));
    }
    fields.resize(count + 1);  // a unit column that is not there is empty
    if (separator == ';') use_decimal_point(fields[value]);
    return Measurement(split_words(fields[command]), fields[value] + " " + fields[unit]);
  }

  // Spreadsheets that separate with semicolons do so because the comma is their decimal mark.
  // Their point then groups thousands.
  void use_decimal_point(std::string& number) {
    for (char& letter : number) {
      if (letter != ',' && letter != '.') continue;
      if (mark != 0 && mark != letter) {
        throw std::invalid_argument(
            "the values have both ',' and '.', so one may group thousands; write 1234,5 or 1234.5 "
            "throughout");
      }
      mark = std::exchange(letter, '.');
    }
  }

  char separator;
  std::size_t count;
  std::size_t command;
  std::size_t value;
  std::size_t unit;
  char mark = 0;  // the decimal mark so far
};

}  // namespace

Measurement::Measurement(Words its_command, std::string_view figure)
    : command(std::move(its_command)) {
  if (command.empty()) throw std::invalid_argument("the command is empty");
  const std::vector<std::string_view> tools{"hbl_perf", "ib_write_lat", "ib_write_bw"};
  command[0] =
      tools[choose("benchmark", std::filesystem::path(command[0]).filename().string(), tools)];
  if (command[0] == "hbl_perf") {
    const std::vector<std::string_view> tests{"write-lat", "write-bw", "allreduce"};
    const std::string_view test =
        tests[choose("test", command.size() > 1 ? command[1] : "", tests)];
    command[1] = test;
  }
  if (std::ranges::count(command, ":") != 0) {
    throw std::invalid_argument("give the command of one side only, with no ':'");
  }

  figure = trim(figure);
  if (figure.find_last_of("0123456789.") + 1 == figure.size()) {
    throw std::invalid_argument(
        fmt::format("the value '{}' needs a number and a unit, such as {}", figure, unit()));
  }
  value = static_cast<double>(is_latency() ? parse_quantity(figure, Unit::kNanoseconds) / 1000
                                           : parse_quantity(figure, Unit::kGbps));
  if (value == 0) throw std::invalid_argument("a result of zero says nothing about the NIC");
}

bool Measurement::is_latency() const {
  return command[0] == "ib_write_lat" || (command[0] == "hbl_perf" && command[1] == "write-lat");
}

Words Measurement::run_arguments() const {
  Words words;
  const auto append = [&](const Words& more) {
    words.insert(words.end(), more.begin(), more.end());
  };
  if (command[0] != "hbl_perf") {
    append({"--"});
    append(command);
    append({"-d", "hbl_0", ":"});
    append(command);
    append({"-d", "hbl_1", "127.0.0.1"});
    return words;
  }
  if (command[1] == "allreduce") {
    const auto flag = std::find(command.begin(), command.end() - 1, "--ranks");
    const std::uint64_t ranks = flag == command.end() - 1 ? kCardsInServer : parse_whole(flag[1]);
    append({"--servers", std::to_string((ranks + kCardsInServer - 1) / kCardsInServer), "-n",
            std::to_string(ranks)});
  } else {
    append({"-n", "2"});
  }
  append({"--", own_path().replace_filename("hbl_perf")});
  append({command.begin() + 1, command.end()});
  return words;
}

std::vector<Measurement> read_measurements(const std::filesystem::path& path) {
  const std::string text = read_text_file(path);
  std::optional<Columns> columns;
  std::vector<Measurement> found;
  // Split by hand, since a tab at the start of a line is a field.
  for (std::size_t start = 0, number = 1; start < text.size(); ++number) {
    const std::string_view line =
        std::string_view(text).substr(start, text.find('\n', start) - start);
    start += line.size() + 1;
    const std::string place = fmt::format("{}:{}", path.string(), number);
    if (!columns) {
      columns = blame(place, [&] { return Columns::find(line); });
    } else if (auto row = blame(place, [&] { return columns->parse(line); })) {
      found.push_back(std::move(*row));
    }
  }
  if (!columns) found = parse_benchmark_output(path, text);
  if (!found.empty()) return found;
  throw std::invalid_argument(
      fmt::format("{} has no results. It should be what hbl_perf, ib_write_lat or ib_write_bw "
                  "printed, or CSV with the columns command, value and unit",
                  path.string()));
}

}  // namespace hblsim::cli
