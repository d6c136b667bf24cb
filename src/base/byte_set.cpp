#include "base/byte_set.hpp"

#include <algorithm>
#include <bit>
#include <span>

namespace reprise {
namespace {

constexpr std::uint64_t kWholeLine = ~std::uint64_t{0};

std::uint64_t bytes_from(std::uint64_t address) { return kWholeLine << address % ByteSet::kLine; }

// Stands on a line of a set.
struct StepWalk {
  std::span<const ByteSet::Step> ahead;
  std::uint64_t mask = 0;

  std::uint64_t next_line() const { return ahead.empty() ? UINT64_MAX : ahead.front().line; }
  void go_to(std::uint64_t line) {
    if (next_line() > line) return;
    const bool is_far = ahead.size() > 1 && ahead[1].line <= line;
    const std::size_t passed =
        is_far ? std::ranges::upper_bound(ahead, line, {}, &ByteSet::Step::line) - ahead.begin() : 1;
    mask = ahead[passed - 1].mask;
    ahead = ahead.subspan(passed);
  }
};

}  // namespace

void ByteSet::push(Step step) {
  if (!steps_.empty() && steps_.back().line == step.line) steps_.pop_back();
  if (step.mask != (steps_.empty() ? 0 : steps_.back().mask)) steps_.push_back(step);
}

ByteSet ByteSet::of_range(std::uint64_t start, std::uint64_t size) {
  ByteSet set;
  set.add(start, size);
  return set;
}

ByteSet ByteSet::of_steps(const std::vector<Step>& steps) {
  ByteSet set;
  for (const Step step : steps) set.push(step);
  if (!set.empty()) set.push({steps.back().line, 0});
  return set;
}

void ByteSet::add(std::uint64_t start, std::uint64_t size) {
  if (size == 0) return;
  const std::uint64_t first = start / kLine;
  const std::uint64_t last = (start + size) / kLine;
  if (!empty() && first + 1 < steps_.back().line) return void(*this |= of_range(start, size));
  std::uint64_t had = 0;
  if (!empty() && first < steps_.back().line) steps_.pop_back(), had = steps_.back().mask;
  const std::uint64_t tail = ~bytes_from(start + size);
  push({first, had | (bytes_from(start) & (first == last ? tail : kWholeLine))});
  if (first != last) push({first + 1, kWholeLine}), push({last, tail});
  push({last + 1, 0});
}

// Where one side alone settles the result, the other is passed over, so a small set costs little against a large one.
template <class Combine>
ByteSet ByteSet::combined(const ByteSet& other, Combine combine) const {
  ByteSet result;
  StepWalk ours{steps_};
  StepWalk theirs{other.steps_};
  for (;;) {
    const bool needs_ours = combine(0, theirs.mask) != combine(kWholeLine, theirs.mask);
    const bool needs_theirs = combine(ours.mask, 0) != combine(ours.mask, kWholeLine);
    const std::uint64_t line = !needs_theirs ? ours.next_line()
                               : !needs_ours ? theirs.next_line()
                                             : std::min(ours.next_line(), theirs.next_line());
    if (line == UINT64_MAX) return result;
    ours.go_to(line);
    theirs.go_to(line);
    result.push({line, combine(ours.mask, theirs.mask)});
  }
}

ByteSet ByteSet::operator|(const ByteSet& other) const { return combined(other, std::bit_or<std::uint64_t>{}); }

ByteSet ByteSet::operator&(const ByteSet& other) const { return combined(other, std::bit_and<std::uint64_t>{}); }

ByteSet ByteSet::operator-(const ByteSet& other) const {
  return combined(other, [](std::uint64_t ours, std::uint64_t theirs) { return ours & ~theirs; });
}

ByteSet ByteSet::moved_by(std::uint64_t distance) const {
  ByteSet moved;
  each_range([&](std::uint64_t start, std::uint64_t size) { moved.add(start + distance, size); });
  return moved;
}

std::uint64_t ByteSet::size() const {
  std::uint64_t bytes = 0;
  for (std::size_t i = 1; i < steps_.size(); ++i)
    bytes += std::popcount(steps_[i - 1].mask) * (steps_[i].line - steps_[i - 1].line);
  return bytes;
}

std::optional<std::uint64_t> ByteSet::first_from(std::uint64_t address) const {
  StepWalk walk{steps_};
  std::uint64_t line = address / kLine;
  walk.go_to(line);
  if (const std::uint64_t rest = walk.mask & bytes_from(address)) return line * kLine + std::countr_zero(rest);
  walk.go_to(++line);
  if (walk.mask == 0 && !walk.ahead.empty()) walk.go_to(line = walk.next_line());
  return walk.mask == 0 ? std::nullopt : std::optional{line * kLine + std::countr_zero(walk.mask)};
}

std::uint64_t ByteSet::end() const {
  return steps_.back().line * kLine - std::countl_zero(steps_.at(steps_.size() - 2).mask);
}

void ByteSet::each_range(const std::function<void(std::uint64_t, std::uint64_t)>& visit) const {
  std::uint64_t start = 0;
  std::uint64_t stop = 0;
  const auto extend = [&](std::uint64_t from, std::uint64_t size) {
    if (from != stop && stop != start) visit(start, stop - start);
    if (from != stop) start = from;
    stop = from + size;
  };
  for (std::size_t i = 1; i < steps_.size(); ++i) {
    const auto [first_line, mask] = steps_[i - 1];
    if (mask == kWholeLine) extend(first_line * kLine, (steps_[i].line - first_line) * kLine);
    for (std::uint64_t line = first_line; mask != 0 && mask != kWholeLine && line < steps_[i].line; ++line)
      for (std::uint64_t rest = mask; rest != 0; rest &= rest + (rest & -rest))
        extend(line * kLine + std::countr_zero(rest), std::countr_one(rest >> std::countr_zero(rest)));
  }
  if (stop != start) visit(start, stop - start);
}

std::vector<std::uint64_t> ByteSet::units(std::uint64_t unit) const {
  std::vector<std::uint64_t> starts;
  for (auto at = first_from(0); at; at = first_from(starts.back() + unit)) starts.push_back(*at / unit * unit);
  return starts;
}

}  // namespace reprise
