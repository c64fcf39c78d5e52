#include "instrument/checks/tool_context.h"

#include <fmt/core.h>

#include "instrument/checks/building.h"
#include "instrument/front/source_names.h"
#include "instrument/ir/address_spaces.h"
#include "instrument/ir/unsupported.h"

namespace kautopsy::instrument {
namespace {

// A work-item's place in a vote has 14 bits.
constexpr size_t most_detectors = 16'000;
constexpr uint64_t variable_alignment = 8;

llvm::Type* words_for(llvm::LLVMContext& context, uint64_t size) {
  return llvm::ArrayType::get(llvm::Type::getInt64Ty(context), llvm::divideCeil(size, sizeof(uint64_t)));
}

}  // namespace

ToolContext::ToolContext(TwinFrame& frame, Twin& twin) : frame_(&frame), twin_(&twin) {
  twin.shadows.uses.resize(twin.objects.size());
  Builder builder(prologue());
  item_ = call_builtin(builder, "KAUTOPSY_ITEM", builder.getInt64Ty(), {});
  shape_ = call_builtin(builder, "KAUTOPSY_SHAPE", builder.getInt64Ty(), {});
  free_room_ = frame.shadow_parameter(ShadowParameter::arena);
  if (free_room_->getType()->getPointerAddressSpace() == spir::local_space) return;
  llvm::Value* group = call_builtin(builder, "KAUTOPSY_GROUP", builder.getInt64Ty(), {});
  free_room_ = builder.CreatePtrAdd(
      free_room_, builder.CreateMul(group, frame.shadow_parameter(ShadowParameter::arena_size)));
}

llvm::AllocaInst* ToolContext::new_variable(uint64_t size) const {
  Builder builder(&frame_->function().getEntryBlock().front());
  llvm::AllocaInst* variable = builder.CreateAlloca(words_for(builder.getContext(), size));
  variable->setAlignment(llvm::Align(variable_alignment));
  return variable;
}

llvm::Value* ToolContext::scratch(uint64_t size) {
  if (scratch_ == nullptr) scratch_ = new_variable(size);
  if (scratch_->getAllocatedType()->getArrayNumElements() * sizeof(uint64_t) < size)
    scratch_->setAllocatedType(words_for(scratch_->getContext(), size));
  return scratch_;
}

llvm::Value* ToolContext::reserve(uint32_t object, uint64_t share, uint8_t byte) {
  Builder builder(prologue());
  llvm::Value* size = frame_->objects().begin()[object].second.origin.above;
  llvm::Value* units = builder.CreateLShr(builder.CreateAdd(size, builder.getInt64(largest_grain - 1)),
                                          llvm::Log2_64(largest_grain));
  llvm::Value* bytes = builder.CreateMul(units, builder.getInt64(share));
  call_builtin(builder, "KAUTOPSY_FILL", builder.getVoidTy(),
               {free_room_, bytes, repeated(builder.getInt64Ty(), byte)});
  use(object).arena_share += share;
  has_rooms_ = true;
  return std::exchange(free_room_, builder.CreatePtrAdd(free_room_, bytes));
}

uint32_t ToolContext::add_detector(DetectorKind kind, TwinSite site) {
  std::vector<Detector>& detectors = twin_->shadows.detectors;
  if (detectors.size() == most_detectors)
    throw Unsupported(fmt::format("it has more than {} places to check", most_detectors));
  detectors.push_back({kind, std::move(site)});
  return static_cast<uint32_t>(detectors.size() - 1);
}

uint32_t ToolContext::detector_at(DetectorKind kind, const TwinSite& site,
                                  llvm::ArrayRef<DetectorKind> followers) {
  const std::string key = fmt::format("{} {} {} {} {} {}", static_cast<int>(kind), site.operation, site.reads,
                                      site.writes, site.size, key_of(site.places));
  if (const auto known = detectors_.find(key); known != detectors_.end()) return known->second;
  const uint32_t detector = detectors_[key] = add_detector(kind, site);
  for (const DetectorKind follower : followers) add_detector(follower, {});
  return detector;
}

llvm::CallInst* ToolContext::call_with_slot(Builder& builder, llvm::StringRef name, llvm::Type* result,
                                            uint32_t detector, llvm::ArrayRef<llvm::Value*> arguments) const {
  llvm::SmallVector<llvm::Value*> all{frame_->report(), builder.getInt64(detector_offset(*twin_, detector)),
                                      item_, shape_};
  llvm::append_range(all, arguments);
  return call_builtin(builder, name, result, all);
}

void ToolContext::record(Builder& builder, uint32_t detector, llvm::ArrayRef<llvm::Value*> details) const {
  llvm::SmallVector<llvm::Value*> all(details);
  all.resize(DetectorSlot{}.detail.size(), builder.getInt64(0));
  call_with_slot(builder, "kautopsy_count", builder.getVoidTy(), detector, all);
}

llvm::Value* ToolContext::is_in(Builder& builder, const Whereabouts& place, uint32_t object) {
  return builder.CreateICmpEQ(place.object, builder.getInt64(object));
}

void ToolContext::for_each_object(Builder& builder, const Whereabouts& place,
                                  llvm::function_ref<bool(uint32_t)> matters,
                                  llvm::function_ref<void(uint32_t)> body) {
  for (const uint32_t object : place.objects) {
    if (matters(object)) only_if(builder, is_in(builder, place, object), [&] { body(object); });
  }
}

void ToolContext::finish() const {
  Builder builder(prologue());
  if (has_rooms_) call_builtin(builder, "KAUTOPSY_BARRIER", builder.getVoidTy(), {});
}

TwinSite site_of(const llvm::Instruction& instruction) {
  static const std::map<std::string, std::string> spellings{{"fadd", "+"},
                                                            {"fsub", "-"},
                                                            {"fneg", "-"},
                                                            {"fmul", "*"},
                                                            {"fdiv", "/"},
                                                            {"fmuladd", "multiply-add"},
                                                            {"fptrunc", "narrowing"},
                                                            {"sitofp", "conversion"},
                                                            {"uitofp", "conversion"},
                                                            {"fptosi", "conversion"},
                                                            {"fptoui", "conversion"},
                                                            {"add", "+"},
                                                            {"sub", "-"},
                                                            {"mul", "*"},
                                                            {"sdiv", "/"},
                                                            {"udiv", "/"},
                                                            {"srem", "%"},
                                                            {"urem", "%"},
                                                            {"freeze", "constant"},
                                                            {"icmp", "comparison"},
                                                            {"fcmp", "comparison"},
                                                            {"br", "branch"}};
  const std::string operation = operation_of(instruction);
  const auto spelling = spellings.find(operation);
  return {.operation = spelling != spellings.end() ? spelling->second : operation,
          .places = places_of(instruction)};
}

std::string key_of(std::span<const SourcePlace> places) {
  std::string key;
  for (const SourcePlace& place : places)
    key += fmt::format("{} {}:{}\n", place.unit, place.file, place.line);
  return key;
}

}  // namespace kautopsy::instrument
