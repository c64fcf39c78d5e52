// The instrumenter: reads a SignatureRequest on standard input, and writes a SignatureReply.
// With the argument `twin`, they are a TwinRequest and a TwinReply. With `cuda`, see cuda/unit.h.
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <iostream>
#include <sstream>
#include <thread>

#include "base/error.h"
#include "base/system.h"
#include "instrument/cuda/unit.h"
#include "instrument/signature/signatures.h"
#include "instrument/twin_maker.h"
#include "store/codec.h"

namespace {

using namespace kautopsy;

template <class Request, class Reply>
int serve(Reply (*answer)(const Request&)) {
  std::ios::sync_with_stdio(false);
  std::ostringstream input;
  input << std::cin.rdbuf();
  const auto request = store::decode<Request>(input.view());
  if (!request || request->units.empty()) {
    std::cerr << "kautopsy-instrument: the input is no request. Only kautopsy runs this program.\n";
    return exit_status::bad_input;
  }
  std::cout << store::encode(answer(*request)) << std::flush;
  _exit(0);  // The program is waiting, and LLVM's destructors take a while.
}

// The analyses recurse along chains of values, which generated kernels make very long.
void ask_for_large_stacks() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size_t{256} << 20);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

}  // namespace

int main(int argc, char** argv) {
  close_descriptors_above(STDERR_FILENO);
  if (argc > 1 && std::string_view(argv[1]) == "cuda")
    return instrument::cuda::build_unit(std::vector<std::string>(argv + 2, argv + argc));
  const bool makes_twin = argc > 1 && std::string_view(argv[1]) == "twin";
  // It must not outlive a program that was killed meanwhile, nor leave a core file in that program's folder.
  // The limit for a twin is the user's choice, and the program enforces it.
  alarm(static_cast<unsigned>((makes_twin ? 60 : 2) * store::instrumenter_time_limit.count()));
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);

  if (!makes_twin) return serve(instrument::find_signatures);
  ask_for_large_stacks();
  int status = 0;
  std::thread([&] { status = serve(instrument::make_twin); }).join();
  return status;
}
