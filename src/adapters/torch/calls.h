// The definitions of a thread's operators, made once for each place and set of shapes.
#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "probe/task.h"
#include "store/operator_schema.h"
#include "torch/scopes.h"

namespace kautopsy::pytorch {

// How large an operator's outputs have been, at one place in the program.
class Growth {
 public:
  // Now and then, and always once it has grown. Only for the operator's own thread.
  bool is_due(uint64_t step);
  void add(const Magnitude& sample);
  // The first, and the last few.
  std::vector<Magnitude> history() const;

  probe::audit::Peaks peaks;

 private:
  mutable std::mutex mutex_;
  std::vector<Magnitude> samples_;
  std::atomic<bool> has_grown_ = false;
  uint64_t launches_ = 0;
};

struct KnownCall {
  probe::StreamRef stream;
  probe::Ref<Operator> call;
  std::array<store::DefinitionRef, 2> needs;  // those two
  std::shared_ptr<Growth> growth;
  std::vector<uint32_t> listed;  // for each of the call's tensors, its index in the abi::Call
  abi::Device device{};
  Id stack = 0;
  bool writes_indices = false;
};

// Whether it is a result that only shows an argument's memory again.
bool is_view(const abi::Call& call, const abi::Tensor& tensor);

// Sets the task's values, in the order of the Operator's parameters.
void set_arguments(const abi::Call& call, Task& task);

class Calls {
 public:
  // It stays until thousands of others have been made.
  const KnownCall& find(const abi::Call& call, const Context& context);
  probe::StreamRef stream_on(abi::Device device, bool is_triton = false);

 private:
  KnownCall make(const abi::Call& call, const Context& context);

  std::unordered_map<uint64_t, KnownCall> known_;
  std::unordered_map<uint64_t, KnownCall> older_;
  std::map<std::tuple<const Facts*, const Site*, const Site*>, std::shared_ptr<Growth>> growths_;
  std::map<std::pair<abi::Device, bool>, probe::StreamRef> streams_;
};

// A task that findings can name. It is in the journal, or will be.
probe::TaskRef lasting_copy(const Task& task, const KnownCall& known, Progress progress);

}  // namespace kautopsy::pytorch
