// The small pieces of prose that reports share. None of them escapes anything.
#pragma once

#include <set>
#include <span>
#include <string>
#include <string_view>

#include "analysis/findings.h"

namespace kautopsy::report {

// "1 launch", "3 launches".
std::string counted(uint64_t count, std::string_view singular, std::string_view plural = {});
// Leaves out the empty parts.
std::string joined(std::vector<std::string> parts, std::string_view separator = ", ");
// The label and the value; empty if there is no value.
std::string labelled(std::string_view label, const std::string& text);
std::string labelled(std::string_view label, std::optional<uint64_t> number);
// "0-3, 7".
std::string ranges_text(const std::set<uint32_t>& numbers);
std::string size_text(uint64_t bytes);
std::string signal_name(int signal);
std::string_view name_of(Progress progress);
std::string_view name_of(analysis::Severity severity);
std::string_view name_of(AllocationKind kind);
std::string_view name_of(Phase phase);

// Relative, if it lies below the current folder.
std::string path_text(const std::filesystem::path& path);
// For reading only: a file of a Python package begins at "site-packages/".
std::string code_path_text(const std::string& path);
// ", through libavfilter.so.8", if the program has no lines and a library made the call for it.
std::string through_text(const analysis::CallSite& origin);
std::string location_text(const analysis::Location& location);
// "main.c:41"; empty if it has no line of the user's.
std::string own_line_text(const analysis::CallSite& origin);
// " at main.c:41", or empty.
std::string at_text(const analysis::CallSiteRef& origin);
// "buffer 3".
std::string allocation_title(const analysis::AllocationView& memory);
std::string process_title(const Process& process);
// "float32[2, 3]".
std::string typed_shape_text(const Tensor& tensor);

// Quoted so that a shell reads the words back as they are.
std::string shell_word(std::string_view word);
std::string shell_words(std::span<const std::string> words);

// "7" or "(1, 7)".
std::string id_text(const std::vector<uint64_t>& id);

}  // namespace kautopsy::report
