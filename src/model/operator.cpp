#include "model/operator.h"

#include <fmt/core.h>

namespace kautopsy {

std::string key_text(const TaskKey& key) {
  std::string parts;
  if (key.context) parts = fmt::format("context {}", *key.context);
  if (key.thread) parts += fmt::format("{}thread {}", parts.empty() ? "" : ", ", *key.thread);
  return fmt::format("task {}{} on stream {} of device {}", key.task, parts.empty() ? "" : " (" + parts + ")",
                     key.stream, key.device);
}

std::optional<uint64_t> Block::word(size_t index) const {
  if (index >= word_count()) return std::nullopt;
  uint64_t value = 0;
  bytes.copy(reinterpret_cast<char*>(&value), block_word_size, index * block_word_size);
  return value;
}

std::vector<std::string> other_names_of(const Operator& op) {
  std::vector<std::string> names = op.originals;
  for (const std::string* name : {&op.type, &op.kernel}) {
    if (!name->empty() && *name != op.title()) names.push_back(*name);
  }
  return names;
}

}  // namespace kautopsy
