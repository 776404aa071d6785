#include "waves/rtl_signals.h"

#include <algorithm>

#include "rtl_model/instance.h"

namespace hblsim::rtl {
namespace {

// Empty at the end.
std::string_view take_word(std::string_view& text) {
  constexpr std::string_view kBlanks = " \t\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  const std::string_view word = text.substr(0, text.find_first_of(kBlanks));
  text.remove_prefix(word.size());
  return word;
}

}  // namespace

void RtlSignals::settled(Time at, Phase /*phase*/) {
  // An exercise rings no doorbell, and is activity all the same.
  if (where_ == kAlone) waves_.note_doorbell(at);
  if (!waves_.covers(at)) return;
  const std::string changes = instance_.changes();
  std::string_view text = changes;
  if (!declared_) {
    declared_ = true;
    declare(text);
    // Its clock has not run since the window opened, so these values have held from then.
    at = waves_.start();
  }
  copy_changes(text, at);
}

void RtlSignals::declare(std::string_view& text) {
  WaveFile& file = waves_.file();
  const auto port = where_ == kAlone ? std::nullopt : std::optional(where_.port);
  waves_.enter_block(where_.card, port, block_);
  // The outermost scope is the simulator's, and only repeats the top module's ports. Newer
  // Verilators put the module after it rather than within, so it is never left.
  int depth = 0;
  for (auto word = take_word(text); !word.empty() && word != "$enddefinitions";
       word = take_word(text)) {
    if (word == "$scope") {
      take_word(text);
      const std::string name(take_word(text));
      if (++depth > 1) file.enter_scope(depth == 2 ? "rtl" : name);
    } else if (word == "$upscope" && depth > 1) {
      --depth;
      file.leave_scope();
    } else if (word == "$var" && take_word(text) != "real" && depth > 1) {
      const auto width = static_cast<unsigned>(std::stoul(std::string(take_word(text))));
      Variable& variable = variables_[std::string(take_word(text))];
      variable = {file.declare(std::string(take_word(text)), width, variable.signal), width};
    }
  }
  waves_.leave_block(port);
}

void RtlSignals::copy_changes(std::string_view text, Time at) {
  WaveFile& file = waves_.file();
  for (auto word = take_word(text); !word.empty(); word = take_word(text)) {
    if (word[0] == '#' || word[0] == '$') continue;
    const bool vector = word[0] == 'b' || word[0] == 'r';
    const std::string_view bits = vector ? word.substr(1) : word.substr(0, 1);
    const auto found = variables_.find(std::string(vector ? take_word(text) : word.substr(1)));
    if (found == variables_.end() || bits.size() > found->second.width) continue;
    file.change(found->second.signal, at,
                std::string(found->second.width - bits.size(), '0').append(bits));
  }
}

}  // namespace hblsim::rtl
