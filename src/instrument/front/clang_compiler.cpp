#include "instrument/front/clang_compiler.h"

#include <clang/CodeGen/CodeGenAction.h>
#include <clang/Frontend/CompilerInstance.h>
#include <clang/Lex/Preprocessor.h>
#include <llvm/Support/VirtualFileSystem.h>

#include "embedded/opencl_c.h"
#include "embedded/opencl_c_base.h"

namespace kautopsy::instrument {
namespace {

class FirstError : public clang::DiagnosticConsumer {
 public:
  explicit FirstError(std::string& text) : text_(&text) {}

  void HandleDiagnostic(clang::DiagnosticsEngine::Level level, const clang::Diagnostic& diagnostic) override {
    DiagnosticConsumer::HandleDiagnostic(level, diagnostic);
    if (level < clang::DiagnosticsEngine::Error || !text_->empty()) return;
    llvm::SmallString<128> message;
    diagnostic.FormatDiagnostic(message);
    *text_ = place_of(diagnostic) + message.str().str();
  }

 private:
  static std::string place_of(const clang::Diagnostic& diagnostic) {
    if (!diagnostic.hasSourceManager()) return "";
    const clang::PresumedLoc place = diagnostic.getSourceManager().getPresumedLoc(diagnostic.getLocation());
    if (place.isInvalid()) return "";
    return (llvm::sys::path::filename(place.getFilename()) + ":" + llvm::Twine(place.getLine()) + ": ").str();
  }

  std::string* text_;
};

// A header that is named by a macro is not among the given files.
class WatchedDisk : public llvm::vfs::ProxyFileSystem {
 public:
  explicit WatchedDisk(bool& was_read)
      : ProxyFileSystem(llvm::vfs::getRealFileSystem()), was_read_(&was_read) {}

  llvm::ErrorOr<std::unique_ptr<llvm::vfs::File>> openFileForRead(const llvm::Twine& path) override {
    auto file = ProxyFileSystem::openFileForRead(path);
    if (file) *was_read_ = true;
    return file;
  }

 private:
  bool* was_read_;
};

// Notes the macros that the source's own conditionals test.
class MacroWatch : public clang::PPCallbacks {
 public:
  using Tested = std::map<std::string, store::DriverMacro>;

  MacroWatch(clang::Preprocessor& preprocessor, Tested& tested)
      : preprocessor_(&preprocessor), tested_(&tested) {}

  void note(const clang::Token& token) {
    const clang::IdentifierInfo* name = token.isAnnotation() ? nullptr : token.getIdentifierInfo();
    if (name == nullptr || name->isStr("defined") || !is_users(token.getLocation()) || users_.contains(name))
      return;
    const clang::MacroInfo* macro = preprocessor_->getMacroInfo(name);
    if (macro != nullptr && (macro->isBuiltinMacro() || macro->isFunctionLike())) return;
    store::DriverMacro tested{name->getName().str(), macro != nullptr};
    for (const clang::Token& part : macro != nullptr ? macro->tokens() : llvm::ArrayRef<clang::Token>())
      tested.value += (part.hasLeadingSpace() ? " " : "") + preprocessor_->getSpelling(part);
    tested_->emplace(tested.name, tested);
  }

  void note_if_in_condition(const clang::Token& token) {
    if (preprocessor_->isParsingIfOrElifDirective()) note(token);
  }

  void Ifdef(clang::SourceLocation, const clang::Token& name, const clang::MacroDefinition&) override {
    note(name);
  }
  void Ifndef(clang::SourceLocation, const clang::Token& name, const clang::MacroDefinition&) override {
    note(name);
  }
  void Defined(const clang::Token& name, const clang::MacroDefinition&, clang::SourceRange) override {
    note(name);
  }
  void MacroExpands(const clang::Token& name, const clang::MacroDefinition&, clang::SourceRange,
                    const clang::MacroArgs*) override {
    // The compiler's own macros may be used as values too.
    const bool is_written = is_users(preprocessor_->getSourceManager().getSpellingLoc(name.getLocation()));
    if (is_written && name.getIdentifierInfo()->getName().starts_with("__")) note(name);
    note_if_in_condition(name);
  }
  void MacroDefined(const clang::Token& name, const clang::MacroDirective*) override { note_change(name); }
  void MacroUndefined(const clang::Token& name, const clang::MacroDefinition&,
                      const clang::MacroDirective*) override {
    note_change(name);
  }

 private:
  bool is_users(clang::SourceLocation place) const {
    const clang::SourceManager& sources = preprocessor_->getSourceManager();
    place = sources.getExpansionLoc(place);
    return !sources.isInSystemHeader(place) &&
           sources.getFileID(place) != preprocessor_->getPredefinesFileID();
  }

  // A name that the source tests and then defines is a guard or a default of its own.
  void note_change(const clang::Token& name) {
    if (!is_users(name.getLocation())) return;
    users_.insert(name.getIdentifierInfo());
    tested_->erase(name.getIdentifierInfo()->getName().str());
  }

  clang::Preprocessor* preprocessor_;
  Tested* tested_;
  llvm::DenseSet<const clang::IdentifierInfo*> users_;
};

class WatchingAction : public clang::EmitLLVMOnlyAction {
 public:
  using EmitLLVMOnlyAction::EmitLLVMOnlyAction;

  MacroWatch::Tested tested;

 protected:
  bool BeginSourceFileAction(clang::CompilerInstance& compiler) override {
    clang::Preprocessor& preprocessor = compiler.getPreprocessor();
    auto watch = std::make_unique<MacroWatch>(preprocessor, tested);
    preprocessor.setPreprocessToken(true);
    preprocessor.setTokenWatcher(
        [to = watch.get()](const clang::Token& token) { to->note_if_in_condition(token); });
    preprocessor.addPPCallbacks(std::move(watch));
    return EmitLLVMOnlyAction::BeginSourceFileAction(compiler);
  }
};

}  // namespace

Compiled run_clang(llvm::LLVMContext& context, const std::vector<std::string>& arguments,
                   const std::vector<store::SourceFile>& files) {
  Compiled result;
  const auto given = llvm::makeIntrusiveRefCnt<llvm::vfs::InMemoryFileSystem>();
  for (const auto& [path, text] : files)
    given->addFile(path, 0, llvm::MemoryBuffer::getMemBuffer(text, path));
  for (const auto& [name, text] :
       {std::pair("opencl-c-base.h", embedded::opencl_c_base), {"opencl-c.h", embedded::opencl_c}})
    given->addFile(llvm::Twine(system_header_folder) + "/" + name, 0, llvm::MemoryBuffer::getMemBuffer(text));
  const auto all = llvm::makeIntrusiveRefCnt<llvm::vfs::OverlayFileSystem>(
      llvm::makeIntrusiveRefCnt<WatchedDisk>(result.read_other_files));
  all->pushOverlay(given);

  std::vector<const char*> words{"-fno-caret-diagnostics"};  // or it prints a count of the errors
  for (const std::string& argument : arguments) words.push_back(argument.c_str());
  FirstError errors(result.error);
  clang::CompilerInstance compiler;
  compiler.setVirtualFileSystem(all);
  compiler.createDiagnostics(&errors, false);
  if (!clang::CompilerInvocation::CreateFromArgs(compiler.getInvocation(), words, compiler.getDiagnostics()))
    return result;
  compiler.createDiagnostics(&errors, false);  // again, with the options about warnings
  compiler.createFileManager();
  WatchingAction action(&context);
  if (compiler.ExecuteAction(action)) result.module = action.takeModule();
  for (auto& [name, macro] : action.tested) result.assumed.push_back(std::move(macro));
  return result;
}

}  // namespace kautopsy::instrument
