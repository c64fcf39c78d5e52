// The last operators that have thrown. Only Python learns an exception's text and what becomes of it, and by
// then the tensors have gone, so the evidence waits here.
#pragma once

#include "torch/calls.h"
#include "torch/captures.h"

namespace kautopsy::pytorch {

// `launches` are the thread's last ones, and `snapshot` may be null.
void note_throw(const abi::Call& call, const KnownCall& known, probe::TaskRef launch,
                std::vector<probe::TaskRef> launches, const SavedCall* snapshot);

// The launch that has thrown from these frames of a traceback, or 0. They come innermost first.
// `has_callee` says that the exception began in Python code which the first of them has called.
Id find_throw(std::span<const abi::Frame> frames, bool has_callee);

// Writes the finding. See OperatorException for `quotes`.
void report_throw(Id launch, std::string_view text, std::vector<std::string> quotes);

}  // namespace kautopsy::pytorch
