#include "base/thread.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <future>
#include <memory>
#include <vector>

namespace reprise {

std::thread start_quiet_thread(const char* name, std::function<void()> body) {
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const auto restore = [](sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); };
  const std::unique_ptr<sigset_t, decltype(restore)> restorer{&previous, restore};
  std::thread thread{std::move(body)};
  pthread_setname_np(thread.native_handle(), name);
  return thread;
}

bool poll_until(std::chrono::milliseconds patience, const std::function<bool()>& is_done) {
  using Clock = std::chrono::steady_clock;
  for (const auto deadline = Clock::now() + patience; !is_done();
       std::this_thread::sleep_for(std::chrono::microseconds{200}))
    if (Clock::now() >= deadline) return false;
  return true;
}

void parallel_for(std::size_t count, const std::function<void(std::size_t)>& body) {
  constexpr std::size_t kItemsWorthAThread = 8;
  constexpr std::size_t kMostThreads = 16;
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t index = next++; index < count; index = next++) body(index);
  };
  const std::size_t threads =
      std::min({count / kItemsWorthAThread, std::size_t{std::thread::hardware_concurrency()}, kMostThreads});
  std::vector<std::future<void>> helpers;
  for (std::size_t i = 1; i < threads; ++i) helpers.push_back(std::async(std::launch::async, work));
  work();
  for (auto& helper : helpers) helper.get();
}

}  // namespace reprise
