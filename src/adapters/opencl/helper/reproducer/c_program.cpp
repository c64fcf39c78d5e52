#include "opencl/helper/reproducer/c_program.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/sizes.h"
#include "embedded/c_basics.h"
#include "embedded/c_copies.h"
#include "embedded/c_files.h"

namespace kautopsy::opencl {
namespace {

constexpr uint64_t max_inline_data = 4 * mebibyte;

constexpr std::string_view preface =
    R"(// One OpenCL launch, as it was recorded. It needs a C compiler and an OpenCL driver:
//
//   cc {} -lOpenCL -o reproduce
//   ./reproduce [a device's number, or a part of its name]
//
// The exit status is 0 if the launch went well, and 2 if it could not be set up. It is 1 if the launch
// fails, hangs, makes NaN or infinity, or gives other bytes than were recorded.
#define _DEFAULT_SOURCE
#define CL_TARGET_OPENCL_VERSION {}
)";

std::string text_initializer(std::string_view text) {
  std::string lines;
  do {
    const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    lines += "\n    " + c_string(line);
    text.remove_prefix(line.size());
  } while (!text.empty());
  return lines;
}

std::string bytes_initializer(std::string_view bytes) {
  constexpr size_t row = 24;
  std::string rows = " {";
  for (size_t at = 0; at < bytes.size(); ++at)
    rows += fmt::format("{}{},", at % row == 0 ? "\n    " : "", static_cast<uint8_t>(bytes[at]));
  return rows + (bytes.empty() ? "0}" : "\n}");
}

}  // namespace

std::string c_string(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    // Two question marks could start a trigraph.
    if (c == '"' || c == '\\' || (c == '?' && literal.back() == '?')) literal += '\\';
    if (c >= ' ' && c <= '~') {
      literal += c;
    } else {
      literal += c == '\n' ? "\\n" : fmt::format("\\{:03o}", static_cast<uint8_t>(c));
    }
  }
  return literal + '"';
}

std::string c_name(std::string_view text) {
  constexpr size_t longest = 48;
  std::string name(text.substr(0, longest));
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return name;
}

CProgram::CProgram(store::Path target, bool is_folder, const store::BlobFolder& blobs)
    : target_(std::move(target)), is_folder_(is_folder), blobs_(blobs) {
  if (is_folder_) store::create_private_folders(target_);
  use(embedded::c_basics);
}

void CProgram::use(const char* part) {
  if (std::ranges::count(parts_, part) == 0) parts_.emplace_back(part);
}

uint64_t CProgram::size_of_blob(const std::string& blob) const {
  return std::filesystem::file_size(blobs_.path_of(blob));
}

std::string CProgram::contents(const std::string& name, const std::string& blob, bool is_text) {
  const uint64_t size = size_of_blob(blob);
  use(is_folder_ ? embedded::c_files : embedded::c_copies);
  if (is_folder_) {
    add_file(name, blob);
    return fmt::format("load({}, {})", c_string(name), size);
  }
  data_size_ += size;
  if (data_size_ > max_inline_data) {
    throw InputError(fmt::format("one C file takes {} MiB of data, and this launch has more; name a folder",
                                 max_inline_data / mebibyte));
  }
  const std::string bytes = blobs_.read(blob, size);
  std::string array = name;
  std::ranges::replace(array, '.', '_');
  data_ += fmt::format("\nstatic const unsigned char {}[] ={};\n", array,
                       is_text ? text_initializer(bytes) : bytes_initializer(bytes));
  return fmt::format("copy({}, {})", array, size);
}

void CProgram::add_folder(const store::Path& relative) const {
  if (!is_folder_)
    throw InputError("this kernel includes files, which one C file cannot hold; name a folder");
  store::create_private_folders(target_ / relative);
}

void CProgram::add_file(const store::Path& relative, const std::string& blob) const {
  add_folder(relative.parent_path());
  std::filesystem::copy_file(blobs_.path_of(blob), target_ / relative,
                             std::filesystem::copy_options::skip_existing);
}

void CProgram::finish() const {
  const std::string text =
      fmt::format(preface, is_folder_ ? "main.c" : "THIS_FILE.c", version_) +
      fmt::format("{}{}\nint main(int argc, char** argv) {{\n{}}}\n", fmt::join(parts_, "\n"), data_, main_);
  store::write_file(is_folder_ ? target_ / "main.c" : target_, text);
}

}  // namespace kautopsy::opencl
