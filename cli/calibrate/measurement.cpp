#include "cli/calibrate/measurement.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <utility>

#include "cli/csv.h"
#include "cli/launch.h"
#include "cli/messages.h"
#include "cli/printed_number.h"
#include "collectives/schedule.h"
#include "sim/config/quantity.h"
#include "sim/config/text.h"
#include "sim/fabric/server_wiring.h"

namespace hblsim::cli {
namespace {

// The header of a CSV file.
struct Columns {
  static std::optional<Columns> find(std::string_view line) {
    const std::string lower = lower_case(line);
    for (const char separator : {',', ';', '\t'}) {
      std::string_view row = lower;
      const Words names = take_csv_row(row, separator).value_or(Words{});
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

  std::optional<Measurement> take_row(std::string_view& text) {
    std::optional<Words> row = take_csv_row(text, separator);
    if (!row) throw std::invalid_argument("a field opens a quote that is never closed");
    Words& fields = *row;
    while (!fields.empty() && fields.back().empty()) fields.pop_back();
    if (fields.empty()) return std::nullopt;
    if (fields.size() > count) {
      throw std::invalid_argument(
          fmt::format("{} fields under a header of {}; write 1.5, not 1,5", fields.size(), count));
    }
    fields.resize(count + 1);  // a unit column that is not there is empty
    std::string& number = fields[value];
    if (const auto plain = plain_number(number); plain && *plain != number) {
      if (separator == ';' && plain->find('.') != std::string::npos)
        use_mark(number[number.find_last_of(",.")]);
      number = *plain;
    } else if (separator == ';') {
      static const Pattern like_thousands(R"(^[1-9][0-9]{0,2}\.[0-9]{3}$)");
      if (!like_thousands.find(number).empty()) {
        doubtful = number;
      } else if (number.find('.') != std::string::npos) {
        point_is_decimal = true;
      }
      for (char& letter : number) {
        if (letter == ',' || letter == '.') use_mark(std::exchange(letter, '.'));
      }
    }
    return Measurement(split_words(fields[command]), fields[value] + " " + fields[unit]);
  }

  // Spreadsheets that separate with semicolons do so because the comma is their decimal mark.
  // Their point then groups thousands.
  void use_mark(char decimal_mark) {
    if (std::exchange(mark, decimal_mark) != (decimal_mark == ',' ? '.' : ',')) return;
    throw std::invalid_argument(
        "the values have both ',' and '.', so one may group thousands; write 1234,5 or 1234.5 "
        "throughout");
  }

  char separator;
  std::size_t count;
  std::size_t command;
  std::size_t value;
  std::size_t unit;
  char mark = 0;           // the decimal mark so far
  std::string doubtful{};  // a value whose point might group thousands
  bool point_is_decimal = false;
};

}  // namespace

Measurement::Measurement(Words its_command, std::string_view figure)
    : command(std::move(its_command)) {
  if (command.empty()) throw std::invalid_argument("the command is empty");
  const std::vector<std::string_view> tools{"hbl_perf", "ib_write_lat", "ib_write_bw"};
  command[0] =
      tools[choose("benchmark", std::filesystem::path(command[0]).filename().string(), tools)];
  if (command[0] == "hbl_perf") {
    std::vector<std::string_view> tests{"write-lat", "write-bw"};
    tests.insert(tests.end(), collectives::kKindNames.begin(), collectives::kKindNames.end());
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
  if (command[0] == "ib_write_bw" && figure.find("MB") != std::string_view::npos) {
    throw std::invalid_argument(fmt::format(
        "'{}' is ambiguous, since perftest's MB is 2^20 bytes; for its figure, write MiB/s",
        figure));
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
  if (!command[1].starts_with("write-")) {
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
  std::size_t number = 1;
  for (std::string_view rest = text; !rest.empty();) {
    const char* const start = rest.data();
    blame(fmt::format("{}:{}", path.string(), number), [&] {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      const bool comment = columns && line.starts_with('#');
      // Files that were joined repeat the header, perhaps with other columns.
      const std::optional<Columns> header = comment ? std::nullopt : Columns::find(line);
      if (header) columns = header;
      if (header || comment || !columns)
        return rest.remove_prefix(std::min(line.size() + 1, rest.size()));
      if (auto row = columns->take_row(rest)) found.push_back(std::move(*row));
    });
    number += std::count(start, rest.data(), '\n');
  }
  if (columns && !columns->doubtful.empty() && !columns->point_is_decimal) {
    note(fmt::format(
        "{}: the point in '{}' is read as a decimal mark; if it groups thousands, remove it",
        path.string(), columns->doubtful));
  }
  if (!columns) found = parse_benchmark_output(path, text);
  if (!found.empty()) return found;
  throw std::invalid_argument(
      fmt::format("{} has no results. It should be what hbl_perf, ib_write_lat or ib_write_bw "
                  "printed, or CSV with the columns command, value and unit",
                  path.string()));
}

}  // namespace hblsim::cli
