// Starts CUDA and launches nothing.

#include "program.hpp"

int main() {
  start();
  print_digest(allocate());
}
