// libFuzzer on the readers of journals and captures. The input becomes a run's findings, its journal and a
// capture: as it is if it starts like a segment, else as records with valid checksums.
#include <cstdlib>

#include "read_everything.h"
#include "store/journal.h"
#include "store/run_directory.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace kautopsy;
  static const store::Draft scratch(std::filesystem::temp_directory_path());
  const store::RunDirectory run(scratch.path() / "run");
  const store::ProcessFolder process{run.path() / "process-fuzz"};
  const store::Path capture = scratch.path() / "capture";
  run.join();

  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  for (const store::Path& file :
       {store::segment_path(process.findings(), 0), store::segment_path(process.journal(), 0),
        capture / "capture", run.path() / "command-fuzz"}) {
    store::create_private_folders(file.parent_path());
    if (bytes.starts_with("KAUT")) {
      store::write_file(file, bytes);
    } else {
      testing::save_as_records(bytes, file);
    }
  }
  // Whatever is damaged, the run must still open.
  if (testing::read_everything(run.path()).empty()) std::abort();
  testing::read_everything(capture);
  return 0;
}

// Without this, mutations of real segments would all stop at their checksums.
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  using namespace kautopsy;
  static const store::Draft file(std::filesystem::temp_directory_path());
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  if (!bytes.starts_with("KAUT") || seed % 4 != 0) return LLVMFuzzerMutate(data, size, max_size);
  store::write_file(file.path(), bytes);
  const std::string unframed = testing::to_unframed(file.path());
  return unframed.copy(reinterpret_cast<char*>(data), max_size);
}
