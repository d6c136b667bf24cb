#pragma once

// Read, replay and compare captures. It needs C++17. Link to reprise::reprise. Every failure throws reprise::Error.

#include <algorithm>
#include <chrono>
#include <cstring>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <ostream>
#include <type_traits>
#include <vector>

#include "reprise/capture_abi.h"
#include "reprise/error.hpp"
#include "reprise/launch_id.hpp"
#include "reprise/verdict.hpp"

namespace reprise {
namespace detail {

template <class T>
std::shared_ptr<T> owned(T* made, void (*close)(T*)) {
  if (made == nullptr) throw Error{reprise_error()};
  return {made, close};
}

// A scene keeps its capture open.
struct OpenScene {
  std::shared_ptr<RepriseCapture> capture;
  std::shared_ptr<RepriseScene> scene;
};

}  // namespace detail

/// What a pointer in an argument leads to. Nothing says where that ends, so it runs up to the next pointer or the end
/// of its allocation.
class Buffer {
 public:
  std::uint32_t argument;
  std::uint32_t member;  ///< Where the pointer lies in the argument, in bytes.
  std::uint64_t address;
  std::uint64_t size;
  std::string dtype;  ///< Its tensor's, or a guess: "f32", "bf16", "i64" and so on, or "bytes".
  std::optional<bool> is_written;
  std::string name;                                 ///< Of a parameter or a module's buffer.
  std::optional<std::vector<std::uint64_t>> shape;  ///< Of the tensor that starts here.
  std::vector<std::uint64_t> strides;               ///< In elements.

  /// All its elements, or the first `count`.
  template <class T>
  std::vector<T> before(std::optional<std::size_t> count = {}) const {
    return read<T>(count.value_or(size / sizeof(T)), false);
  }
  template <class T>
  std::vector<T> after(std::optional<std::size_t> count = {}) const {
    return read<T>(count.value_or(size / sizeof(T)), true);
  }

 private:
  friend class Launch;
  Buffer(const RepriseBuffer& from, detail::OpenScene open)
      : argument{from.argument},
        member{from.member},
        address{from.address},
        size{from.size},
        dtype{from.dtype},
        is_written{from.is_written < 0 ? std::nullopt : std::optional{from.is_written != 0}},
        name{from.name},
        strides(from.strides, from.strides + from.axes),
        open_{std::move(open)} {
    if (from.shape != nullptr) shape.emplace(from.shape, from.shape + from.axes);
  }

  template <class T>
  std::vector<T> read(std::size_t count, bool after_launch) const {
    static_assert(std::is_trivially_copyable_v<T>);
    std::vector<T> values(count);
    if (reprise_read(open_.scene.get(), address, count * sizeof(T), after_launch, values.data()) != 0)
      throw Error{reprise_error()};
    return values;
  }

  detail::OpenScene open_;
};

/// It keeps its capture open.
class Launch {
 public:
  LaunchId id;
  std::string symbol;
  std::string kernel;  ///< Demangled.
  std::array<std::uint32_t, 3> grid;
  std::array<std::uint32_t, 3> block;
  std::uint32_t shared;  ///< Dynamic, in bytes.
  std::uint32_t stream;
  bool has_result;  ///< It has both its snapshots.

  /// One for each pointer to GPU memory in its arguments.
  std::vector<Buffer> buffers() const {
    const detail::OpenScene open = open_scene();
    std::vector<Buffer> all;
    while (const RepriseBuffer* next = reprise_buffer(open.scene.get(), all.size())) all.push_back({*next, open});
    return all;
  }

  /// That of the first pointer in an argument.
  Buffer buffer(std::uint32_t argument) const {
    for (const Buffer& one : buffers())
      if (one.argument == argument) return one;
    throw Error{name_argument(argument) + " holds no pointer to GPU memory"};
  }

  /// The value of an argument, which must have the size of T.
  template <class T>
  T argument(std::uint32_t index) const {
    static_assert(std::is_trivially_copyable_v<T>);
    const detail::OpenScene open = open_scene();
    std::size_t size = 0;
    const void* bytes = reprise_argument(open.scene.get(), index, &size);
    if (bytes == nullptr) throw Error{"there is no " + name_argument(index)};
    if (size != sizeof(T))
      throw Error{name_argument(index) + " has " + std::to_string(size) + " bytes, not " + std::to_string(sizeof(T))};
    T value;
    std::memcpy(&value, bytes, size);
    return value;
  }

 private:
  friend class Capture;
  Launch(const RepriseLaunch& from, std::shared_ptr<RepriseCapture> capture)
      : id{from.process, from.number},
        symbol{from.symbol},
        kernel{from.kernel},
        grid{from.grid[0], from.grid[1], from.grid[2]},
        block{from.block[0], from.block[1], from.block[2]},
        shared{from.shared},
        stream{from.stream},
        has_result{from.has_result != 0},
        capture_{std::move(capture)} {}

  detail::OpenScene open_scene() const {
    return {capture_, detail::owned(reprise_open_scene(capture_.get(), id.process, id.number), &reprise_close_scene)};
  }
  std::string name_argument(std::uint32_t index) const {
    return "argument " + std::to_string(index) + " of launch " + to_string(id);
  }

  std::shared_ptr<RepriseCapture> capture_;
};

/// These stand for the options that `reprise replay` and `reprise diff` share.
struct CompareOptions {
  std::string kernel;
  std::string rules;  ///< A file.
  double rtol = 0;
  double atol = 0;
  std::uint64_t ulp = 0;
  bool allow_skipped = false;
};

struct ReplayOptions : CompareOptions {
  std::string launches;  ///< Such as "17 2:5-9 failed".
  std::vector<std::string> with;
  std::uint32_t device = 0;
  std::uint32_t repeat = 1;
  std::chrono::milliseconds timeout{10'000};
  std::string command;  ///< The `reprise` that runs the workers; by default, the one installed with the library.
};

struct DiffOptions : CompareOptions {
  std::vector<std::string> noise;  ///< Captures of other good runs.
};

template <class Kind>
struct Report {
  struct Entry {
    LaunchId id;
    std::string kernel;
    Kind verdict;
    std::string details;  ///< Why, and what differs.
  };

  ExitStatus status = ExitStatus::error;
  std::string summary;
  std::vector<Entry> launches;

  /// Everything selected was compared, and holds. A check that compared nothing does not.
  bool holds() const { return status == ExitStatus::holds; }

  friend std::ostream& operator<<(std::ostream& out, const Report& report) {
    for (const Entry& entry : report.launches)
      if (entry.verdict != Kind{})
        out << enum_names(Kind{}).at(static_cast<std::size_t>(entry.verdict)) << "  " << to_string(entry.id) << ' '
            << entry.kernel << ": " << entry.details << '\n';
    return out << report.summary << '\n';
  }
};

/// A folder or a file that reprise wrote. Copies share it, and are for one thread at a time.
class Capture {
 public:
  explicit Capture(const std::string& path) : capture_{detail::owned(reprise_open(path.c_str()), &reprise_close)} {}

  /// Every process ended in good order.
  bool is_complete() const { return reprise_is_complete(capture_.get()) != 0; }

  /// `which` is as on the command line, such as "17 2:5-9 failed", and `kernel` a regular expression.
  void each_launch(const std::function<void(const Launch&)>& visit, const std::string& which = {},
                   const std::string& kernel = {}) const {
    struct Walk {
      const Capture& capture;
      const std::function<void(const Launch&)>& visit;
      std::exception_ptr thrown;
    } walk{*this, visit, {}};
    // No exception may cross the library.
    const auto step = [](void* user, const RepriseLaunch* launch) {
      Walk& own = *static_cast<Walk*>(user);
      try {
        own.visit({*launch, own.capture.capture_});
      } catch (...) {
        own.thrown = std::current_exception();
      }
      return own.thrown ? 1 : 0;
    };
    if (reprise_each_launch(capture_.get(), which.c_str(), kernel.c_str(), step, &walk) != 0)
      throw Error{reprise_error()};
    if (walk.thrown) std::rethrow_exception(walk.thrown);
  }

  std::vector<Launch> launches(const std::string& which = {}, const std::string& kernel = {}) const {
    std::vector<Launch> all;
    each_launch([&](const Launch& launch) { all.push_back(launch); }, which, kernel);
    return all;
  }

  /// This runs the capture's code on a GPU, in other processes.
  Report<Verdict> replay(const ReplayOptions& options = {}) const {
    const std::vector<const char*> files = pointers_to(options.with);
    RepriseOptions plain = plain_options(options, files);
    plain.launches = options.launches.c_str();
    plain.device = options.device;
    plain.repeat = options.repeat;
    plain.timeout_ms = static_cast<std::uint64_t>(options.timeout.count());
    plain.command = options.command.c_str();
    return report_of<Verdict>(reprise_replay(capture_.get(), &plain));
  }

  /// This capture's values are the expected ones.
  Report<Outcome> diff(const Capture& other, const DiffOptions& options = {}) const {
    const std::vector<const char*> files = pointers_to(options.noise);
    const RepriseOptions plain = plain_options(options, files);
    return report_of<Outcome>(reprise_diff(capture_.get(), other.capture_.get(), &plain));
  }

 private:
  static std::vector<const char*> pointers_to(const std::vector<std::string>& texts) {
    std::vector<const char*> pointers(texts.size());
    std::transform(texts.begin(), texts.end(), pointers.begin(), [](const std::string& text) { return text.c_str(); });
    return pointers;
  }

  static RepriseOptions plain_options(const CompareOptions& options, const std::vector<const char*>& files) {
    RepriseOptions plain{};
    plain.struct_size = sizeof plain;
    plain.kernel = options.kernel.c_str();
    plain.rules = options.rules.c_str();
    plain.rtol = options.rtol;
    plain.atol = options.atol;
    plain.ulp = options.ulp;
    plain.allow_skipped = options.allow_skipped;
    plain.files = files.data();
    plain.file_count = files.size();
    return plain;
  }

  template <class Kind>
  static Report<Kind> report_of(RepriseReport* made) {
    const auto plain = detail::owned(made, &reprise_close_report);
    Report<Kind> report{static_cast<ExitStatus>(reprise_status(made)), reprise_summary(made), {}};
    constexpr auto kNames = enum_names(Kind{});
    while (const RepriseFinding* next = reprise_finding(made, report.launches.size())) {
      // A verdict that is newer than this header counts as the last, which is `skipped`.
      const auto place = std::find(kNames.begin(), kNames.end() - 1, next->verdict) - kNames.begin();
      report.launches.push_back({{next->process, next->number}, next->kernel, static_cast<Kind>(place), next->details});
    }
    return report;
  }

  std::shared_ptr<RepriseCapture> capture_;
};

}  // namespace reprise
