// Stands beside a Python program that watches itself, in the place of a supervisor. It gives each block its
// verdict, also when the program dies in it. python/kautopsy/_server.py is the other side.
#pragma once

#include <string_view>

namespace kautopsy::cli {

// It is no part of the interface.
constexpr std::string_view serve_blocks_flag = "--serve-blocks";

// Answers the requests on standard input until that is closed.
int serve_blocks();

}  // namespace kautopsy::cli
