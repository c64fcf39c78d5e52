#include "instrument/checks/memcheck.h"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include "instrument/checks/building.h"
#include "instrument/checks/choices.h"
#include "instrument/checks/searches.h"
#include "instrument/checks/traffic.h"
#include "instrument/ir/builtins.h"

namespace kautopsy::instrument {
namespace {

constexpr uint32_t most_faults_of_a_work_item = 1 << 20;

// An access is good if its position is below the limit, which seldom changes in a loop.
struct Bound {
  llvm::Value* position;
  llvm::Value* limit;
};

uint64_t bans_on(const Site& site) {
  return (site.description.writes ? ban_on_writes : 0) | (site.description.reads ? ban_on_reads : 0);
}

Bound bound_of(Builder& builder, const Site& site, const PointerSource& origin) {
  const uint64_t alignment = site.description.alignment;
  SeenValues seen;
  llvm::Value* address = is_multiple(*origin.offset, alignment, seen)
                             ? origin.start
                             : builder.CreateAdd(origin.start, origin.offset);
  llvm::Value* rules = builder.CreateAnd(origin.rules, bans_on(site) | ~(ban_on_writes | ban_on_reads));
  llvm::Value* is_plain =
      builder.CreateIsNull(builder.CreateOr(rules, builder.CreateAnd(address, alignment - 1)));
  llvm::Value* span = builder.CreateAdd(origin.above, origin.below);
  llvm::Value* has_room = builder.CreateAnd(is_plain, builder.CreateICmpUGE(span, site.size));
  llvm::Value* positions = builder.CreateAdd(builder.CreateSub(span, site.size), builder.getInt64(1));
  return {builder.CreateAdd(origin.offset, origin.below),
          builder.CreateSelect(has_room, positions, builder.getInt64(0))};
}

Bound image_bound(Builder& builder, const Site& site, const FrameObject& image) {
  llvm::Value* is_inside = builder.getTrue();
  for (const auto [coordinate, extent] : llvm::zip(site.coordinates, image.extent))
    is_inside = builder.CreateAnd(builder.CreateICmpULT(coordinate, extent), is_inside);
  return {builder.getInt64(0), builder.CreateZExt(is_inside, builder.getInt64Ty())};
}

// A compare-and-swap claims success, or its loop would never end.
llvm::Value* result_if_skipped(llvm::Instruction& instruction) {
  const llvm::StringRef name = builtin_name(instruction);
  if (name.ends_with("_cmpxchg")) return instruction.getOperand(1);
  if (name.starts_with("atomic_compare_exchange")) return llvm::ConstantInt::get(instruction.getType(), 1);
  return llvm::Constant::getNullValue(instruction.getType());
}

// Returns the block that runs instead.
llvm::BasicBlock* skip_unless(llvm::Value* is_good, llvm::Instruction& first, llvm::Instruction& last) {
  llvm::BasicBlock* before = first.getParent();
  llvm::BasicBlock* made = before->splitBasicBlock(&first);
  llvm::BasicBlock* after = made->splitBasicBlock(last.getNextNode());
  llvm::BasicBlock* skipped = llvm::BasicBlock::Create(first.getContext(), "", first.getFunction());
  Builder(skipped).CreateBr(after);
  llvm::ReplaceInstWithInst(before->getTerminator(), llvm::BranchInst::Create(made, skipped, is_good));
  for (llvm::Instruction& instruction : *made) {
    if (!instruction.isUsedOutsideOfBlock(made)) continue;
    llvm::PHINode* result = Builder(&after->front()).CreatePHI(instruction.getType(), 2);
    instruction.replaceUsesOutsideBlock(result, made);
    result->addIncoming(&instruction, made);
    result->addIncoming(result_if_skipped(instruction), skipped);
  }
  return skipped;
}

// A struct that is read from a bad place is zero, like any other value.
void zero_target(llvm::MemTransferInst& copy, llvm::BasicBlock& skipped, llvm::Value* may_write) {
  Builder builder(llvm::SplitBlockAndInsertIfThen(may_write, skipped.getTerminator(), false));
  builder.CreateMemSet(copy.getRawDest(), builder.getInt8(0), copy.getLength(), copy.getDestAlign());
}

struct Guard {
  const Site* site;  // the instruction's first
  llvm::Value* is_good;
  llvm::Value* may_write;
};

class Checker {
 public:
  Checker(TwinFrame& frame, std::span<const Site> sites, PointerSources& origins)
      : frame_(&frame), sites_(sites), origins_(&origins) {
    if (llvm::none_of(llvm::instructions(frame.function()), waits_for_others))
      searches_ = values_that_end_loops(frame.function());
    for (const Site& site : sites) site_origins_.push_back(origins.of(site.pointer));
  }

  // The sites from `begin` to `end` are of one instruction.
  Guard test_all(size_t begin, size_t end) {
    Builder builder(sites_[begin].first);
    Guard guard{&sites_[begin], builder.getTrue(), builder.getTrue()};
    for (size_t number = begin; number < end; ++number) {
      llvm::Value* is_good = test(builder, number);
      guard.is_good = builder.CreateAnd(is_good, guard.is_good);
      if (sites_[number].description.writes) guard.may_write = is_good;
    }
    return guard;
  }

  void obey(const Guard& guard) {
    llvm::Instruction& access = *guard.site->instruction;
    if (builtin_name(access).starts_with("async_")) {
      guard_async_copy(access, guard.is_good, guard.may_write);
      return;
    }
    llvm::BasicBlock* skipped = skip_unless(guard.is_good, *guard.site->first, *origins_->end_of(&access));
    auto* copy = llvm::dyn_cast<llvm::MemTransferInst>(&access);
    if (copy != nullptr && guard.site->description.reads) zero_target(*copy, *skipped, guard.may_write);
  }

  // It is inside the access's guard, so that what leaves the whole object is only reported as that.
  void test_member(size_t number) {
    const Site& site = sites_[number];
    const PointerSource& origin = site_origins_[number];
    Builder builder(site.instruction);
    const Bound bound{site.offset_in_member,
                      builder.getInt64(site.description.member.value_or(TwinObject{}).size)};
    only_if(builder, fails(builder, number, bound), [&] {
      call_builtin(builder, "KAUTOPSY_OUTSIDE_MEMBER", builder.getVoidTy(),
                   {frame_->report(), builder.getInt64(slot_offset(number, FaultKind{})), origin.object,
                    origin.offset, origin.start, builder.getInt64(site.description.size), bound.position});
    });
  }

 private:
  static llvm::Value* fails(Builder& builder, size_t number, Bound bound) {
    llvm::Value* is_checked = call_builtin(builder, checks_function, builder.getInt1Ty(),
                                           {builder.getInt64(number), bound.position, bound.limit});
    return builder.CreateSelect(is_checked, builder.CreateICmpUGE(bound.position, bound.limit),
                                builder.getFalse());
  }

  // Leaves the builder where it was in the code, though in a new block.
  llvm::Value* test(Builder& builder, size_t number) {
    const Site& site = sites_[number];
    llvm::Instruction* next = &*builder.GetInsertPoint();
    const Bound bound = site.size != nullptr
                            ? bound_of(builder, site, site_origins_[number])
                            : image_bound(builder, site, frame_->objects().lookup(site.pointer));
    llvm::Value* is_beyond = fails(builder, number, bound);
    llvm::BasicBlock* quick = builder.GetInsertBlock();
    builder.SetInsertPoint(llvm::SplitBlockAndInsertIfThen(is_beyond, next, false));
    llvm::BasicBlock* slow = builder.GetInsertBlock();
    llvm::Value* verdict = judge(builder, number);
    if (is_exact(number)) verdict = builder.getFalse();
    if (searches_.contains(site.instruction)) give_up_in_the_end(builder, verdict);

    builder.SetInsertPoint(next);
    llvm::PHINode* is_good = builder.CreatePHI(builder.getInt1Ty(), 2);
    is_good->addIncoming(builder.getTrue(), quick);
    is_good->addIncoming(verdict, slow);
    return is_good;
  }

  // Whether all that is beyond the bound is skipped. Only the judge knows blocks and unknown addresses, and
  // it lets a read of write-only memory pass.
  bool is_exact(size_t number) const {
    SeenValues seen;
    const TwinSite& site = sites_[number].description;
    return site.size != 0 && (!site.reads || is_zero(site_origins_[number].rules)) &&
           all_choices(*site_origins_[number].object, seen, [&](const llvm::Value& object) {
             return frame_->is_whole(llvm::cast<llvm::ConstantInt>(object).getZExtValue());
           });
  }

  llvm::Value* judge(Builder& builder, size_t number) {
    const Site& site = sites_[number];
    const PointerSource& origin = site_origins_[number];
    llvm::Value* slots = builder.getInt64(slot_offset(number, FaultKind{}));
    if (site.size == nullptr) {
      llvm::SmallVector<llvm::Value*> arguments{frame_->report(), slots, origin.object};
      arguments.append(site.coordinates);
      arguments.resize(6, builder.getInt64(0));
      call_builtin(builder, "KAUTOPSY_OUTSIDE_IMAGE", builder.getVoidTy(), arguments);
      return builder.getFalse();
    }
    return call_builtin(
        builder, "KAUTOPSY_JUDGE", builder.getInt1Ty(),
        {frame_->report(), frame_->ranges_if_pooled(), slots, site.size,
         builder.getInt64(site.description.alignment), builder.getInt64(bans_on(site)), origin.object,
         origin.offset, origin.below, origin.above, origin.start, origin.rules});
  }

  // A search that runs off its array finds only zeros, and so may never end.
  void give_up_in_the_end(Builder& builder, llvm::Value* verdict) {
    llvm::Function& kernel = frame_->function();
    if (faults_ == nullptr) {
      faults_ = Builder(&kernel.getEntryBlock().front()).CreateAlloca(builder.getInt32Ty());
      Builder(frame_->entry_point()).CreateStore(builder.getInt32(0), faults_);
    }
    llvm::Value* one_more = builder.CreateZExt(builder.CreateNot(verdict), builder.getInt32Ty());
    llvm::Value* faults = builder.CreateAdd(builder.CreateLoad(builder.getInt32Ty(), faults_), one_more);
    builder.CreateStore(faults, faults_);
    llvm::Value* goes_on = builder.CreateICmpULT(faults, builder.getInt32(most_faults_of_a_work_item));
    llvm::BasicBlock* way_out = llvm::BasicBlock::Create(kernel.getContext(), "", &kernel);
    Builder(way_out).CreateRetVoid();
    llvm::BasicBlock* slow = builder.GetInsertBlock();
    llvm::ReplaceInstWithInst(slow->getTerminator(),
                              llvm::BranchInst::Create(slow->getSingleSuccessor(), way_out, goes_on));
  }

  TwinFrame* frame_;
  std::span<const Site> sites_;
  PointerSources* origins_;
  std::vector<PointerSource> site_origins_;
  llvm::DenseSet<const llvm::Value*> searches_;
  llvm::AllocaInst* faults_ = nullptr;
};

}  // namespace

// All tests come first: they may use what a load gives, and that is redirected once it can be skipped.
void add_memory_checks(TwinFrame& frame, std::span<const Site> sites, PointerSources& origins) {
  Checker checker(frame, sites, origins);
  std::vector<Guard> guards;
  const size_t accesses = llvm::count_if(sites, [](const Site& site) { return !site.description.member; });
  for (size_t begin = 0, end = 0; begin < accesses; begin = end) {
    while (end < accesses && sites[end].instruction == sites[begin].instruction) ++end;
    guards.push_back(checker.test_all(begin, end));
  }
  for (const Guard& guard : guards) checker.obey(guard);
  for (const size_t number : llvm::seq(accesses, sites.size())) checker.test_member(number);
}

}  // namespace kautopsy::instrument
