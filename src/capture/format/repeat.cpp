#include "capture/format/repeat.hpp"

namespace reprise::capture {

Record repeated(Record node, const Repeat& repeat, std::uint64_t& next_launch) {
  if (auto* call = std::get_if<Call>(&node)) {
    std::tie(call->stream, call->thread, call->next_launch) = std::tie(repeat.stream, repeat.thread, next_launch);
    if (call->graph) call->graph->launch = repeat.graph_launch;
  }
  if (auto* launch = std::get_if<Launch>(&node)) {
    std::tie(launch->stream, launch->thread, launch->stack, launch->ranges, launch->unselected) =
        std::tie(repeat.stream, repeat.thread, repeat.stack, repeat.ranges, repeat.unselected);
    launch->number = next_launch++;
    if (launch->graph) launch->graph->launch = repeat.graph_launch;
  }
  return node;
}

}  // namespace reprise::capture
