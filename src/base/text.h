#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kautopsy {

std::string lower_case(std::string_view text);
// Without `blanks` and no-break spaces at its ends.
std::string_view trimmed(std::string_view text, std::string_view blanks = " \t\r\n");
// In lower case, and without the space around it.
std::string normalized(std::string_view text);
// Each of them normalized.
std::vector<std::string> comma_separated(std::string_view text);
// For quoting what may be very long.
std::string shortened(std::string_view text);

}  // namespace kautopsy
