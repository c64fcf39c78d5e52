// Builds CUDA C++ for the simulator: Clang compiles both halves of a source file, and the instrumenter joins
// them.
#include <fmt/format.h>

#include <algorithm>
#include <fstream>

#include "base/error.h"
#include "cli/adapters.h"
#include "cli/nvcc_flags.h"
#include "cli/nvcc_tools.h"
#include "cli/verbs.h"

namespace kautopsy::cli {
namespace {

namespace fs = std::filesystem;
using Goal = NvccCall::Goal;

constexpr std::string_view help = R"(Usage: kautopsy nvcc [NVCC'S FLAGS] FILES...

Builds CUDA C++ for kautopsy's simulator, which needs no GPU. Run the program by itself, or under any verb:
  kautopsy nvcc -O2 app.cu -o app && kautopsy check -- ./app
For CMake, configure with: --toolchain {0}/nvcc/toolchain.cmake
To link with another compiler, replace -lcudart with: {0}/libkautopsy-cudart.so -Wl,-rpath,{0}
)";

// A step has failed, and has said why.
struct StepFailed {
  int status;
};

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts, [&](std::string_view start) { return text.starts_with(start); });
}

Words without(Words words, std::initializer_list<std::string_view> starts) {
  std::erase_if(words, [&](const std::string& word) { return starts_with_any(word, starts); });
  return words;
}

// "cublas", of -lcublas or of /usr/lib/libcublas.so.13. Empty for anything else.
std::string library_name(const std::string& input) {
  if (input.starts_with("-l")) return input.substr(2);
  const std::string file = fs::path(input).filename();
  const bool is_library = !input.starts_with('-') && file.starts_with("lib") &&
                          (file.ends_with(".a") || file.find(".so") != std::string::npos);
  return is_library ? file.substr(3, file.find('.') - 3) : "";
}

bool is_closed_library(const std::string& name) {
  return name == "cuda" ||
         starts_with_any(name, {"cublas", "cudnn", "cufft", "curand", "cusolver", "cusparse", "cutensor",
                                "nccl", "npp", "nvrtc", "nvJitLink", "nvjpeg"});
}

void note_closed_libraries(const Words& inputs) {
  for (const std::string& input : inputs) {
    if (!is_closed_library(library_name(input))) continue;
    fmt::print(stderr,
               "kautopsy: {} was left out, since the simulator cannot run NVIDIA's compiled libraries\n",
               library_name(input));
  }
}

class Build {
 public:
  explicit Build(NvccCall call)
      : call_(std::move(call)), toolkit_(find_toolkit()), scratch_(fs::temp_directory_path()) {
    store::create_private_folders(scratch_.path());
  }

  int run();

 private:
  void step(const Words& command) const;
  const CudaCompiler& compiler() const;
  std::string language_of(const std::string& input) const;
  std::string host_compiler() const;
  Words toolkit_headers() const;
  Words clang_for_cuda(const std::string& source) const;
  Words host_half(const std::string& source) const;
  Words host_command(const std::string& source, const std::string& language) const;
  Words dependency_flags(const std::string& object) const;
  void compile_cuda(const std::string& source, const std::string& object) const;
  void link(const Words& inputs, const std::string& output) const;
  std::string in_scratch(const std::string& name) const { return scratch_.path() / name; }

  NvccCall call_;
  Toolkit toolkit_;
  mutable std::optional<CudaCompiler> compiler_;
  store::Draft scratch_;
};

void Build::step(const Words& command) const {
  if (call_.is_verbose) fmt::print(stderr, "#$ {}\n", fmt::join(command, " "));
  if (const int status = call_.is_dry_run ? 0 : run_program(command); status != 0) throw StepFailed{status};
}

const CudaCompiler& Build::compiler() const {
  if (!compiler_) compiler_ = find_cuda_compiler();
  return *compiler_;
}

// Empty for what goes to the linker.
std::string Build::language_of(const std::string& input) const {
  const std::string extension = fs::path(input).extension();
  if (input.starts_with('-') || extension == ".o" || extension == ".obj" || extension == ".a" ||
      extension == ".so" || !library_name(input).empty())
    return "";
  if (!call_.language.empty()) return call_.language;
  if (extension == ".cu" || extension == ".c") return extension.substr(1);
  if (extension == ".cpp" || extension == ".cc" || extension == ".cxx") return "c++";
  if (extension == ".ptx" || extension == ".cubin" || extension == ".fatbin")
    throw InputError(input + " cannot be used: the simulator runs only what it compiles from source");
  throw InputError(fmt::format("the language of {} is not known: name it with -x cu or -x c++", input));
}

std::string Build::host_compiler() const {
  if (call_.host_compiler.empty()) return "c++";
  return fs::is_directory(call_.host_compiler) ? call_.host_compiler + "/g++" : call_.host_compiler;
}

Words Build::toolkit_headers() const {
  return {"-isystem", toolkit_.headers, "-isystem", toolkit_.headers / "cccl"};
}

Words Build::clang_for_cuda(const std::string& source) const {
  const fs::path& ours = compiler().own_headers;
  // Both halves must give the same names to what is local to the file, and other files must give others.
  const std::string id =
      fs::absolute(source).string() + fmt::format("{}", fmt::join(call_.preprocessor, " "));
  return Words{compiler().clang,
               "--driver-mode=g++",
               "-x",
               "cuda",
               "--cuda-gpu-arch=sm_80",
               "--cuda-feature=+ptx80",
               "-nocudainc",
               "-nocudalib",
               "--no-offload-new-driver",
               "-Xclang",
               "-target-sdk-version=12.9",
               "-cuid=" + std::to_string(std::hash<std::string>()(id)),
               call_.is_relocatable ? "-fgpu-rdc" : "-fno-gpu-rdc",
               "-std=" + (call_.standard.empty() ? "c++17" : call_.standard),
               "-Wno-unknown-cuda-version",
               "-Wno-unused-command-line-argument",
               "-Wno-unknown-warning-option",
               "-Wno-ignored-optimization-argument",
               "-Wno-c++11-narrowing",
               "-Wno-register",
               "-Wno-unknown-pragmas",
               "-Wno-cuda-compat",
               "-D__CUDACC_EXTENDED_LAMBDA__",
               "-D__CUDACC_RELAXED_CONSTEXPR__",
               "-D__KAUTOPSY_SIMULATOR__",
               "-isystem",
               compiler().clang_headers / "cuda_wrappers",
               "-include",
               ours / "prelude.h",
               "-idirafter",
               ours / "fallback"} +
         call_.preprocessor + toolkit_headers() +
         (call_.is_relocatable ? Words{"-D__CUDACC_RDC__"} : Words{});
}

// Clang warns of other things than the compiler that these flags were chosen for.
Words Build::host_half(const std::string& source) const {
  return clang_for_cuda(source) + Words{"--cuda-host-only", "-fwrapv"} +
         without(call_.host, {"-Werror", "-pedantic", "-flto", "-fopenmp"});
}

Words Build::host_command(const std::string& source, const std::string& language) const {
  if (language == "cu") return host_half(source);
  const bool has_standard = language != "c" && !call_.standard.empty();
  return Words{host_compiler(), "-x", language, "-g1"} +
         (has_standard ? Words{"-std=" + call_.standard} : Words{}) + call_.preprocessor + toolkit_headers() +
         call_.host;
}

Words Build::dependency_flags(const std::string& object) const {
  Words flags = call_.dependencies;
  if (flags.empty()) return flags;
  if (std::ranges::count(flags, "-MT") == 0) flags = flags + Words{"-MT", object};
  return std::ranges::count(flags, "-MF") == 0
             ? flags + Words{"-MF", fs::path(object).replace_extension(".d")}
             : flags;
}

void Build::compile_cuda(const std::string& source, const std::string& object) const {
  const Words as_bitcode{"-c", "-emit-llvm", "-Xclang", "-disable-llvm-passes"};
  const std::string host = in_scratch("host.bc");
  const std::string device = in_scratch("device.bc");
  const std::string joined = in_scratch("joined.bc");
  // Only with a binary does Clang list the kernels and variables.
  step(host_half(source) + as_bitcode + dependency_flags(object) +
       Words{call_.has_debug_information ? "-g" : "-g1", "-fPIC", "-Xclang", "-fcuda-include-gpubinary",
             "-Xclang", "/dev/null", source, "-o", host});
  step(clang_for_cuda(source) +
       without(call_.host, {"-O", "-W", "-m", "-g", "-pedantic", "-flto", "-fopenmp", "-fsanitize", "-fstack",
                            "-fcf-", "-ffast", "-fprofile", "--coverage", "-fvisibility"}) +
       as_bitcode +
       Words{"--cuda-device-only", "-w", "-O0", "-g", "-fno-discard-value-names",
             call_.fuses ? "-ffp-contract=on" : "-ffp-contract=off", source, "-o", device});
  step({compiler().instrumenter, "cuda", host, device, joined, call_.is_relocatable ? "relocatable" : "whole",
        toolkit_.headers / "", compiler().clang_headers / "", compiler().own_headers / "", "/usr/include/"});
  step({compiler().clang, "-O2", "-fno-slp-vectorize", "-fPIC", "-w", "-c", joined, "-o", object});
}

void Build::link(const Words& inputs, const std::string& output) const {
  Words kept = inputs;
  std::erase_if(kept, [](const std::string& input) {
    const std::string name = library_name(input);
    return starts_with_any(name, {"cudart", "cudadevrt", "culibos"}) || is_closed_library(name);
  });
  const fs::path folder = simulator_folder();
  try {
    step(Words{host_compiler()} + call_.host + call_.linker + kept +
         Words{folder / "libkautopsy-cudart.so", "-Wl,-rpath," + folder.string(), "-Wl,-z,nodelete",
               "-lstdc++", "-lm", "-pthread", "-o", output});
  } catch (const StepFailed&) {
    note_closed_libraries(inputs);
    throw;
  }
}

int Build::run() {
  if (call_.inputs.empty()) throw InputError("nvcc needs a file to build; see `kautopsy nvcc --help`");
  const auto sources = std::ranges::count_if(
      call_.inputs, [&](const std::string& input) { return !language_of(input).empty(); });
  const bool keeps_objects = call_.goal == Goal::objects;
  if (keeps_objects && sources > 1 && !call_.output.empty())
    throw InputError("-o names one file, but -c is given several sources");
  Words linked = call_.inputs;
  for (std::string& input : linked) {
    const std::string language = language_of(input);
    if (language.empty()) continue;
    if (call_.goal == Goal::preprocessed || call_.goal == Goal::dependencies) {
      step(host_command(input, language) + call_.dependencies + Words{"-E", input} +
           (call_.output.empty() ? Words{} : Words{"-o", call_.output}));
      continue;
    }
    std::string object = fs::path(input).filename().replace_extension(".o");
    if (!keeps_objects) object = in_scratch(fmt::format("{}-{}", &input - linked.data(), object));
    if (keeps_objects && !call_.output.empty()) object = call_.output;
    language == "cu"
        ? compile_cuda(input, object)
        : step(host_command(input, language) + dependency_flags(object) + Words{"-c", input, "-o", object});
    input = object;
  }
  const auto output_or = [&](const char* name) { return call_.output.empty() ? name : call_.output; };
  // The host's linker joins device code too, so this object has nothing to hold.
  if (call_.goal == Goal::device_link)
    step({host_compiler(), "-x", "c++", "-c", "/dev/null", "-o", output_or("a_dlink.o")});
  if (call_.goal == Goal::archive) step(Words{"ar", "rcs", output_or("a.a")} + without(linked, {"-"}));
  if (call_.goal == Goal::program) link(linked, output_or("a.out"));
  if (call_.goal == Goal::program && call_.runs)
    step(Words{fs::absolute(output_or("a.out"))} + call_.run_arguments);
  return 0;
}

}  // namespace

int nvcc(std::vector<std::string> words) {
  NvccCall call = read_nvcc_flags(std::move(words));
  if (call.goal == Goal::help) {
    fmt::print(help, simulator_folder().string());
    return 0;
  }
  if (call.goal == Goal::version) {
    const Toolkit toolkit = find_toolkit();
    // Build systems look for the words of the second line.
    fmt::print("kautopsy nvcc {0}\nCuda compilation tools, release {1}.{2}, V{1}.{2}.0\nHeaders: {3}\n",
               KAUTOPSY_VERSION, toolkit.version / 1000, toolkit.version % 1000 / 10,
               toolkit.headers.string());
    return 0;
  }
  try {
    return Build(std::move(call)).run();
  } catch (const StepFailed& failure) {
    return failure.status;
  }
}

}  // namespace kautopsy::cli
