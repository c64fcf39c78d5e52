#include <algorithm>

#include "base/error.h"
#include "embedded/c_building.h"
#include "opencl/build_options.h"
#include "opencl/helper/reproducer/reproducer.h"

namespace kautopsy::opencl {
namespace {

// Absolute and normal, so that no ".." leads out.
store::Path rooted(const store::Path& path) { return ("/" / path / "").lexically_normal().parent_path(); }

store::Path common_folder(const std::vector<store::Path>& folders) {
  store::Path common = folders.front();
  for (const store::Path& folder : folders) {
    while (std::ranges::mismatch(common, folder).in1 != common.end()) common = common.parent_path();
  }
  return common;
}

// Copies the included files, in their places relative to each other. Returns the options that find them.
std::string options_with_includes(const CProgram& out, const Unit& unit, const store::Path& tree) {
  BuildOptions options(unit.options);
  std::vector<Header> files = unit.headers;
  std::erase_if(files, [](const Header& header) { return !header.path.starts_with('/'); });
  if (files.empty()) return options.others;
  options.include_folders.emplace_back(".");
  for (store::Path& folder : options.include_folders) folder = rooted(unit.directory / folder);
  std::vector<store::Path> folders = options.include_folders;
  for (const Header& file : files) folders.push_back(rooted(file.path).parent_path());
  const store::Path common = common_folder(folders);
  const auto mirrored = [&](const store::Path& path) {
    return path == common ? tree : tree / path.lexically_relative(common);
  };
  for (const Header& file : files) out.add_file(mirrored(rooted(file.path)), file.blob);
  for (const store::Path& folder : options.include_folders) {
    out.add_folder(mirrored(folder));
    const std::string path = mirrored(folder);
    options.others += path.find(' ') == std::string::npos ? " -I " + path : " -I \"" + path + '"';
  }
  return options.others;
}

void write_creation(CProgram& out, const std::string& name, CodeFormat form, const std::string& blob) {
  const bool is_text = form == CodeFormat::source || form == CodeFormat::built_in;
  out.add("bytes {}_code = {};", name, out.contents(name + (is_text ? ".cl" : ".bin"), blob, is_text));
  std::string call;
  switch (form) {
    case CodeFormat::source:
      call = fmt::format("Source(context, 1, (const char**)&{0}_code.data, &{0}_code.size", name);
      break;
    case CodeFormat::binary:
      call = fmt::format(
          "Binary(context, 1, &device, &{0}_code.size, (const unsigned char**)&{0}_code.data, NULL", name);
      break;
    case CodeFormat::intermediate:
      out.require_version(220);
      call = fmt::format("IL(context, {0}_code.data, {0}_code.size", name);
      break;
    case CodeFormat::built_in:
      call = fmt::format("BuiltInKernels(context, 1, &device, {}_code.data", name);
      break;
  }
  if (call.empty()) throw InputError("the capture's code has a form that this kautopsy does not know");
  out.add("cl_program {} = clCreateProgramWith{}, &status);", name, call);
  out.add("CHECK(status);");
}

// Returns the arguments of clCompileProgram that give the headers which were never files.
std::string write_named_headers(CProgram& out, const Unit& unit, const std::string& name) {
  std::vector<std::string> programs;
  std::vector<std::string> names;
  for (const Header& header : unit.headers) {
    if (header.path.starts_with('/')) continue;
    // Drivers write these to files under the name that they are given.
    if (store::Path(header.path).lexically_normal().string().starts_with(".."))
      throw InputError("a captured header's name leads out of its folder");
    programs.push_back(fmt::format("{}_header{}", name, programs.size()));
    names.push_back(c_string(header.path));
    write_creation(out, programs.back(), CodeFormat::source, header.blob);
  }
  if (programs.empty()) return "0, NULL, NULL";
  return fmt::format("{}, (cl_program[]){{{}}}, (const char*[]){{{}}}", programs.size(),
                     fmt::join(programs, ", "), fmt::join(names, ", "));
}

void write_unit(CProgram& out, const Unit& unit, const std::string& name, bool compile_only) {
  write_creation(out, name, unit.form, unit.blob);
  for (const auto& [constant, value] : unit.specializations) {
    out.add("CHECK(clSetProgramSpecializationConstant({}, {}, {}, {}));", name, constant, value.size(),
            c_string(value));
  }
  if (unit.form == CodeFormat::built_in || (unit.form == CodeFormat::binary && compile_only)) return;
  out.use(embedded::c_building);
  const std::string options = c_string(options_with_includes(out, unit, name + "_includes"));
  if (compile_only) {
    const std::string headers = write_named_headers(out, unit, name);
    out.add("check_build(clCompileProgram({0}, 0, NULL, {1}, {2}, NULL, NULL), {0});", name, options,
            headers);
  } else {
    out.add("check_build(clBuildProgram({0}, 0, NULL, {1}, NULL, NULL), {0});", name, options);
  }
}

}  // namespace

void write_build(CProgram& out, const store::CaptureFile& capture) {
  const Program& program = capture.program();
  if (program.units.empty())
    throw InputError("the capture has no code: the program was made out of kautopsy's sight");
  if (!program.linked) {
    write_unit(out, program.units.front(), "program", false);
    return;
  }
  std::vector<std::string> parts;
  for (const Unit& unit : program.units)
    write_unit(out, unit, parts.emplace_back(fmt::format("part{}", parts.size())), true);
  out.use(embedded::c_building);
  out.add(
      "cl_program program = clLinkProgram(context, 0, NULL, {}, {}, (cl_program[]){{{}}}, NULL, NULL, "
      "&status);",
      c_string(program.link_options), parts.size(), fmt::join(parts, ", "));
  out.add("check_build(status, program);");
}

}  // namespace kautopsy::opencl
