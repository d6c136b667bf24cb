#pragma once

#include "record/nans/nan_watch.hpp"

namespace reprise::interpose {

// Decides what forward replay needs besides the operations of one context: the bytes that come to it from outside, and
// those that go to the host. Where it cannot have them, it logs a gap. Thread-safe.
class InputLog {
 public:
  // `own_stream` never has the program's work. With `nans`, outputs are searched.
  InputLog(Device& device, Journal& journal, const Stream& own_stream, const options::RecordOptions& options,
           const snapshot::Kernels& kernels, NanWatch* nans);

  // Each after its record has gone to the journal.
  void add(const capture::Allocation& allocation);
  void allocated_in(const Stream& stream, AddressSpan memory);
  void transferred(const Stream& stream, const Transfer& transfer, bool is_synchronous);

  void remove(const capture::Allocation& allocation, Release release);
  // With a texture or a surface. The log has their linear copies.
  bool has_arrays();

  // The memory that others can write, which a launch or a whole graph may use.
  struct HostMemory {
    std::map<std::uint64_t, std::uint64_t> reached;  // allocations, by address
    std::vector<Area> sources;                       // of a graph's copies
    std::vector<Area> destinations;
    std::string gap;

    bool is_empty() const { return reached.empty() && sources.empty() && destinations.empty(); }
  };
  // What the log needs to know of a launch, or of all the nodes of a graph.
  struct Use {
    std::vector<std::uint64_t> roots{};
    std::vector<Transfer> transfers{};
    std::string gap{};
    bool has_host_nodes = false;
    // As in LaunchDetails, and only while there are arrays.
    std::function<bool(bool all)> copy_arrays{};
    std::function<void()> copy_surfaces{};
    // What those led to, while `changes` allocations had come and gone that are not the GPU's alone.
    HostMemory host{};
    std::optional<std::uint64_t> changes{};

    void add(const LaunchDetails& launch);
  };
  void before_work(const Stream& stream, Use& use);
  void after_work(const Stream& stream, const Use& use);
  // After a collective, which is not replayed. An area without a size stands for its whole allocation.
  void add_results(const Stream& stream, std::span<const AddressSpan> results, std::optional<std::uint32_t> node = {});

  // Counts the NaNs of each tensor once the stream gets there. One whose memory has gone has none.
  void probe(const Stream& stream, NanWatch::Search search);
  bool has_urgent() { return nans_ != nullptr && readbacks_->has_urgent(); }

  void add_gap(std::string reason) { begin_gap({std::move(reason)}); }
  void end_gap() { is_in_gap_ = false; }
  // Returns once the log is in the files, up to the first readback that the GPU has yet to make.
  void persist() { readbacks_->persist(); }
  void abandon() { readbacks_->abandon(); }

 private:
  // Memory is `outside` if the host or another process may write it.
  enum class Owner { gpu, outside, pageable, other };
  struct Entry {
    std::uint64_t size;
    Owner owner;
    bool is_pinned;
    bool is_on_host = false;
    std::optional<std::uint32_t> physical{};
  };
  // With the allocation's own address.
  std::pair<std::uint64_t, Entry> find(std::optional<std::uint64_t> address);
  Owner owner_of(const Area& area) { return find(area.address).second.owner; }
  bool is_on_gpu(AddressSpan memory);
  void begin_gap(capture::Gap gap);
  // False unless `queue` found room.
  bool try_queueing(const std::function<bool()>& queue);
  bool read(const Stream& stream, const Area& area, Readbacks::Role role, bool reaches_host = false);
  // An input that comes from that pinned memory. It is compared with what that holds now, before the host can change
  // it.
  bool read_upload(const Stream& stream, const Area& area, const Area& source);
  bool log_small_copy(const Area& on_gpu, const Area& pageable, Readbacks::Role role);
  void give_arrays(const Stream& stream, const Use& use);
  void compare_arrays(const Stream& stream);
  HostMemory host_memory_of(const Use& use);

  Device& device_;
  Journal& journal_;
  Stream own_stream_;
  std::chrono::milliseconds patience_;
  bool compares_uploads_;  // that takes the program's time, so not under --on
  const snapshot::Kernels& kernels_;
  NanWatch* nans_;
  std::shared_ptr<Readbacks> readbacks_;
  std::atomic<bool> is_in_gap_ = false;

  std::mutex mutex_;
  std::map<std::uint64_t, Entry> allocations_;
  std::map<std::uint64_t, std::uint64_t> arrays_;  // the sizes of their linear copies
  std::atomic<std::uint64_t> array_writes_ = 0;
  std::map<std::uint32_t, std::uint64_t> array_writes_given_;  // by stream
  std::atomic<std::uint64_t> changes_ = 0;
};

}  // namespace reprise::interpose
