// Prints the threads that weald gives a call that asks for three.
#include <cstdio>
#include <weald/context.hpp>

int main() {
  std::printf("%d\n", weald::Context{.threads = 3}.thread_count());
  return 0;
}
