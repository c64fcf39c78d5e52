#pragma once

#include <string>
#include <string_view>

namespace kautopsy {

// `text` made safe for a terminal: control characters, line breaks and bytes that are not UTF-8
// become escapes such as \x1b. Letters of any script stay.
std::string printable(std::string_view text);

}  // namespace kautopsy
