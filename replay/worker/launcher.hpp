#pragma once

#include "replay/code/modules.hpp"
#include "snapshot/scanner.hpp"

namespace reprise::replay {

// A launch in the form that the driver takes, so that queueing it costs nothing else.
class PreparedLaunch {
 public:
  PreparedLaunch(const Gpu& gpu, const capture::Kernel& kernel, const capture::Launch& launch,
                 const Modules::Function& function);
  PreparedLaunch(PreparedLaunch&&) = delete;

  CUresult queue();
  // Throws unless that succeeded, and names the limit that it broke.
  void check(CUresult queued) const;

 private:
  const Gpu& gpu_;
  const capture::Launch& launch_;
  CUfunction function_;
  std::vector<CUlaunchAttribute> attributes_;
  Bytes arguments_;
  std::size_t size_;
  std::vector<void*> parameters_;
};

// Issues a recorded launch as the program did.
class Launcher {
 public:
  Launcher(const Gpu& gpu, const snapshot::Scanner& scanner, bool is_profiled);

  // Sets the context's limits and the function's attributes.
  void configure(const capture::Launch& launch, CUfunction function, bool is_as_recorded);
  // Readies restored memory for this code, and afterwards makes it comparable again.
  void enter(const Modules::Function& function);
  void queue_entry(const Modules::Function& function);  // the same, without waiting
  void leave(const Modules::Function& function) const;

  // Starts work that shakes the scheduling of the next launch.
  void compete(std::uint32_t seed) const;
  // Queues the launch. Throws when the driver refuses it.
  void launch(const capture::Kernel& kernel, const capture::Launch& launch, const Modules::Function& function) const;

  // A sum on the GPU, to which a graph's nodes can add. The first call must come before any capture of the stream.
  void prepare_to_count();
  void clear_count() const;
  void count(std::uint64_t more) const;
  std::uint64_t counted() const;

 private:
  void write(const std::vector<Substitute>& substitutes) const;

  const Gpu& gpu_;
  const snapshot::Scanner& scanner_;
  bool is_profiled_;
  CUdeviceptr scratch_;
  std::map<std::uint32_t, std::int64_t> limits_;
  std::map<const LoadedModule*, std::vector<Substitute>> replaced_;
  CUfunction tally_ = nullptr;
  CUdeviceptr total_ = 0;
};

}  // namespace reprise::replay
