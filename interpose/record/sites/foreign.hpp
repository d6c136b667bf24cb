#pragma once

// Reading the objects of Python and PyTorch, whose headers reprise is not built with.

#include <dlfcn.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <optional>
#include <span>
#include <string>

namespace reprise::interpose {

template <class T>
T member_at(const void* object, std::ptrdiff_t offset) {
  T value;
  // NOLINTNEXTLINE(bugprone-sizeof-expression): the member may be a pointer
  std::memcpy(&value, static_cast<const char*>(object) + offset, sizeof value);
  return value;
}

// These two cannot fault, but take a system call. So they serve to prove a layout, once.
inline bool try_reading(std::uintptr_t address, std::span<std::byte> into) {
  const iovec to{into.data(), into.size()};
  const iovec from{reinterpret_cast<void*>(address), into.size()};
  return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == std::ssize(into);
}

template <class T>
std::optional<T> try_member_at(const void* object, std::ptrdiff_t offset) {
  T value;
  const bool is_read =
      try_reading(reinterpret_cast<std::uintptr_t>(object) + offset, std::as_writable_bytes(std::span{&value, 1}));
  return is_read ? std::optional{value} : std::nullopt;
}

template <class Pointer>
bool find_symbol(void* library, const char* name, Pointer& pointer) {
  pointer = reinterpret_cast<Pointer>(dlsym(library, name));
  if (pointer == nullptr) dlerror();  // the program must not take this for its own failure
  return pointer != nullptr;
}

struct LoadedLibrary {
  std::string path;
  std::uintptr_t base = 0;
  std::uintptr_t end = 0;
};

// Looks for a library of that name, but only if some library has been loaded since `loads_seen` was last set here.
std::optional<LoadedLibrary> newly_loaded(std::string_view name, std::atomic<std::uint64_t>& loads_seen);

}  // namespace reprise::interpose
