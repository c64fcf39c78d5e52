#include <iostream>

#include "base/error.h"
#include "base/printable.h"
#include "opencl/helper/helper.h"
#include "opencl/helper/reproducer/reproducer.h"

int main(int argc, char** argv) {
  using namespace kautopsy;
  const auto complain = [](std::string_view message) {
    // Build logs have lines.
    for (size_t start = 0; start < message.size();) {
      const size_t end = std::min(message.find('\n', start), message.size());
      std::cerr << (start == 0 ? "kautopsy: " : "  ") << printable(message.substr(start, end - start))
                << "\n";
      start = end + 1;
    }
  };
  try {
    const std::vector<std::string_view> words(argv + 1, argv + argc);
    if (words.size() == 1 && words[0] == "devices") {
      opencl::list_devices();
      return 0;
    }
    if (words.size() == 1 && words[0] == "trial") opencl::serve_trials();
    if (words.size() == 2 && words[0] == "plant") return opencl::run_planted_fault(words[1]);
    if (words.size() == 2 && words[0] == "overrun") return opencl::run_planted_overrun(words[1]);
    if (words.size() == 3 && words[0] == "replay") return opencl::replay(words[1], words[2]);
    if (words.size() == 5 && words[0] == "reproducer") {
      opencl::write_reproducer(words[1], words[2], words[3] == "folder", words[4]);
      return 0;
    }
    throw InputError("this program is started by `kautopsy check`, `replay`, `export` and `doctor`");
  } catch (const InputError& error) {
    complain(error.what());
    return exit_status::bad_input;
  } catch (const std::exception& error) {
    complain(error.what());
    return exit_status::internal_failure;
  }
}
