#include "instrument/cuda/device_code.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>

#include "instrument/cuda/forms.h"
#include "instrument/cuda/kernel_facts.h"
#include "simulator/lanes/mathematics.h"

namespace kautopsy::instrument::cuda {
namespace {

using threads::Space;

// `kautopsy nvcc` defines __managed__ as this annotation.
constexpr StringRef managed_annotation = "kautopsy.managed";
constexpr unsigned constant_address_space = 4;

// Also drops the lists that would keep unused code alive.
llvm::DenseSet<const Value*> take_managed_variables(llvm::Module& module) {
  llvm::DenseSet<const Value*> managed;
  if (const llvm::GlobalVariable* list = module.getNamedGlobal("llvm.global.annotations")) {
    for (const Value* entry : list->getInitializer()->operands()) {
      const auto* fields = llvm::cast<llvm::User>(entry);
      if (StringRef text;
          llvm::getConstantStringInfo(fields->getOperand(1), text) && text == managed_annotation)
        managed.insert(fields->getOperand(0)->stripPointerCasts());
    }
  }
  for (const StringRef name :
       {"llvm.global.annotations", "llvm.compiler.used", "llvm.used", "__clang_gpu_used_external"}) {
    if (llvm::GlobalVariable* list = module.getNamedGlobal(name)) {
      list->removeDeadConstantUsers();
      list->eraseFromParent();
    }
  }
  return managed;
}

// With -rdc, Clang renames a static variable once the host uses it, and earlier kernels keep the old name.
void join_renamed_variables(llvm::Module& module) {
  for (llvm::GlobalVariable* variable : llvm::to_vector(llvm::make_pointer_range(module.globals()))) {
    const auto [old_name, id] = variable->getName().split("__static__");
    llvm::GlobalVariable* old = id.empty() ? nullptr : module.getNamedGlobal(old_name);
    if (old != nullptr && old->isDeclaration()) old->replaceAllUsesWith(variable);
  }
}

class Compilation {
 public:
  Compilation(llvm::Module& module, std::vector<std::string> system_folders)
      : module_(&module), facts_(module, std::move(system_folders)) {}

  void run(const llvm::StringSet<>& launched, bool is_relocatable);

 private:
  void describe_variables(const llvm::DenseSet<const Value*>& managed, bool is_relocatable);
  void make_checked_forms();
  std::array<Constant*, 2> shared_list(ArrayRef<llvm::GlobalVariable*> variables);
  void describe_kernel(const KernelEntry& kernel);
  void describe_function(llvm::Function& function);
  void register_unit();

  llvm::Module* module_;
  SourceFacts facts_;
  std::vector<llvm::Function*> functions_;
  CheckedForms checked_;
  SharedRecords shared_;
  llvm::SetVector<llvm::GlobalVariable*> loose_shared_;
  std::vector<Constant*> variables_;
  std::vector<Constant*> kernel_words_;
  std::vector<Constant*> form_words_;
  std::vector<std::pair<llvm::Function*, llvm::GlobalVariable*>> straight_;
};

void Compilation::describe_variables(const llvm::DenseSet<const Value*>& managed, bool is_relocatable) {
  for (llvm::GlobalVariable* variable : llvm::to_vector(llvm::make_pointer_range(module_->globals()))) {
    const llvm::DataLayout& layout = module_->getDataLayout();
    const uint64_t size = layout.getTypeAllocSize(variable->getValueType());
    const uint64_t alignment = layout.getPreferredAlign(variable).value();
    if (is_shared(*variable)) {
      llvm::GlobalVariable* record = shared_[variable] =
          facts_.variable(variable, variable->isDeclaration() ? Space::dynamic_shared : Space::shared, size,
                          alignment, facts_.word(0));
      // Units that have inlined the same function share its variable.
      if (is_relocatable && !variable->isDeclaration() && !variable->hasLocalLinkage()) {
        record->setName(variable->getName() + ".shared");
        record->setLinkage(llvm::GlobalValue::WeakAnyLinkage);
      }
      continue;
    }
    if (variable->isDeclaration()) continue;
    Space space = variable->isConstant() || variable->getAddressSpace() == constant_address_space
                      ? Space::constant
                      : Space::global;
    if (managed.contains(variable)) space = Space::managed;
    variables_.push_back(facts_.variable(variable, space, size, alignment, variable));
    if (variable->isExternallyInitialized()) variable->setConstant(false);
    if (llvm::isa<llvm::UndefValue>(variable->getInitializer()))
      variable->setInitializer(Constant::getNullValue(variable->getValueType()));
    variable->setUnnamedAddr(llvm::GlobalValue::UnnamedAddr::None);
    variable->setComdat(nullptr);
    variable->setName(variable->getName() + device_suffix);
    if (!is_relocatable) variable->setLinkage(llvm::GlobalValue::InternalLinkage);
    if (variable->isDiscardableIfUnused() && !variable->hasLocalLinkage())
      variable->setLinkage(llvm::GlobalValue::WeakODRLinkage);
    variable->setDSOLocal(variable->hasLocalLinkage());
  }
}

void Compilation::make_checked_forms() {
  for (llvm::Function* function : llvm::to_vector(llvm::make_pointer_range(*module_))) {
    const StringRef name = function->getName();
    if (function->isIntrinsic() || name.starts_with("kautopsy") ||
        name.starts_with(simulator::libdevice_prefix))
      continue;
    function->setName(name + device_suffix);
    function->setDSOLocal(function->hasLocalLinkage());
    llvm::Function* checked = nullptr;
    if (function->isDeclaration()) {
      checked = llvm::Function::Create(function->getFunctionType(), function->getLinkage(), "", module_);
      checked->setAttributes(function->getAttributes());
    } else {
      prepare_for_threads(*function, facts_);
      llvm::ValueToValueMapTy copies;
      checked = llvm::CloneFunction(function, copies);
      functions_.push_back(function);
    }
    checked->setName(function->getName() + ".checked");
    checked_[function] = checked;
  }
}

std::array<Constant*, 2> Compilation::shared_list(ArrayRef<llvm::GlobalVariable*> variables) {
  std::vector<Constant*> records;
  for (llvm::GlobalVariable* variable : variables) records.push_back(shared_[variable]);
  return facts_.list(records, records.size());
}

void Compilation::describe_kernel(const KernelEntry& kernel) {
  const FunctionFacts known = facts_of(*kernel.function);
  const auto parameters = facts_.list(describe_parameters(kernel, known, facts_), kernel.parameters.size());
  const auto shared = shared_list(known.shared.getArrayRef());
  llvm::Function* checked = checked_[kernel.function];
  add_checks(*checked, facts_, checked_, true);
  Constant* plain = kernel.function;
  if ((known.flags & threads::KernelCode::is_straight) != 0)
    plain = straight_.emplace_back(kernel.function, facts_.record({})).second;
  kernel_words_.insert(kernel_words_.end(),
                       {module_->getOrInsertGlobal((stub_prefix + kernel.symbol).str(),
                                                   Type::getInt8Ty(module_->getContext())),
                        facts_.text(StringRef(kernel.symbol).split("__intern__").first), plain, checked,
                        facts_.word(known.flags), parameters[0], parameters[1], shared[0], shared[1],
                        facts_.word(known.local_size), facts_.word(kernel.max_threads)});
  for (llvm::Function* form : {kernel.function, checked})
    form->setLinkage(llvm::GlobalValue::InternalLinkage);
}

void Compilation::describe_function(llvm::Function& function) {
  loose_shared_.insert_range(facts_of(function).shared);
  add_checks(*checked_[&function], facts_, checked_, false);
  form_words_.insert(form_words_.end(), {&function, checked_[&function]});
}

// Before the program's own constructors, which may launch. All units of a file are registered before any
// starts.
void Compilation::register_unit() {
  int priority = 101;
  constexpr size_t words_in_kernel = sizeof(threads::KernelCode) / sizeof(uint64_t);
  std::vector<Constant*> words{facts_.word(threads::contract_version)};
  for (const auto& list :
       {facts_.list(kernel_words_, kernel_words_.size() / words_in_kernel),
        facts_.list(variables_, variables_.size()), shared_list(loose_shared_.getArrayRef()),
        facts_.list(form_words_, form_words_.size() / 2)})
    llvm::append_range(words, list);
  llvm::LLVMContext& context = module_->getContext();
  for (const StringRef entry : {"register", "start"}) {
    llvm::Function* constructor =
        llvm::Function::Create(llvm::FunctionType::get(Type::getVoidTy(context), false),
                               llvm::Function::InternalLinkage, "kautopsy." + entry, module_);
    Emitter emit(llvm::BasicBlock::Create(context, "", constructor));
    emit.ask(entry, emit.getVoidTy(), entry == "register" ? Values{facts_.record(words)} : Values{});
    emit.CreateRetVoid();
    llvm::appendToGlobalCtors(*module_, constructor, priority++);
  }
}

void Compilation::run(const llvm::StringSet<>& launched, bool is_relocatable) {
  const llvm::DenseSet<const Value*> managed = take_managed_variables(*module_);
  join_renamed_variables(*module_);
  // The host may use one that no kernel does.
  for (llvm::GlobalVariable& variable : module_->globals()) {
    if (variable.isExternallyInitialized() && !variable.isDeclaration() && variable.isDiscardableIfUnused())
      llvm::appendToCompilerUsed(*module_, {&variable});
  }
  const std::vector<KernelEntry> kernels = lower_cuda(*module_, facts_, launched, is_relocatable);
  take_managed_variables(*module_);
  describe_variables(managed, is_relocatable);
  make_checked_forms();
  for (const KernelEntry& kernel : kernels) describe_kernel(kernel);
  for (llvm::Function* function : functions_) {
    if (std::ranges::find(kernels, function, &KernelEntry::function) == kernels.end())
      describe_function(*function);
    make_plain(*function);
    match_device_arithmetic(*function, facts_);
    match_device_arithmetic(*checked_[function], facts_);
  }
  register_unit();
  llvm::StripDebugInfo(*module_);
  for (const auto& [entry, stand_in] : straight_) {
    stand_in->replaceAllUsesWith(loop_over_threads(*entry));
    entry->eraseFromParent();
  }
  place_shared_variables(shared_);
  for (llvm::Function& function : *module_) {
    if (!function.isDeclaration() && function.getName().contains(device_suffix)) fit_to_host(function);
  }
  for (llvm::NamedMDNode& node : llvm::make_early_inc_range(module_->named_metadata()))
    node.eraseFromParent();
}

}  // namespace

void compile_for_host(llvm::Module& device, const llvm::StringSet<>& launched, bool is_relocatable,
                      std::vector<std::string> system_folders) {
  Compilation(device, std::move(system_folders)).run(launched, is_relocatable);
}

}  // namespace kautopsy::instrument::cuda
