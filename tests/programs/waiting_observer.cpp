// An observer that waits for each launch and prints the first word of its first argument, and then throws.
// At a word of 13 it ends the program.

#include <cuda.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <reprise/observer.hpp>
#include <stdexcept>

// It is constructed after the observer, and so would be destroyed before an exit handler from that time.
std::map<unsigned, int>& words_seen() {
  static std::map<unsigned, int> words;
  return words;
}

struct Waiting : reprise::LaunchObserver {
  void after(const reprise::ObservedLaunch& launch, const reprise::LiveMemory& /*memory*/, int /*result*/) override {
    CUdeviceptr pointer = 0;
    unsigned word = 0;
    std::memcpy(&pointer, launch.arguments[0].bytes, sizeof pointer);
    cuStreamSynchronize(static_cast<CUstream>(launch.stream));
    cuMemcpyDtoH(&word, pointer, sizeof word);
    std::fprintf(stderr, "first word %u\n", word);
    if (word == 13) std::exit(13);
    if (word > 5) ++words_seen()[word];
    throw std::runtime_error{"on purpose"};
  }

  void finish() override {
    for (const auto& [word, times] : words_seen()) std::fprintf(stderr, "saw %u, %d times\n", word, times);
  }
};

REPRISE_OBSERVER(Waiting)
