#include "cli/sweep/folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "analysis/json_input.h"
#include "cli/ending.h"
#include "cli/files.h"
#include "sim/config/text.h"
#include "sim/probes/output_file.h"

namespace hblsim::cli {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr const char* kManifest = "sweep.json";
constexpr const char* kDraft = ".draft";

Grid read_manifest(const fs::path& path) {
  try {
    const std::string text = read_text_file(path);
    const Json json = blame(path.string() + " is damaged", [&] { return parse_json(text); });
    if (json.at("schema") != 1)
      throw std::invalid_argument(path.string() + ": its schema is not 1");
    Grid grid;
    for (const Json& axis : json.at("axes")) {
      grid.axes.push_back({axis.at("name"), axis.at("values"), axis.at("is_parameter")});
    }
    json.at("run_options").get_to(grid.run_words);
    json.at("command").get_to(grid.command);
    json.at("inputs").get_to(grid.inputs);
    if (grid.axes.empty() || grid.size() == 0) {
      throw std::invalid_argument(path.string() + " is damaged: it has no points");
    }
    return grid;
  } catch (const Json::exception&) {
    throw std::invalid_argument(path.string() +
                                " is damaged: a field is missing, or of a wrong type");
  }
}

std::string manifest(const Grid& grid) {
  Json json;
  json["schema"] = 1;
  for (const Axis& axis : grid.axes) {
    json["axes"].push_back(
        {{"name", axis.name}, {"values", axis.values}, {"is_parameter", axis.is_parameter}});
  }
  json["run_options"] = grid.run_words;
  json["command"] = grid.command;
  json["inputs"] = grid.inputs;
  try {
    return json.dump(2) + '\n';
  } catch (const Json::type_error&) {
    throw std::invalid_argument("the words of a sweep must be UTF-8");
  }
}

// A program may answer a signal with status 0, its work undone.
bool was_stopped(const Json& report) {
  const Json reasons = report.value("irreproducible_because", Json::array());
  return std::any_of(reasons.begin(), reasons.end(), [](const Json& reason) {
    return reason.is_string() && reason.get<std::string>().starts_with(kStoppedBySignal);
  });
}

}  // namespace

std::optional<PointResult> PointResult::read(const fs::path& path) {
  Json report = read_report_figures(path);
  if (!report["exit_status"].is_number_integer()) return std::nullopt;
  if (report["exit_status"] == 0 && was_stopped(report)) return std::nullopt;
  PointResult result{report["exit_status"]};
  bool past_heading = false;
  for (const auto& item : report.items()) {
    past_heading |= item.key() == "exit_status";
    const Json& value = item.value();
    if (!past_heading || !value.is_primitive() || item.key() == "wall_time_s") continue;
    result.fields.emplace_back(item.key(),
                               value.is_string() ? value.get<std::string>() : value.dump());
  }
  return result;
}

SweepFolder::SweepFolder(fs::path path)
    : path_(std::move(path)), grid_(read_manifest(path_ / kManifest)) {}

SweepFolder::SweepFolder(fs::path path, const Grid& grid) : path_(std::move(path)) {
  std::error_code error;
  fs::create_directories(path_ / "points", error);
  if (error) throw std::system_error(error, "cannot write in " + path_.string());
  check_outputs({{"--out", path_ / "points", Output::Kind::kFolder},
                 {"--out", path_ / "results.csv", Output::Kind::kReplaced}});
  if (!fs::exists(path_ / kManifest)) replace_file(path_ / kManifest, manifest(grid));
  grid_ = read_manifest(path_ / kManifest);
  check_same(grid);
}

void SweepFolder::check_same(const Grid& other) const {
  if (other == grid_) return;
  std::string difference = "its inputs differ";
  for (const auto& input : other.inputs) {
    const auto found = grid_.inputs.find(input.first);
    if (found == grid_.inputs.end() || *found != input) difference = input.first + " has changed";
  }
  if (other.command != grid_.command) difference = "its programs or their arguments differ";
  if (other.run_words != grid_.run_words) difference = "its run options differ";
  if (other.axes != grid_.axes) difference = "its --vary or --seeds differ";
  throw std::invalid_argument(
      fmt::format("{} holds another sweep ({}); remove it, or choose another --out", path_.string(),
                  difference));
}

fs::path SweepFolder::stem(std::size_t point) const {
  return path_ / "points" / fmt::format("{:05}", point);
}

std::optional<PointResult> SweepFolder::result(std::size_t point) const {
  return PointResult::read(stem(point).string() + ".json");
}

fs::path SweepFolder::begin(std::size_t point) const {
  const std::string name = stem(point);
  for (const char* ending : {".json", kDraft}) fs::remove(name + ending);
  return name + kDraft;
}

int SweepFolder::end(std::size_t point, int status) const {
  const std::string name = stem(point);
  const std::optional<PointResult> result = PointResult::read(name + kDraft);
  if (result && result->exit_status == status) {
    fs::rename(name + kDraft, name + ".json");
    return status;
  }
  // A run that was refused, killed or stopped still gets its row.
  if (status == 0) status = 128 + SIGTERM;
  fs::remove(name + kDraft);
  replace_file(name + ".json", fmt::format("{{\"exit_status\": {}}}\n", status));
  return status;
}

void SweepFolder::merge(const SweepFolder& part) const {
  if (fs::equivalent(part.path_, path_)) return;
  if (part.grid_ != grid_) {
    throw std::invalid_argument(
        fmt::format("{} and {} are not parts of one sweep: compare their {}", part.path_.string(),
                    path_.string(), kManifest));
  }
  for (std::size_t point = 0; point < grid_.size(); ++point) {
    const std::optional<PointResult> own = result(point);
    if ((own && own->exit_status == 0) || !part.result(point)) continue;
    // The report goes last, as it marks the point done.
    for (const char* ending : {".out", ".err", ".json"}) {
      fs::copy_file(part.stem(point).string() + ending, stem(point).string() + ending,
                    fs::copy_options::overwrite_existing);
    }
  }
}

}  // namespace hblsim::cli
