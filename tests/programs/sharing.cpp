// Two processes share memory through IPC. The child writes it between the parent's launches, and then during one.

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "program.hpp"

namespace {

int channel = -1;

void send(const CUipcMemHandle& message = {}) {
  CHECK(cuCtxSynchronize());
  if (write(channel, &message, sizeof message) != sizeof message) std::abort();
}

CUipcMemHandle receive() {
  CUipcMemHandle message{};
  if (read(channel, &message, sizeof message) != sizeof message) std::abort();
  return message;
}

void child() {
  const CUipcMemHandle handle = receive();
  CUmodule module = start();
  CUdeviceptr shared = 0;
  CHECK(cuIpcOpenMemHandle(&shared, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
  launch(kernel(module, kScale), shared, 3U);
  send();

  receive();
  for (unsigned waiting = 0; waiting == 0;) CHECK(cuMemcpyDtoH(&waiting, shared + kBytes, sizeof waiting));
  CHECK(cuMemsetD32(shared + kBytes + 4, 42, 1));
  CHECK(cuCtxSynchronize());
  CHECK(cuIpcCloseMemHandle(shared));
  launch(kernel(module, "fill"), allocate(), 1U);
}

}  // namespace

int main() {
  int ends[2] = {};
  socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends);
  const bool is_child = fork() == 0;
  channel = ends[is_child];
  close(ends[!is_child]);
  if (is_child) return child(), 0;

  CUmodule module = start();
  const CUdeviceptr shared = allocate(2 << 20);
  const CUdeviceptr total = allocate();
  launch(kernel(module, "fill"), shared, 1U);
  CUipcMemHandle handle{};
  CHECK(cuIpcGetMemHandle(&handle, shared));
  send(handle);

  receive();
  launch(kernel(module, "add"), shared, total);
  send();
  launch({1, 1}, kernel(module, "wait_for"), shared + kBytes, shared + kBytes + 4, total, 3000U);
  print_digest(total);
  wait(nullptr);
}
