#include "instrument/front/opencl_front_end.h"

#include <fmt/core.h>
#include <llvm-c/Core.h>
#include <llvm-c/Linker.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/InstrTypes.h>
#include <llvm/Support/Path.h>

#include <algorithm>
#include <map>
#include <set>

#include "instrument/ir/address_spaces.h"

namespace kautopsy::instrument {
namespace {

using Words = std::vector<std::string>;

// Holds the source, and the headers that the program gave by name.
const char* const source_folder = "/kautopsy-program/";
const char* const source_name = "source.cl";

// Clang's own NAN cannot initialise a constant, as that of other compilers can.
const char* const prelude_path = "/kautopsy-prelude.h";
const char* const prelude = "#pragma clang system_header\n#undef NAN\n#define NAN __builtin_nanf(\"\")\n";

// What all units of a program are compiled with.
struct Setting {
  store::CompilerTraits traits;
  std::span<const store::DriverMacro> macros;
};

// The points on which drivers differ, or go beyond the standard.
struct Dialect {
  std::string language;
  bool keeps_quotes = false;          // -DA="b" defines a string
  bool has_vendor_functions = false;  // from a header that takes ten times as long as all the rest
};

void append(Words& words, std::initializer_list<std::string> more) { words.insert(words.end(), more); }

// Splits at white space outside double quotes.
Words split_options(std::string_view text, bool keeps_quotes) {
  Words words(1);
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i, 2) == "\\\"") {
      words.back() += text[++i];
    } else if (text[i] == '"') {
      quoted = !quoted;
      if (keeps_quotes) words.back() += '"';
    } else if (quoted || !llvm::isSpace(text[i])) {
      words.back() += text[i];
    } else {
      words.emplace_back();
    }
  }
  std::erase(words, "");
  return words;
}

std::string resolved(std::string path, const store::SourceUnit& unit) {
  std::erase(path, '"');
  return path.starts_with('/') || unit.directory.empty() ? path : unit.directory + "/" + path;
}

// Only what changes the meaning of the text is kept. The rest tunes the code, or is a vendor's own.
void add_build_options(Words& arguments, const store::SourceUnit& unit, const Dialect& dialect) {
  const Words words = split_options(unit.options, dialect.keeps_quotes);
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    const auto value = [&](size_t flag_size) {
      return word.size() == flag_size && i + 1 < words.size() ? words[++i] : word.substr(flag_size);
    };
    if (word.starts_with("-D") || word.starts_with("-U")) {
      append(arguments, {word.substr(0, 2), value(2)});
    } else if (word.starts_with("-I")) {
      append(arguments, {"-I", resolved(value(2), unit)});
    } else if (word == "-include") {
      append(arguments, {word, value(word.size())});
    } else if (word.starts_with("-cl-std=CL3.")) {
      arguments.emplace_back("-cl-std=CL3.0");  // the newest that Clang knows
    } else if (word.starts_with("-cl-std=") || word == "-cl-single-precision-constant") {
      arguments.push_back(word);
    } else if (word == "-cl-fast-relaxed-math") {
      arguments.emplace_back("-D__FAST_RELAXED_MATH__=1");
    }
  }
}

void add_device(Words& arguments, const store::CompilerTraits& traits) {
  append(arguments, {"-triple", traits.address_bits == 32 ? "spir" : "spir64"});
  // With these, Clang's header claims every extension that it knows.
  append(arguments, {"-U__SPIR__", "-U__SPIR32__", "-U__SPIR64__", "-U__IMAGE_SUPPORT__"});
  std::string extensions = "-cl-ext=-all";
  for (const std::string& name : traits.extensions) {
    extensions += ",+" + name;
    // Clang defines only those that it knows. Features depend on the version of the language.
    if (name.starts_with("cl_")) arguments.push_back("-D" + name + "=1");
  }
  arguments.push_back(extensions);
  for (const std::string& macro : traits.macros) arguments.push_back("-D" + macro);
}

// Clang defines only the features that it knows, and that the device lists.
void add_feature_macros(Words& arguments, const store::CompilerTraits& traits) {
  std::string language;
  for (const std::string& word : arguments) {
    if (word.starts_with("-cl-std=")) language = word;
  }
  // OpenCL C 2.0 has all of these, whatever a device lists for later versions.
  const std::string version = llvm::StringRef(language).lower();
  if (version.ends_with("2.0") || version.ends_with("++") || version.ends_with("++1.0")) {
    for (const char* feature :
         {"atomic_order_acq_rel", "atomic_order_seq_cst", "atomic_scope_all_devices", "atomic_scope_device",
          "device_enqueue", "generic_address_space", "images", "pipes", "program_scope_global_variables",
          "read_write_images", "work_group_collective_functions"})
      arguments.push_back(fmt::format("-D__opencl_c_{}=1", feature));
  }
  if (!language.ends_with("3.0") && !language.ends_with("2021")) return;
  for (const std::string& name : traits.extensions) {
    if (name.starts_with("__opencl_c_")) arguments.push_back("-D" + name + "=1");
  }
}

Words arguments_for(const store::SourceUnit& unit, const store::CompilerTraits& traits,
                    const Dialect& dialect) {
  // -O0 would drop the bodies of inline functions.
  Words arguments{"-O1", "-disable-llvm-passes", "-disable-llvm-verifier", "-debug-info-kind=standalone"};
  // Lifetime markers would send early returns through a switch.
  append(arguments, {"-disable-lifetime-markers", "-relaxed-aliasing", "-Wno-everything"});
  append(arguments, {"-nostdsysteminc", "-internal-isystem", system_header_folder, "-I", source_folder});
  append(arguments, {"-cl-std=" + dialect.language, "-finclude-default-header", "-include", prelude_path});
  if (!dialect.has_vendor_functions) arguments.emplace_back("-fdeclare-opencl-builtins");
  add_device(arguments, traits);
  add_build_options(arguments, unit, dialect);
  add_feature_macros(arguments, traits);
  const bool is_cpp = llvm::StringRef(unit.options).contains_insensitive("-cl-std=clc++");
  append(arguments, {"-I", resolved(".", unit), "-x", is_cpp ? "clcpp" : "cl",
                     std::string(source_folder) + source_name});
  return arguments;
}

// The standard's own comes first.
std::vector<Dialect> dialects_for(const store::SourceUnit& unit, const store::CompilerTraits& traits) {
  const llvm::StringRef options(unit.options);
  Words languages{traits.default_language};
  if (!options.contains("-cl-std=") && traits.newest_language != traits.default_language)
    languages.push_back(traits.newest_language);
  std::vector<Dialect> dialects;
  for (const bool has_vendor_functions : {false, true}) {
    for (const std::string& language : languages) {
      dialects.push_back({language, false, has_vendor_functions});
      if (options.contains('"')) dialects.push_back({language, true, has_vendor_functions});
    }
  }
  return dialects;
}

// Only numbers are taken over: a driver's other macros lead to names that only its own headers declare.
std::string prelude_for(std::span<const store::DriverMacro> macros) {
  std::string text = prelude;
  for (const auto& [name, is_defined, value] : macros) {
    const bool is_number =
        !value.empty() && (llvm::isDigit(value[0]) || value[0] == '-') &&
        std::ranges::all_of(value, [](char c) { return llvm::isAlnum(c) || c == '.' || c == '-'; });
    if (!is_defined || is_number) text += "#undef " + name + "\n";
    if (is_defined)
      text += fmt::format("#ifndef {0}\n#define {0} {1}\n#endif\n", name,
                          is_number || value.empty() ? value : name);
  }
  return text;
}

// Drivers differ in the version that they take when the build names none.
Setting setting_for(const store::CompilerTraits& traits, std::span<const store::DriverMacro> macros) {
  Setting setting{traits, macros};
  const auto version = std::ranges::find(macros, "__OPENCL_C_VERSION__", &store::DriverMacro::name);
  if (version != macros.end() && version->value >= "200")
    setting.traits.default_language = version->value >= "300" ? "CL3.0" : "CL2.0";
  return setting;
}

bool is_set_by_options(const std::string& macro, const store::SourceUnit& unit) {
  Words arguments;
  add_build_options(arguments, unit, {});
  return std::ranges::any_of(arguments, [&](llvm::StringRef word) { return word.split('=').first == macro; });
}

// Clang moves a kernel's body into a function that other kernels can call, and makes the kernel a call of
// that. Here the body becomes the kernel again, so that its parameters and lines are the user's.
void remove_kernel_stubs(llvm::Module& module) {
  constexpr llvm::StringLiteral body_prefix = "__clang_ocl_kern_imp_";
  std::vector<std::pair<llvm::Function*, std::string>> bodies;
  for (llvm::Function& function : module) {
    if (llvm::StringRef name = function.getName(); name.consume_front(body_prefix))
      bodies.emplace_back(&function, name);
  }
  for (const auto& [body, name] : bodies) {
    if (llvm::Function* stub = module.getFunction(name)) {
      llvm::SmallVector<std::pair<unsigned, llvm::MDNode*>> notes;
      stub->getAllMetadata(notes);
      for (const auto& [kind, note] : notes) {
        if (kind != llvm::LLVMContext::MD_dbg) body->setMetadata(kind, note);
      }
      stub->replaceAllUsesWith(body);
      stub->eraseFromParent();
    }
    body->setName(name);
    body->setCallingConv(llvm::CallingConv::SPIR_KERNEL);
    for (llvm::User* user : body->users()) {
      if (auto* call = llvm::dyn_cast<llvm::CallBase>(user)) call->setCallingConv(body->getCallingConv());
    }
  }
}

// Clang casts each null pointer from the generic space, which the driver's language may lack.
void use_plain_null_pointers(llvm::LLVMContext& context) {
  const auto null_in = [&](unsigned space) {
    return llvm::ConstantPointerNull::get(llvm::PointerType::get(context, space));
  };
  for (const unsigned space :
       {spir::private_space, spir::global_space, spir::constant_space, spir::local_space}) {
    llvm::Constant* cast =
        llvm::ConstantExpr::getAddrSpaceCast(null_in(spir::generic_space), null_in(space)->getType());
    if (cast != null_in(space)) cast->replaceAllUsesWith(null_in(space));
  }
}

// The driver has accepted the unit, so an error means that it reads another dialect.
Compiled compile_unit(llvm::LLVMContext& context, const store::SourceUnit& unit, size_t number,
                      const Setting& setting) {
  std::vector<store::SourceFile> files{{std::string(source_folder) + source_name, unit.text},
                                       {prelude_path, prelude_for(setting.macros)}};
  for (const auto& [path, text] : unit.headers)
    files.push_back({path.starts_with('/') ? path : source_folder + path, text});
  Compiled result;
  for (const Dialect& dialect : dialects_for(unit, setting.traits)) {
    Words arguments = arguments_for(unit, setting.traits, dialect);
    append(arguments, {"-fdebug-compilation-dir=/", "-dwarf-debug-flags", std::to_string(number)});
    Compiled compiled = run_clang(context, arguments, files);
    if (compiled.module || result.error.empty()) result = std::move(compiled);
    if (result.module) break;
  }
  if (result.module) remove_kernel_stubs(*result.module);
  use_plain_null_pointers(context);
  std::erase_if(result.assumed, [&](const store::DriverMacro& macro) {
    const bool is_answered = std::ranges::count(setting.macros, macro.name, &store::DriverMacro::name) != 0;
    const bool is_plain =
        std::ranges::all_of(macro.name, [](char c) { return llvm::isAlnum(c) || c == '_'; });
    return is_answered || !is_plain || is_set_by_options(macro.name, unit);
  });
  return result;
}

}  // namespace

std::string link_into(llvm::Module& whole, std::unique_ptr<llvm::Module> part) {
  std::string error;
  const auto keep_message = [](LLVMDiagnosticInfoRef diagnostic, void* text) {
    char* message = LLVMGetDiagInfoDescription(diagnostic);
    *static_cast<std::string*>(text) = message;
    LLVMDisposeMessage(message);
  };
  LLVMContextSetDiagnosticHandler(llvm::wrap(&whole.getContext()), keep_message, &error);
  const bool failed = LLVMLinkModules2(llvm::wrap(&whole), llvm::wrap(part.release())) != 0;
  LLVMContextSetDiagnosticHandler(llvm::wrap(&whole.getContext()), nullptr, nullptr);
  return failed ? error : "";
}

Compiled compile_opencl(llvm::LLVMContext& context, std::span<const store::SourceUnit> units,
                        const store::CompilerTraits& traits, std::span<const store::DriverMacro> macros) {
  const Setting setting = setting_for(traits, macros);
  Compiled whole;
  for (size_t number = 0; number < units.size() && whole.error.empty(); ++number) {
    Compiled part = compile_unit(context, units[number], number, setting);
    whole.read_other_files = whole.read_other_files || part.read_other_files;
    std::ranges::move(part.assumed, std::back_inserter(whole.assumed));
    if (!part.module) {
      whole.error = part.error.empty() ? "no reason is given" : part.error;
    } else if (!whole.module) {
      whole.module = std::move(part.module);
    } else {
      whole.error = link_into(*whole.module, std::move(part.module));
    }
  }
  if (!whole.error.empty()) whole.module.reset();
  return whole;
}

uint32_t unit_of(const llvm::DISubprogram& function) {
  uint32_t number = 0;
  if (function.getUnit() != nullptr) function.getUnit()->getFlags().getAsInteger(10, number);
  return number;
}

std::string source_file_name(llvm::StringRef path) {
  llvm::SmallString<256> plain(path);
  if (path.starts_with("/")) llvm::sys::path::remove_dots(plain);
  llvm::StringRef name = plain;
  return name.consume_front(source_folder) && name == source_name ? "" : name.str();
}

// A liberty with arithmetic is taken only if all units allow it. Constants have their types already.
std::string without_finite_math(std::string_view options) {
  Words kept;
  for (const std::string& word : split_options(options, false)) {
    if (word != "-cl-finite-math-only")
      kept.push_back(word == "-cl-fast-relaxed-math" ? "-cl-unsafe-math-optimizations" : word);
  }
  return llvm::join(kept, " ");
}

std::string twin_options(std::span<const store::SourceUnit> units, std::string_view link_options) {
  std::string language;
  std::map<std::string, size_t> counts;
  const auto count = [&](std::string_view options, size_t weight) {
    const Words words = split_options(options, false);
    for (const std::string& word : std::set(words.begin(), words.end())) {
      if (llvm::StringRef(word).starts_with_insensitive("-cl-std=clc++")) {
        language = word.ends_with("2021") ? "-cl-std=CL3.0" : "-cl-std=CL2.0";
      } else if (word.starts_with("-cl-std=")) {
        language = std::max(language, word);
      } else if (word.starts_with("-cl-") && word != "-cl-single-precision-constant" &&
                 word != "-cl-kernel-arg-info") {
        counts[word] += weight;
      }
    }
  };
  for (const store::SourceUnit& unit : units) count(unit.options, 1);
  count(link_options, units.size());
  std::string options = language.empty() ? "-w" : "-w " + language;
  for (const auto& [word, uses] : counts) {
    if (uses >= units.size()) options += " " + word;
  }
  return options;
}

}  // namespace kautopsy::instrument
