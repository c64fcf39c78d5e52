// What a thread is in the middle of: an optimizer's step, or the backward pass of some forward operator.
#pragma once

#include "model/operator.h"
#include "torch/facts.h"
#include "torch/sites.h"

namespace kautopsy::pytorch {

struct Node;

// The forward operator that made an autograd node.
struct Maker {
  const Site* site = nullptr;
  const std::string* op = nullptr;
};

// Of one operator. The names live for ever.
struct Context {
  Phase phase = Phase::forward;
  const std::string* node = nullptr;
  Maker maker;
  bool is_in_formula = false;  // a part of PyTorch's own derivative, which may yet mask what it makes
  bool is_in_backward = false;
};

class Scopes {
 public:
  void enter(const abi::Event& event);
  // Returns the node that has ended, if its operators left anything to decide.
  std::shared_ptr<Node> leave(abi::Scope scope);

  Context context_of(const abi::Call& call) const;
  // The innermost one, for an operator that is in a formula.
  const std::shared_ptr<Node>& node();

 private:
  struct Evaluation {
    const std::string* name = nullptr;
    Maker maker;
    const Site* site = nullptr;
    bool is_in_node = false;
    std::shared_ptr<Node> node;
  };

  std::vector<Evaluation> evaluations_;
  uint32_t optimizer_depth_ = 0;
};

void note_nodes(uint64_t autograd_thread, uint64_t first, uint64_t end, Maker maker);

// A step ends with the optimizer's work. The next begins with the first operator after that, so that several
// optimizers in a row make one step. Returns whether this operator begins one.
bool count_steps(const abi::Call& call, const Context& context);

}  // namespace kautopsy::pytorch
