// What a program is built from, what is remembered of that across runs, and what the instrumenter says of it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "probe/runtime.h"
#include "store/answer_cache.h"
#include "store/twin_schema.h"

namespace kautopsy::probe {

struct ProgramSources {
  Program program;
  std::vector<store::BlobRef> blobs;

  // Returns the hash by which `program` can name the contents.
  std::string keep(std::string contents);
  std::string_view contents(std::string_view hash) const;
};

struct RecalledProgram {
  ProgramSources sources;
  std::vector<Kernel> kernels;
};

void remember_binary(std::string_view binary, const ProgramSources& sources, std::vector<Kernel> kernels);
std::optional<RecalledProgram> recall_binary(std::string_view binary);

// To be added to the driver's version. Libraries key their caches on that, so they build from source once
// more if we have not seen the source. Empty if nothing can be remembered.
std::string driver_version_suffix();

Ref<Program> define(const ProgramSources& sources);
// The driver has compiled something of ours.
void note_compilation();

// The signatures of all of the program's kernels, or why there are none. The answer is kept while the
// program lives, and on disk. Otherwise it takes as long as a compiler does, so hold no lock.
std::shared_ptr<const store::SignatureReply> signatures_of(const Ref<Program>& program,
                                                           const store::CompilerTraits& traits);

// Fills in the request's sources. The answer is kept on disk only.
store::TwinReply twin_of(const Ref<Program>& program, store::TwinRequest request);

const store::AnswerCache& answer_cache();

}  // namespace kautopsy::probe
