#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <unordered_map>

#include "cli/csv.h"
#include "cli/options.h"
#include "cli/pattern.h"
#include "cli/workloads/readers.h"
#include "sim/config/quantity.h"
#include "sim/config/text.h"

namespace hblsim::cli {
namespace {

using workload::Graph;
using workload::Id;
using workload::Operation;
using Type = Operation::Type;

enum Column : std::uint8_t {
  kName,
  kType,
  kSrc,
  kDst,
  kRanks,
  kSize,
  kDuration,
  kStart,
  kAfter,
  kComment,
  kColumns
};
const std::vector<std::string_view> kColumnNames{"name", "type",     "src",   "dst",   "ranks",
                                                 "size", "duration", "start", "after", "comment"};

template <class... Args>
void require(bool holds, fmt::format_string<Args...> message, Args&&... args) {
  if (!holds) throw std::invalid_argument(fmt::format(message, std::forward<Args>(args)...));
}

// The items between commas, semicolons and blanks.
Words list_in(std::string text) {
  std::ranges::replace_if(
      text, [](char c) { return c == ',' || c == ';' || c == '\n'; }, ' ');
  return split_words(text);
}

class Header {
 public:
  // A row is the header if it has the names of two columns.
  static std::optional<Header> find(std::string_view line) {
    for (const char separator : {',', ';', '\t', '|'}) {
      std::string_view rest = line;
      const Words cells = take_csv_row(rest, separator).value_or(Words{});
      const auto known = [](const std::string& cell) {
        return std::ranges::count(kColumnNames, name_and_unit(cell).first) != 0;
      };
      if (std::ranges::count_if(cells, known) >= 2) return Header(separator, cells);
    }
    return std::nullopt;
  }

  // By Column.
  std::array<std::string, kColumns> sort(Words cells) const {
    std::array<std::string, kColumns> row;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      if (cells[i].empty()) continue;
      require(i < columns_.size() && columns_[i] != kColumns,
              "'{}' is under no heading; a field with a '{}' in it needs quotes", cells[i],
              separator);
      const Column column = columns_[i];
      row[column] = std::move(cells[i]);
      if (has_unit(column)) complete(column, row[column]);
    }
    return row;
  }

  char separator;

 private:
  Header(char its_separator, const Words& cells) : separator(its_separator) {
    for (const std::string& cell : cells) {
      columns_.push_back(cell.empty() ? kColumns : read_heading(cell));
    }
  }

  static bool has_unit(Column column) {
    return column == kSize || column == kDuration || column == kStart;
  }

  // As in "size_bytes" or "Start (us)".
  static std::pair<std::string, std::string> name_and_unit(const std::string& cell) {
    std::string words = lower_case(cell);
    std::ranges::replace_if(
        words, [](char c) { return std::string_view("_()[]").find(c) != std::string_view::npos; },
        ' ');
    const std::string_view all = trim(words);
    const std::string_view name = all.substr(0, all.find(' '));
    const std::string_view unit = trim(all.substr(name.size()));
    return {std::string(name), std::string(unit == "bytes" ? "B" : unit)};
  }

  Column read_heading(const std::string& cell) {
    std::string name;
    std::string unit;
    std::tie(name, unit) = name_and_unit(cell);
    const auto column = static_cast<Column>(choose("column", name, kColumnNames));
    require(std::ranges::count(columns_, column) == 0, "the header has two columns '{}'", name);
    if (unit.empty()) return column;
    if (!has_unit(column)) choose("column", cell, kColumnNames);
    blame(fmt::format("the unit in the heading '{}'", cell), [&] {
      return parse_quantity("1 " + unit, column == kSize ? Unit::kBytes : Unit::kNanoseconds);
    });
    units_[column] = unit;
    return column;
  }

  void complete(Column column, std::string& number) const {
    // Spreadsheets that separate with semicolons group thousands with points.
    static const Pattern like_thousands(R"(^[1-9][0-9]{0,2}\.[0-9]{3}([^0-9]|$))");
    require(separator != ';' || like_thousands.find(number).empty(),
            "the point in '{}' may group thousands; leave it out, or add a fourth decimal", number);
    static const Pattern bare(R"((^0[xX][0-9a-fA-F]+|[0-9])$)");
    if (!units_[column].empty() && !bare.find(number).empty()) number += ' ' + units_[column];
  }

  std::vector<Column> columns_;
  std::array<std::string, kColumns> units_;
};

class Reader {
 public:
  Reader(const std::filesystem::path& path, unsigned ranks) : path_(path.string()), graph_(ranks) {}

  Graph read(std::string_view text) {
    std::optional<Header> header;
    while (!text.empty()) {
      const std::string_view before = text;
      at_line([&] {
        const std::string_view line = text.substr(0, text.find('\n'));
        if (header && !trim(line).starts_with('#')) return take_row(*header, text);
        text.remove_prefix(std::min(line.size() + 1, text.size()));
        check_version(line);
        if (!header && !trim(line).starts_with('#')) header = Header::find(line);
      });
      line_ += std::ranges::count(before.substr(0, before.size() - text.size()), '\n');
    }
    require(header.has_value(),
            "{} has no header such as 'name,src,dst,size', and is not named *.et or *.et.gz as a "
            "Chakra trace is",
            path_);
    require(!graph_.operations.empty(), "{} has no row under its header", path_);
    for (const Wait& wait : waits_) {
      line_ = wait.line;
      at_line([&] { resolve(wait); });
    }
    return std::move(graph_);
  }

 private:
  struct Named {
    Id last;  // of the row's operations
    std::size_t line;
  };
  struct Wait {
    Id first;
    std::size_t line;
    std::string names;
  };

  template <class Action>
  void at_line(const Action& action) const {
    try {
      action();
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument(
          fmt::format("{}:{}: {}", path_, line_, workload::printable(error.what())));
    }
  }

  static void check_version(std::string_view line) {
    const Words words = list_in(std::string(line));
    require(words.size() < 3 || words[1] != "hblsim-workload" || words[2] == "1",
            "this release reads only version 1 of hblsim-workload");
  }

  void take_row(const Header& header, std::string_view& text) {
    std::optional<Words> cells = take_csv_row(text, header.separator);
    require(cells.has_value(), "a field opens a quote that is never closed");
    row_ = header.sort(std::move(*cells));
    row_[kComment].clear();
    if (std::ranges::all_of(row_, &std::string::empty)) return;

    const std::string name = take(kName);
    static const Pattern total("^((grand |sub)?totals?|sum):?$");
    require(!row_[kType].empty() || total.find(lower_case(name)).empty(),
            "'{}' looks like a spreadsheet's total; remove the row, or give it a type", name);
    Operation operation{.name =
                            graph_.add_name(name.empty() ? fmt::format("line {}", line_) : name)};
    if (!row_[kStart].empty()) operation.start = parse(kStart, parse_duration);
    const auto first = static_cast<Id>(graph_.operations.size());
    const std::string_view type = add(operation);
    if (!row_[kAfter].empty()) waits_.push_back({first, line_, take(kAfter)});
    for (std::size_t column = 0; column < kColumns; ++column) {
      require(row_[column].empty(), "a row of type {} takes no {}", type, kColumnNames[column]);
    }
    if (name.empty()) return;
    const auto last = static_cast<Id>(graph_.operations.size() - 1);
    const auto [found, fresh] = rows_.try_emplace(name, Named{last, line_});
    require(fresh, "line {} has the name '{}' too", found->second.line, name);
  }

  // Returns the name of the row's type.
  std::string_view add(Operation operation) {
    static const std::vector<std::string_view> types = [] {
      std::vector<std::string_view> all(collectives::kKindNames.begin(),
                                        collectives::kKindNames.end());
      all.insert(all.end(), {"flow", "compute"});
      return all;
    }();
    std::string word = take(kType);
    std::erase_if(word, [](char c) { return c == '-' || c == '_' || c == ' '; });
    const std::size_t type = choose("type", word.empty() ? "flow" : word, types);
    if (types[type] == "compute") {
      add_compute(operation);
      return types[type];
    }
    operation.bytes =
        parse(kSize, [](std::string_view size) { return parse_whole(size, Unit::kBytes); });
    require(operation.bytes != 0, "size must be at least 1");
    if (types[type] == "flow") {
      operation.type = Type::kFlow;
      operation.rank = take_rank(kSrc);
      operation.destination = take_rank(kDst);
      require(operation.rank != operation.destination, "src and dst are both {}", operation.rank);
    } else {
      operation.kind = static_cast<collectives::Kind>(type);
      read_members(operation);
    }
    graph_.add(operation);
    return types[type];
  }

  void add_compute(const Operation& start) {
    const Time duration = parse(kDuration, parse_duration);
    const Id first = graph_.add(start);
    const std::vector<unsigned> ranks = take_ranks();
    const auto last = static_cast<Id>(first + ranks.size() + 1);
    for (const unsigned rank : ranks) {
      const Id id = graph_.add({.type = Type::kCompute,
                                .name = start.name,
                                .rank = rank,
                                .lane = graph_.lane_of(rank, false, 0),
                                .duration = duration});
      graph_.edges.insert(graph_.edges.end(), {{first, id}, {id, last}});
    }
    graph_.add({.name = start.name});
  }

  void read_members(Operation& collective) {
    const std::vector<unsigned> ranks = take_ranks();
    require(ranks.size() >= 2, "a collective needs two ranks or more");
    collective.type = Type::kCollective;
    collective.lane = graph_.lane_of(ranks);
    if (collective.kind != collectives::Kind::kBroadcast) return;
    collective.rank = row_[kSrc].empty() ? ranks.front() : take_rank(kSrc);
    require(std::ranges::binary_search(ranks, collective.rank), "src {} is not among the ranks",
            collective.rank);
  }

  std::string take(Column column) { return std::exchange(row_[column], {}); }

  template <class Parse>
  std::invoke_result_t<Parse, std::string_view> parse(Column column, const Parse& parser) {
    require(!row_[column].empty(), "this row needs a {}", kColumnNames[column]);
    return blame(kColumnNames[column], [&] { return parser(take(column)); });
  }

  unsigned rank_in(std::string_view text) const {
    const std::uint64_t rank = parse_whole(text);
    require(rank < graph_.ranks,
            "rank {} is missing: the run has ranks 0 to {}; see --servers and -n", rank,
            graph_.ranks - 1);
    return static_cast<unsigned>(rank);
  }

  unsigned take_rank(Column column) {
    require(row_[column].find_first_of("- ,;", 1) == std::string::npos,
            "{} takes one rank, not '{}'; write a row for each", kColumnNames[column],
            row_[column]);
    return parse(column, [&](std::string_view text) { return rank_in(text); });
  }

  // Items such as 3, 0-7 and 0-63:8.
  std::vector<unsigned> take_ranks() {
    std::string text = lower_case(take(kRanks));
    if (text.empty() || text == "all") text = fmt::format("0-{}", graph_.ranks - 1);
    std::vector<unsigned> ranks;
    for (const std::string& item : list_in(text)) {
      const std::vector<std::string_view> parts = split(item, ':');
      const std::vector<std::string_view> ends = split(parts[0], '-');
      blame("ranks", [&] {
        const std::uint64_t stride = parts.size() == 2 ? parse_whole(parts[1]) : 1;
        const unsigned last = rank_in(ends.back());
        const unsigned first = rank_in(ends.front());
        require(parts.size() <= ends.size() && ends.size() <= 2 && first <= last &&
                    stride - 1 < kMaxStride,
                "'{}' is not a rank, or a range such as 0-7 or 0-63:8", item);
        for (std::uint64_t rank = first; rank <= last; rank += stride)
          ranks.push_back(static_cast<unsigned>(rank));
      });
      require(ranks.size() <= graph_.ranks, "ranks names a rank twice");
    }
    std::ranges::sort(ranks);
    require(!ranks.empty() && std::ranges::adjacent_find(ranks) == ranks.end(),
            "ranks must name each of its ranks once");
    return ranks;
  }

  // A name may have blanks in it, or blanks may part the names.
  void resolve(const Wait& wait) {
    const auto follow = [&](std::string_view name) {
      const auto found = rows_.find(std::string(name));
      if (found != rows_.end()) graph_.edges.emplace_back(found->second.last, wait.first);
      return found != rows_.end();
    };
    if (follow(wait.names)) return;
    std::string names = wait.names;
    std::ranges::replace(names, ',', ';');
    for (const std::string_view item : split(names, ';')) {
      if (follow(item)) continue;
      for (const std::string& name : list_in(std::string(item))) {
        if (follow(name)) continue;
        throw std::invalid_argument(
            fmt::format("after: no row has the name '{}'{}", name,
                        did_you_mean(name, {graph_.names.begin(), graph_.names.end()})));
      }
    }
  }

  static constexpr std::uint64_t kMaxStride = 1 << 20;

  std::string path_;
  Graph graph_;
  std::size_t line_ = 1;
  std::array<std::string, kColumns> row_;  // what has not been taken yet
  std::unordered_map<std::string, Named> rows_;
  std::vector<Wait> waits_;
};

}  // namespace

Graph read_workload_csv(const std::filesystem::path& path, unsigned ranks) {
  return Reader(path, ranks).read(read_text_file(path, kMaxWorkloadBytes));
}

}  // namespace hblsim::cli
