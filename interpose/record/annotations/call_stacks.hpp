#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "base/file.hpp"
#include "capture/format/records.hpp"
#include "image/cubin.hpp"

namespace reprise::interpose {

// For --stacks: numbers the distinct call stacks of the program's threads. Thread-safe.
//
// It reads symbols from the files, and not with dladdr: that takes a lock which a library's constructor may hold while
// it calls CUDA, and knows only what is exported.
class CallStacks {
 public:
  // `define` is given each stack once, before its number is.
  explicit CallStacks(std::function<void(capture::Stack)> define) : define_{std::move(define)} {}

  // Of the calling thread, without reprise's own frames. Nothing, past the limit of distinct ones.
  std::optional<std::uint32_t> current();

 private:
  struct Symbols {
    explicit Symbols(const fs::path& path);
    std::string_view name_at(std::uint64_t address) const;

    MappedFile file;
    std::vector<image::Cubin::Symbol> functions;  // by address
  };

  std::string symbol_at(const std::string& object, std::uint64_t address);

  std::function<void(capture::Stack)> define_;
  std::mutex mutex_;
  std::map<std::vector<std::uintptr_t>, std::uint32_t> ids_;
  std::map<std::string, std::optional<Symbols>> symbols_;
};

}  // namespace reprise::interpose
