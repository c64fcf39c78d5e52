// Asks the instrumenter about a program.
#pragma once

#include <memory>

#include "probe/task.h"
#include "store/answer_cache.h"
#include "store/twin_schema.h"

namespace kautopsy::probe {

// The signatures of all of the program's kernels, or why there are none. The answer is kept while the
// program lives, and on disk. Otherwise it takes as long as a compiler does, so hold no lock.
std::shared_ptr<const store::SignatureReply> signatures_of(const Ref<Program>& program,
                                                           const store::CompilerTraits& traits);

// Fills in the request's sources. The answer is kept on disk only.
store::TwinReply twin_of(const Ref<Program>& program, store::TwinRequest request);

const store::AnswerCache& answer_cache();

}  // namespace kautopsy::probe
