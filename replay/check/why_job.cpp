// In a worker: follows one element back through the launches and copies that wrote it.

#include <fmt/format.h>

#include <ranges>

#include "base/quantity.hpp"
#include "capture/memory/arguments.hpp"
#include "check/ownership.hpp"
#include "replay/check/element_source.hpp"

namespace reprise::replay {
namespace {

class WhyJob {
 public:
  WhyJob(TraceRig& rig, const ElementQuery& query, const analysis::Rules& rules)
      : rig_{rig}, cursor_{rig.cursor}, process_{cursor_.process().number()}, query_{query}, sources_{rig, rules} {}

  results::Chain run() {
    std::vector<ElementInput> inputs;
    visit(query_.launch, [&](const checking::Observation& seen, const std::string& why_not) {
      if (!why_not.empty()) fail("the reads of launch {} are not known, because {}", query_.launch, why_not);
      const Element element = first_element(seen);
      inputs = seen.accesses.writes.overlaps(element.bytes())
                   ? add_launch(element, seen)
                   : std::vector{sources_.describe(element, sources_.value_of(element))};
    });
    if (chain_.first_launch_fails) return chain_;
    for (Place before{query_.launch, UINT64_MAX}; !inputs.empty() && chain_.end.empty();) {
      if (chain_.links.size() == query_.most_links)
        return end_with(fmt::format("it goes on, past the {} that --depth allows", counted(query_.most_links, "step")),
                        false);
      const auto [write, input] = last_write(inputs, before);
      if (const ElementInput& sought = inputs[input]; sought.is_on_host && !on_host_)
        on_host_ = {chain_.links.size(), sought.value};
      if (write == nullptr)
        return end_with(on_host_ ? "no launch or copy in the capture wrote it, so the host may have"
                                 : "no write to it lies in the capture",
                        false);
      if (!chain_.links.empty()) std::swap(chain_.links.back().inputs[0], chain_.links.back().inputs[input]);
      const Element element = inputs[input].element;
      const Write writer = *write;
      before = writer.place;
      inputs = writer.kind == Write::Kind::launch ? trace_launch(writer, element) : add_other(writer, element);
    }
    if (on_host_) chain_.end += "; but the host may have written that element since";
    return chain_;
  }

 private:
  // The next launch, and the record's offset in the journal. A graph's records may be read more than once.
  using Place = std::pair<std::uint64_t, std::uint64_t>;
  struct Write {
    enum class Kind { launch, unknown, copy, allocation };
    Kind kind;
    Place place;
    ByteSet bytes;
    results::Work work{};
    capture::Call copy{};
    std::string text{};  // why a launch is unknown, or what was allocated
    bool is_from_gpu = false;
    std::vector<checking::Region> regions{};  // that a copy wrote
  };

  results::Chain end_with(std::string text, bool is_complete) {
    chain_.end = std::move(text);
    chain_.is_complete = is_complete;
    return chain_;
  }

  // Observes the launches from `first` to `last`, and tells of each record from the launch before `first` on.
  void walk(std::uint64_t first, std::uint64_t last,
            const std::function<void(const capture::Record&, const ByteSet& fresh)>& follow,
            const std::function<void(const checking::Observation&, const std::string&)>& visit) {
    checking::Ownership ownership{cursor_};
    std::uint64_t next = 0;
    const auto on_record = [&](const capture::Record& record) {
      const ByteSet fresh = ownership.follow(record);
      if (follow && next >= first) follow(record, fresh);
    };
    const auto on_launch = [&](const std::string& why_not) {
      rig_.report_progress();
      next = cursor_.launch().number + 1;
      if (next <= first && why_not.empty()) rig_.run_unobserved();
      if (next > first && next <= last + 1) {
        const ByteSet given = ownership.given().bytes;
        const checking::Observation seen = !why_not.empty() ? checking::Observation{{.writes = given}}
                                           : query_.stops_before && next > query_.launch
                                               ? (rig_.player.finish(), checking::Observation{})
                                               : rig_.experimenter.observe(given);
        try {
          visit(seen, why_not.empty() && !seen.has_reads ? seen.incomplete : why_not);
        } catch (const Error& error) {
          refusal_ = error.what();
        }
      }
      return next <= last;
    };
    const Walk::End end = rig_.walk.run(
        {on_record, [&](std::uint64_t from, std::uint64_t to) { return from <= last && to >= first; }, on_launch});
    if (refusal_) throw Error{*refusal_};
    chain_.first_launch_fails = end.failure && end.failure->stuck.launch.number == query_.launch;
    if (end.failure && !chain_.first_launch_fails)
      fail("launch {} faults or hangs in a replay; 'reprise check' says where", end.failure->stuck.launch.number);
    const auto is_drift = [&](const std::string& doubt) { return !query_.stops_before || !doubt.starts_with("why"); };
    chain_.has_drifted |= std::ranges::any_of(end.doubts, is_drift);
  }

  void visit(std::uint64_t launch, const std::function<void(const checking::Observation&, const std::string&)>& visit) {
    walk(launch, launch, {}, visit);
  }

  std::uint64_t pointer_in_argument(const checking::Observation& seen) const {
    const std::uint32_t argument = query_.argument.value();
    const std::size_t count = cursor_.kernel().parameters.size();
    if (argument >= count)
      fail("launch {} has {}, numbered from 0; 'reprise show' lists them", query_.launch, counted(count, "argument"));
    std::vector<capture::ArgumentPointer> pointers =
        argument_pointers(cursor_.kernel(), cursor_.launch(), cursor_.memory());
    std::erase_if(pointers, [&](const auto& one) {
      return one.argument != argument || analysis::is_left_over(cursor_, one.value);
    });
    if (pointers.empty())
      fail("argument {} of launch {} points to no GPU memory; 'reprise show' lists those that do", argument,
           query_.launch);
    const auto written =
        std::ranges::find_if(pointers, [&](const auto& one) { return seen.accesses.writes.contains(one.value); });
    return (written != pointers.end() ? *written : pointers[0]).value;
  }

  std::uint64_t offset_of_index(const checking::Region& region, const Element& first) const {
    const std::vector<std::uint64_t>& index = query_.index;
    const capture::Tensor* tensor =
        region.tensor && region.tensor->layout.dtype && region.tensor->layout.address == first.address
            ? &region.tensor->layout
            : nullptr;
    const capture::Extents shape = tensor == nullptr   ? capture::Extents{(region.end - first.address) / first.size()}
                                   : index.size() == 1 ? capture::Extents{tensor->elements()}
                                                       : tensor->shape;
    std::uint64_t number = 0;
    for (std::size_t axis = 0; axis < index.size(); ++axis) {
      if (index.size() != shape.size() || index[axis] >= shape[axis])
        fail("[{}] is no element of {}; give an index within [{}]", fmt::join(index, ", "), region.text(),
             fmt::join(tensor != nullptr ? tensor->shape : shape, ", "));
      number = number * shape[axis] + index[axis];
    }
    return tensor != nullptr ? tensor->offset_of(number) : number * first.size();
  }

  // Unless one is named, a NaN is the likeliest to be asked about.
  Element first_element(const checking::Observation& seen) const {
    ByteSet bytes = seen.accesses.writes & rig_.memory.mapped();
    if (query_.argument) {
      const Element first = sources_.element_at(pointer_in_argument(seen));
      const checking::Region region = checking::region_at(cursor_, first.address).value();
      if (!query_.index.empty()) return {first.address + offset_of_index(region, first), first.type};
      const ByteSet own = ByteSet::of_range(first.address, region.end - first.address);
      bytes = bytes.overlaps(own)                 ? bytes & own
              : seen.accesses.reads.overlaps(own) ? seen.accesses.reads & own
                                                  : first.bytes();
    }
    if (bytes.empty())
      fail("launch {} {}; name one of its arguments, to learn who wrote that", query_.launch,
           query_.stops_before ? "faults or hangs, and so has no result" : "wrote nothing");
    return sources_.first_nan(bytes).value_or(sources_.element_at(bytes.first()));
  }

  void add_link(results::Side writer, const Element& element, const std::optional<checking::Region>& region) {
    chain_.links.push_back({std::move(writer), region ? region->place_at(element.address) : std::nullopt,
                            region ? region->text_at(element.address) : fmt::format("{:#x}", element.address)});
  }

  std::vector<ElementInput> add_launch(const Element& element, const checking::Observation& seen) {
    if (const auto held = std::exchange(on_host_, {}); held && held->value != sources_.value_of(element)) {
      chain_.links.resize(held->links);
      return end_with("the host wrote it: the last launch or copy to do so left another value there", true),
             std::vector<ElementInput>{};
    }
    Tracer::Watched writer;
    Tracer::Watched block;
    const std::uint64_t written = (seen.accesses.writes & element.bytes()).first();
    rig_.experimenter.again([&] { writer = rig_.tracer.watch(written, true); });
    if (writer.access) rig_.experimenter.again([&] { block = rig_.tracer.watch(0, false, writer.access->block); });
    add_link({checking::work_of(process_, cursor_), writer.access}, element,
             checking::region_at(cursor_, element.address));
    results::ChainLink& link = chain_.links.back();
    link.value = element_value_text(element, sources_.value_of(element));

    const bool is_nan = sources_.is_nan(element);
    std::vector<ElementInput> inputs = sources_.inputs_of(element, block.reads_of_block, seen.accesses.reads);
    for (const ElementInput& input : inputs) link.inputs.push_back(input.text);
    if (is_nan && (inputs.empty() || !inputs[0].is_nan))
      return end_with("that launch made the NaN: no NaN among its inputs is the cause", true),
             std::vector<ElementInput>{};
    if (inputs.empty())
      end_with(seen.incomplete.empty()
                   ? "that value comes from the launch's arguments and code: no change to what it read changed it"
                   : "its inputs are not all known: " + seen.incomplete,
               seen.incomplete.empty());
    return inputs;
  }

  std::vector<ElementInput> trace_launch(const Write& writer, const Element& element) {
    std::vector<ElementInput> inputs;
    visit(writer.work.launch, [&](const checking::Observation& seen, const std::string& why_not) {
      if (why_not.empty() && seen.accesses.writes.overlaps(element.bytes()))
        return void(inputs = add_launch(element, seen));
      end_with(fmt::format("launch {} wrote it in one replay, and not in the next", writer.work.launch), false);
    });
    return inputs;
  }

  std::vector<ElementInput> add_other(const Write& writer, const Element& element) {
    if (writer.kind == Write::Kind::allocation)
      return end_with("nothing had written it since it was allocated, so it holds what was there before", true),
             std::vector<ElementInput>{};
    const auto region = std::ranges::find_if(
        writer.regions, [&](const auto& one) { return element.address >= one.start && element.address < one.end; });
    add_link({writer.work}, element, region != writer.regions.end() ? std::optional{*region} : std::nullopt);
    if (writer.kind == Write::Kind::unknown)
      return end_with("that launch was given it, and may have written it, but " + writer.text, false),
             std::vector<ElementInput>{};
    if (!writer.is_from_gpu)
      return end_with(writer.copy.value ? "that call set it" : "that copy brought it from the host", true),
             std::vector<ElementInput>{};
    capture::Call backwards = writer.copy;
    std::swap(backwards.address, backwards.source);
    std::swap(backwards.rows, backwards.source_rows);
    const Element source{checking::carried_by(backwards, element.bytes()).first(), element.type};
    chain_.links.back().inputs = {"its source"};
    return {{source, {}}};
  }

  // Tracing is dear, and most inputs are recent, so the history reaches further back by steps.
  void extend_history(std::uint64_t before) {
    const std::uint64_t end = history_start_.value_or(before);
    window_ *= 8;
    const std::uint64_t first = end - std::min(end, window_);
    std::vector<Write> writes;
    std::uint64_t next = first;
    std::uint64_t records = 0;
    const auto follow = [&](const capture::Record& record, const ByteSet& fresh) {
      // Those right before a window's first launch belong to that window.
      if (history_start_ && next == end) return;
      if (!fresh.empty()) writes.push_back({Write::Kind::allocation, {next, ++records}, fresh});
      const auto* copy = std::get_if<capture::Call>(&record);
      if (copy == nullptr || !is_copy(*copy)) return;
      const checking::Accesses accesses = checking::accesses_of(*copy, cursor_.memory());
      const capture::Allocation* source = cursor_.memory().holding(copy->source.value_or(0));
      Write& write = writes.emplace_back(Write{Write::Kind::copy,
                                               {next, ++records},
                                               accesses.writes,
                                               checking::work_of(process_, cursor_.labels(), *copy),
                                               *copy});
      write.is_from_gpu = source != nullptr && !is_host_writable(source->kind);
      if (auto region = checking::region_at(cursor_, copy->address.value(), false))
        write.regions.push_back(std::move(*region));
    };
    walk(first, end, follow, [&](const checking::Observation& seen, const std::string& why_not) {
      next = cursor_.launch().number + 1;
      if (next > end) return;
      writes.push_back({why_not.empty() ? Write::Kind::launch : Write::Kind::unknown,
                        {next - 1, UINT64_MAX},
                        seen.accesses.writes,
                        checking::work_of(process_, cursor_),
                        {},
                        why_not});
    });
    history_.insert(history_.begin(), writes.begin(), writes.end());
    history_start_ = first;
  }

  // The latest to any of them, with the index of that input. Floats go before integers, which mostly only choose.
  std::pair<const Write*, std::size_t> last_write(const std::vector<ElementInput>& inputs, Place before) {
    const auto is_float = [](const ElementInput& input) {
      return !input.element.type || is_floating(*input.element.type);
    };
    const bool has_floats = std::ranges::any_of(inputs, is_float);
    for (; history_start_ != 0 || !history_.empty(); extend_history(before.first)) {
      for (const Write& write : std::views::reverse(history_))
        for (std::size_t i = 0; write.place < before && i < inputs.size(); ++i)
          if (is_float(inputs[i]) == has_floats && write.bytes.overlaps(inputs[i].element.bytes())) return {&write, i};
      if (history_start_ == 0) break;
    }
    return {nullptr, 0};
  }

  TraceRig& rig_;
  const capture::Cursor& cursor_;
  std::uint32_t process_;
  const ElementQuery& query_;
  ElementSources sources_;
  results::Chain chain_;
  // The host's writes are in no log, so an element in its memory is followed only if the value comes out the same.
  struct OnHost {
    std::size_t links;
    Bytes value;
  };
  std::optional<OnHost> on_host_;
  std::optional<std::string> refusal_;
  std::vector<Write> history_;                  // in order
  std::optional<std::uint64_t> history_start_;  // its first launch
  std::uint64_t window_ = 32;
};

}  // namespace

void trace_element(TraceRig& rig, const ElementQuery& query, const analysis::Rules& rules) {
  rig.send({.chain = WhyJob{rig, query, rules}.run()});
}

}  // namespace reprise::replay
