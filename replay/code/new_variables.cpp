#include "replay/code/new_variables.hpp"

#include "diff/compare/difference.hpp"
#include "image/variables.hpp"

namespace reprise::replay {
namespace {

using image::is_literal;
using image::is_virtual_table;

// The one variable with that symbol, or else with that symbol in another folder, or else with that name.
const std::string* namesake(const std::string& name, const image::InitialValues& variables) {
  if (const auto same = variables.find(name); same != variables.end()) return &same->first;
  for (const auto spelling : {+[](const std::string& one) { return stable_symbol(one); }, &demangle}) {
    std::vector<const std::string*> found;
    const std::string wanted = spelling(name);
    for (const auto& [symbol, value] : variables)
      if (spelling(symbol) == wanted) found.push_back(&symbol);
    if (found.size() == 1) return found[0];
  }
  return nullptr;
}

// Puts the new initial value in each word that holds the old one. Says whether all did.
bool take_new_words(Bytes& value, ByteView old_value, ByteView new_value) {
  constexpr std::size_t kWord = 4;
  const bool is_initial = std::ranges::equal(value, old_value);
  for (std::size_t at = 0; at < value.size(); at += kWord) {
    const std::size_t size = std::min(kWord, value.size() - at);
    if (std::memcmp(&value[at], &old_value[at], size) == 0) std::memcpy(&value[at], &new_value[at], size);
  }
  return is_initial;
}

}  // namespace

NewVariables::NewVariables(const capture::Cursor& cursor, ByteView new_cubin) {
  image::InitialValues unpaired = image::initial_values(new_cubin);
  const image::InitialValues all = unpaired;
  bool lacks_one = false;
  for (const auto& [id, entry] : cursor.memory().entries()) {
    const capture::Allocation& recorded = entry.allocation;
    if (!recorded.module || recorded.module != cursor.kernel().module) continue;
    const std::string* name = namesake(recorded.name, all);
    // Two recorded files may each have had a variable of that name, and the new code be one of them.
    if (name != nullptr && stable_symbol(*name) != stable_symbol(recorded.name) &&
        std::ranges::any_of(cursor.memory().entries(), [&](const auto& other) {
          return other.second.allocation.module == recorded.module &&
                 stable_symbol(other.second.allocation.name) == stable_symbol(*name);
        }))
      name = nullptr;
    lacks_one |= name == nullptr && !is_literal(recorded.name);
    if (name == nullptr) continue;
    unpaired.erase(*name);
    paired_.push_back({recorded, all.at(*name).size});
    if (all.at(*name).size == recorded.size) names_[recorded.name] = *name;
  }
  for (const auto& [name, value] : unpaired)
    if (value.is_zero() && !is_literal(name) && (lacks_one || value.is_constant)) unset_ = demangle(name);
}

void NewVariables::compare_initial_values(ByteView recorded_cubin, ByteView new_cubin,
                                          const std::function<Bytes(const std::string&)>& read) {
  const image::InitialValues old_values = image::initial_values(recorded_cubin);
  const image::InitialValues new_values = image::initial_values(new_cubin);
  std::vector<Changed> changed;
  for (Changed& variable : paired_) {
    const auto old_value = old_values.find(variable.recorded.name);
    const auto name = names_.find(variable.recorded.name);
    const bool is_known = old_value != old_values.end() && old_value->second.size == variable.recorded.size;
    if (name != names_.end() && !is_virtual_table(name->first) &&
        (!is_known || old_value->second == new_values.at(name->second)))
      continue;
    if (is_known) variable.old_value = old_value->second.whole();
    if (name != names_.end()) variable.new_value = read(name->second);
    changed.push_back(std::move(variable));
  }
  paired_ = std::move(changed);
}

NewVariables::ForLaunch NewVariables::for_launch(const capture::Cursor& cursor) const {
  ForLaunch result;
  if (!unset_.empty())
    result.doubt = fmt::format(
        "the new code has a variable {} that the recording has no value for; record the new build, and use diff",
        unset_);
  const analysis::Rules no_rules{{}};
  const analysis::LaunchBuffers buffers{cursor, no_rules};
  for (const auto& [recorded, new_size, old_value, new_value] : paired_) {
    Bytes value = buffers.read(recorded.address, recorded.size, false);
    const bool is_written = value != buffers.read(recorded.address, recorded.size, true);
    if (new_size != recorded.size) {
      // The new code then uses its own, which is right as long as the program never touched the old.
      const auto points_to_it = [id = recorded.id](const auto& pointer) { return pointer.allocation->id == id; };
      if (!is_literal(recorded.name) &&
          (value != old_value || is_written || std::ranges::any_of(buffers.pointers(), points_to_it)))
        fail("the new code's {} has {} bytes, and had {} when it was recorded; record the new build, and use diff",
             analysis::allocation_label(recorded), new_size, recorded.size);
    } else if (is_virtual_table(recorded.name) || is_literal(recorded.name)) {
      // New code numbers its virtual functions and literals in its own way.
      result.substitutes.push_back({recorded.address, new_value});
    } else if (const Bytes as_recorded = value; value.size() == old_value.size()) {
      const bool is_initial = take_new_words(value, old_value, new_value);
      if (value == as_recorded) continue;
      if (!is_initial)
        result.doubt = fmt::format(
            "the new code initialises {} otherwise, and the program had changed part of it; record the new build, and "
            "use diff",
            analysis::allocation_label(recorded));
      result.substitutes.push_back({recorded.address, std::move(value), !is_written});
    }
  }
  return result;
}

}  // namespace reprise::replay
