// What the tests of launchers start. Each rank prints its place and the sum of all ranks' VALUE,
// which by default is the rank. Variables choose the rest, so that all have one command:
//   ACT=place      it prints its place without meeting the others
//   ACT=wait       it then waits until its input ends
//   ACT=fork       it then leaves a child behind, which waits until its input ends
//   ACT=orphan     as with `fork`, and with a child of `system` too; then rank 0 is killed
//   ACT=impostor   it then forks a child that calls a barrier, and waits for it
//   ACT=close      it first closes its standard descriptors, and writes to them between barriers
//   ACT=stray      rank 1 exits, and the others go on to a barrier
//   ACT=arguments  it prints its arguments instead, in hexadecimal
//   PARALLEL=N     it starts N ranks itself
//   GROUPING=C     it first makes the global locale put C between any two digits

#include <firesteel/distributed/collectives.h>
#include <firesteel/distributed/launch.h>
#include <firesteel/distributed/ranks.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <locale>
#include <span>
#include <string>
#include <string_view>

namespace dist = firesteel::distributed;

namespace {

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

struct Grouping : std::numpunct<char> {
  std::string do_grouping() const override { return "\1"; }
  char do_thousands_sep() const override { return setting("GROUPING")[0]; }
  char do_decimal_point() const override { return ';'; }
};

void print_arguments(std::span<char*> arguments) {
  for (const std::string_view argument : arguments) {
    for (const unsigned char byte : argument) std::printf("%02x", byte);
    std::printf(",");
  }
  std::printf("\n");
}

void wait_for_end_of_input() {
  while (std::getchar() != EOF) {
  }
}

void work(std::span<char*> arguments) {
  const std::string act = setting("ACT");
  if (act == "arguments") return print_arguments(arguments);
  for (int descriptor = 0; act == "close" && descriptor <= STDERR_FILENO; ++descriptor)
    close(descriptor);
  const int rank = dist::get_rank();
  using std::to_string;
  std::string line = "rank " + to_string(rank) + " of " + to_string(dist::get_world_size()) +
                     " local " + to_string(dist::get_local_rank());
  if (act != "place") {
    const int sum = dist::all_reduce(setting("VALUE").empty() ? rank : std::stoi(setting("VALUE")));
    line += " node " + to_string(dist::get_node_rank()) + " sum " + to_string(sum);
  }
  std::fputs((line + '\n').c_str(), stdout);
  std::fflush(stdout);
  if (act == "wait") wait_for_end_of_input();
  if (act == "stray" && rank != 1) dist::barrier();
  if ((act == "fork" || act == "orphan") && fork() == 0) {
    wait_for_end_of_input();
    std::exit(0);
  }
  if (act == "orphan") {
    // NOLINTNEXTLINE(bugprone-command-processor): the test is of what a shell inherits.
    if (std::system("exec 3<&0; cat <&3 >/dev/null &") != 0) std::abort();
    if (rank == 0) std::raise(SIGKILL);
  }
  if (act == "impostor" && fork() != 0) wait(nullptr);
  for (int descriptor = 1; act == "close" && descriptor <= STDERR_FILENO; ++descriptor) {
    if (write(descriptor, line.data(), line.size()) >= 0) std::abort();
  }
  if (act == "orphan" || act == "impostor" || act == "close") dist::barrier();
}

}  // namespace

int main(int argc, char** argv) {
  if (!setting("GROUPING").empty()) std::locale::global(std::locale(std::locale(), new Grouping));
  const std::span arguments(argv + 1, argv + argc);
  try {
    if (setting("PARALLEL").empty()) {
      work(arguments);
    } else {
      const dist::Parallel parallel({.nproc_per_node = std::stoi(setting("PARALLEL")),
                                     .timeout = std::chrono::duration<double>(1234.5)});
      parallel.run([&](int) { work(arguments); });
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
