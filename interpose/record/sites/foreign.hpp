#pragma once

// Reading the objects of Python and PyTorch, whose headers reprise is not built with.

#include <dlfcn.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cstring>
#include <optional>

namespace reprise::interpose {

template <class T>
T member_at(const void* object, std::ptrdiff_t offset) {
  T value;
  std::memcpy(&value, static_cast<const char*>(object) + offset, sizeof value);
  return value;
}

// It cannot fault, but takes a system call. So it serves to prove a layout, once.
template <class T>
std::optional<T> try_member_at(const void* object, std::ptrdiff_t offset) {
  T value;
  const iovec to{&value, sizeof value};
  const iovec from{reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(object) + offset), sizeof value};
  return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == sizeof value ? std::optional{value} : std::nullopt;
}

template <class Pointer>
bool find_symbol(void* library, const char* name, Pointer& pointer) {
  pointer = reinterpret_cast<Pointer>(dlsym(library, name));
  if (pointer == nullptr) dlerror();  // the program must not take this for its own failure
  return pointer != nullptr;
}

}  // namespace reprise::interpose
