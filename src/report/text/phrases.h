// The small pieces of prose that reports share. None of them escapes anything.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "analysis/findings.h"

namespace kautopsy::report {

// "1 launch", "3 launches".
std::string counted(uint64_t count, std::string_view singular, std::string_view plural = {});
std::string size_text(uint64_t bytes);
std::string signal_name(int signal);
std::string_view name_of(Progress progress);
std::string_view name_of(analysis::Severity severity);
std::string_view name_of(AllocationKind kind);

// Relative, if it lies below the current folder.
std::string path_text(const std::filesystem::path& path);
std::string location_text(const analysis::Location& location);
// "main.c:41"; empty if it has no line of the user's.
std::string own_line_text(const analysis::CallSite& origin);
// "buffer 3".
std::string allocation_title(const analysis::AllocationView& memory);
// Without its template arguments, if it is long.
std::string short_kernel_name(const std::string& name);
std::string_view stream_word(const analysis::TaskView& task);
std::string sizes_text(const analysis::TaskView& launch);
// "launch 1 (scale)", or the name of another task.
std::string task_title(const analysis::TaskView& task);
// "queue 0", "stream 3", or the device of a framework's operator.
std::string stream_name(const analysis::TaskView& launch);

// Quoted so that a shell reads the words back as they are.
std::string shell_word(std::string_view word);
std::string shell_words(std::span<const std::string> words);

}  // namespace kautopsy::report
