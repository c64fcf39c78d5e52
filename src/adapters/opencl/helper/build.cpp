#include <fmt/core.h>

#include "base/error.h"
#include "opencl/build_options.h"
#include "opencl/helper/helper.h"

namespace kautopsy::opencl {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t max_code_size = gibibyte;

// The included files in a temporary folder that mirrors the machine on which they were captured.
class IncludeTree {
 public:
  IncludeTree(const Unit& unit, const store::BlobFolder& blobs)
      : draft_(fs::temp_directory_path()), options_(unit.options) {
    if (unit.headers.empty()) return;
    for (const Header& header : unit.headers) {
      if (!header.path.starts_with('/')) continue;
      store::create_private_folders(mirrored(header.path).parent_path());
      store::write_file(mirrored(header.path), blobs.read(header.blob, max_code_size));
    }
    BuildOptions options(unit.options);
    options.include_folders.emplace_back(".");
    options_ = options.others;
    size_t number = 0;
    for (const fs::path& folder : options.include_folders) {
      // Through a link, since drivers differ on spaces in options.
      const fs::path target = mirrored(unit.directory / folder);
      const fs::path link = draft_.path() / fmt::format("include{}", number++);
      store::create_private_folders(target);
      fs::create_directory_symlink(target, link);
      options_ += " -I " + link.string();
    }
  }

  const char* options() const { return options_.c_str(); }

 private:
  // Made absolute and normal first, so that no ".." leads out.
  fs::path mirrored(const fs::path& path) const {
    return draft_.path() / "root" / ("/" / path).lexically_normal().relative_path();
  }

  store::Draft draft_;
  std::string options_;
};

cl_program create(const Session& session, CodeFormat form, const std::string& code) {
  cl_int status = CL_INVALID_VALUE;
  cl_program program = nullptr;
  const char* text = code.c_str();
  const auto* bytes = reinterpret_cast<const unsigned char*>(text);
  const size_t size = code.size();
  switch (form) {
    case CodeFormat::source:
      program = clCreateProgramWithSource(session.context, 1, &text, &size, &status);
      break;
    case CodeFormat::binary:
      program =
          clCreateProgramWithBinary(session.context, 1, &session.device.id, &size, &bytes, nullptr, &status);
      break;
    case CodeFormat::intermediate:
      program = clCreateProgramWithIL(session.context, bytes, size, &status);
      break;
    case CodeFormat::built_in:
      program = clCreateProgramWithBuiltInKernels(session.context, 1, &session.device.id, text, &status);
      break;
  }
  require(status, form == CodeFormat::source ? "take the captured source"
                                             : "load the program, which was captured without its source");
  return program;
}

void require_built(cl_int status, cl_program program, const Session& session) {
  if (status == CL_SUCCESS) return;
  const std::string log =
      program != nullptr ? info_text(clGetProgramBuildInfo, program, session.device.id, CL_PROGRAM_BUILD_LOG)
                         : "";
  throw InputError(
      fmt::format("this device cannot build the captured program: {}\n{}", error_name(status), log));
}

cl_program build_unit(const Session& session, const Unit& unit, const store::BlobFolder& blobs,
                      bool compile_only) {
  cl_program program = create(session, unit.form, blobs.read(unit.blob, max_code_size));
  for (const auto& [constant, value] : unit.specializations) {
    require(clSetProgramSpecializationConstant(program, constant, value.size(), value.data()),
            "set a specialization constant");
  }
  if (unit.form == CodeFormat::built_in || (unit.form == CodeFormat::binary && compile_only)) return program;
  const IncludeTree tree(unit, blobs);
  if (!compile_only) {
    require_built(clBuildProgram(program, 0, nullptr, tree.options(), nullptr, nullptr), program, session);
    return program;
  }
  std::vector<cl_program> headers;
  std::vector<const char*> names;
  for (const Header& header : unit.headers) {
    if (header.path.starts_with('/')) continue;
    // Drivers write these to files under the name that they are given.
    if (fs::path(header.path).lexically_normal().string().starts_with(".."))
      throw InputError("a captured header's name leads out of its folder");
    headers.push_back(create(session, CodeFormat::source, blobs.read(header.blob, max_code_size)));
    names.push_back(header.path.c_str());
  }
  const bool any = !headers.empty();
  require_built(
      clCompileProgram(program, 0, nullptr, tree.options(), static_cast<cl_uint>(headers.size()),
                       any ? headers.data() : nullptr, any ? names.data() : nullptr, nullptr, nullptr),
      program, session);
  return program;
}

}  // namespace

cl_program build_captured_program(const Session& session, const store::CaptureFile& capture) {
  const Program& program = capture.program();
  if (program.units.empty())
    throw InputError("the capture has no code: the program was made out of kautopsy's sight");
  if (!program.linked) return build_unit(session, program.units.front(), capture.blobs(), false);
  std::vector<cl_program> parts;
  parts.reserve(program.units.size());
  for (const Unit& unit : program.units) parts.push_back(build_unit(session, unit, capture.blobs(), true));
  cl_int status = CL_SUCCESS;
  cl_program linked =
      clLinkProgram(session.context, 0, nullptr, program.link_options.c_str(),
                    static_cast<cl_uint>(parts.size()), parts.data(), nullptr, nullptr, &status);
  require_built(status, linked, session);
  return linked;
}

}  // namespace kautopsy::opencl
