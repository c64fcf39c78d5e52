// libFuzzer on the importers. The input's first line names a file of a dump, and the rest is that file.
// tests/e2e/dump_seeds.py writes an intact one of each.
#include <algorithm>
#include <array>
#include <cstdlib>

#include "importers/import.h"
#include "read_everything.h"

namespace {

constexpr auto file_names = std::to_array<std::string_view>(
    {"dump.json", "stack.json", "construct.json", "dump_tensor_data/x.npy", "dump_tensor_data/x.pt",
     "statistic.csv", "mapping.csv", "Add.add.7.3.1700000000000001",
     "Opdebug.Node_OpDebug.1.4.1700000000000002", "plog-41_1.log", "exception_info.2.7.20250611171538370"});

constexpr std::string_view entries = R"({"data": {"Functional.relu.0.forward": {"output": [
    {"dtype": "float32", "shape": [2, 3], "data_name": "x.npy"},
    {"dtype": "float32", "shape": [2, 3], "data_name": "x.pt"}]}}})";

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace kautopsy;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  const std::string_view name = bytes.substr(0, bytes.find('\n'));
  if (name.size() == size || std::ranges::count(file_names, name) == 0) return -1;

  const store::Draft scratch(std::filesystem::temp_directory_path());
  const store::Path dump = scratch.path() / "dump";
  store::create_private_folders(dump / "dump_tensor_data");
  store::write_file(dump / "dump.json", entries);
  // Operators without tensors, for an overflow record and a mapping to name.
  for (const char* other : {"Add.add.7.3.1700000000000000", "12345678901234567890123456789012"})
    store::write_file(dump / other, std::string(sizeof(uint64_t), '\0'));
  store::write_file(dump / name, bytes.substr(name.size() + 1));

  // Whatever is damaged, the other files must import, and the run must open.
  const store::RunDirectory run(scratch.path() / "run");
  importers::import_dump(importers::survey_of(dump), run);
  if (testing::read_everything(run.path()).empty()) std::abort();
  return 0;
}
