#pragma once

#include <map>
#include <set>

#include "record/context_recorder.hpp"
#include "record/selector.hpp"

namespace reprise::interpose {

// The observer that writes a capture. It touches no file and starts no thread until the program uses a context.
class Recorder final : public Observer {
 public:
  // `on_start` is called once, when the capture is opened.
  Recorder(Device& device, std::function<void()> on_start);

  // Waits for the GPU to finish the snapshots that are queued.
  void drain();
  // Seals the capture. Later calls are forwarded and not recorded.
  void finish();

  bool wants_code() const override;
  void context_opened(const Context& context) override;
  void context_may_end(const Context& context) override;
  void context_ended(const Context& context) override;
  void allocated(const capture::Allocation& allocation) override;
  void releasing(const capture::Allocation& allocation, const Stream* in_stream) override;
  void kernel_found(const Kernel& kernel) override;
  void launch(const Launch& launch, DriverCall& call) override;
  void stream_work(const Stream& stream, std::optional<AddressSpan> written, DriverCall& call) override;
  void stream_closing(const std::optional<Stream>& stream) override;
  void waited(CUresult result) override;
  void called(capture::Call call) override;
  void profiler_range(bool inside) override;
  void unsupported(std::string_view call) override;
  void failed(std::string_view why) override;

 private:
  enum class Phase { waiting, recording, off };
  using ContextRecorders = std::map<std::uint32_t, std::shared_ptr<ContextRecorder>>;

  void start();
  void record(const Launch& launch, DriverCall& call);
  std::shared_ptr<const ContextRecorders> contexts();
  std::shared_ptr<ContextRecorder> find(std::uint32_t context);
  void change_contexts(const std::function<void(ContextRecorders&)>& change);

  Device& device_;
  std::function<void()> on_start_;
  std::string bad_option_;
  capture::RecordOptions options_;
  Selector selector_{options_};
  Journal journal_;
  fs::path folder_;
  std::atomic<Phase> phase_ = Phase::waiting;

  std::mutex mutex_;
  // Replaced and never changed, so that it can be walked without the lock.
  std::shared_ptr<const ContextRecorders> contexts_ = std::make_shared<ContextRecorders>();
  std::set<std::string, std::less<>> reported_;
};

}  // namespace reprise::interpose
