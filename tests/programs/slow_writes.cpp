// A slow disk, so that the recorder falls behind the program.

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

extern "C" [[gnu::visibility("default")]] ssize_t writev(int descriptor, const iovec* pieces, int count) {
  usleep(30'000);
  return syscall(SYS_writev, descriptor, pieces, count);
}
