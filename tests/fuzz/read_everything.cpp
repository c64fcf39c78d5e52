#include "read_everything.h"

#include <memory>
#include <sstream>

#include "base/error.h"
#include "report/json/json.h"
#include "report/text/text.h"

namespace kautopsy::testing {

std::string read_everything(const store::Path& folder) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> nowhere(std::fopen("/dev/null", "w"), std::fclose);
  report::Lines text(nowhere.get());
  std::ostringstream json;
  try {
    const store::RunDirectory run(folder);
    analysis::Symbols symbols(run);
    if (store::CaptureFile::is_capture(folder)) {
      const analysis::CaptureView capture = analysis::view_of(store::CaptureFile(folder), symbols);
      report::write_capture(text, capture);
      report::write_json(json, capture);
    } else {
      const analysis::Autopsy autopsy = analysis::examine(run, nullptr, symbols);
      report::write_autopsy(text, autopsy, report::Detail::full);
      report::write_launches(text, autopsy, symbols);
      report::write_json(json, autopsy, symbols, true);
    }
  } catch (const InputError&) {
    return "";
  }
  return json.str();
}

void save_as_records(std::string_view bytes, const store::Path& file) {
  store::Batch batch;
  while (bytes.size() >= 3) {
    const size_t size = static_cast<uint8_t>(bytes[1]) + (256U * static_cast<uint8_t>(bytes[2]));
    batch.add_raw(static_cast<uint8_t>(bytes[0]), bytes.substr(3, size));
    bytes.remove_prefix(std::min(bytes.size(), 3 + size));
  }
  batch.save(file);
}

std::string to_unframed(const store::Path& file) {
  std::string bytes;
  const store::Segment segment(file);
  for (const store::Record& record : segment.records()) {
    for (const size_t byte : {size_t{record.type}, record.payload.size(), record.payload.size() / 256})
      bytes += static_cast<char>(byte);
    bytes += record.payload;
  }
  return bytes;
}

}  // namespace kautopsy::testing
