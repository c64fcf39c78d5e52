#include "importers/formats/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <stdexcept>
#include <string>

namespace kautopsy::importers {

Regex::Regex(std::string_view pattern) {
  int error = 0;
  size_t place = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(), PCRE2_CASELESS,
                            &error, &place, nullptr),
              pcre2_code_free);
  if (!code_) throw std::logic_error("a regular expression is wrong: " + std::string(pattern));
  // Where that is not allowed, matching is only slower.
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

std::optional<Regex::Match> Regex::find(std::string_view text) const {
  Match match;
  thread_local const std::shared_ptr<pcre2_match_data> result(pcre2_match_data_create(match.size(), nullptr),
                                                              pcre2_match_data_free);
  if (text.empty()) return std::nullopt;
  const int count = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), 0, 0,
                                result.get(), nullptr);
  if (count <= 0) return std::nullopt;
  const size_t* ends = pcre2_get_ovector_pointer(result.get());
  for (int group = 0; group < count; ++group, ends += 2) {
    if (ends[0] != PCRE2_UNSET) match.at(group) = text.substr(ends[0], ends[1] - ends[0]);
  }
  return match;
}

}  // namespace kautopsy::importers
