#include "compare/settings.h"

#include <algorithm>
#include <map>

#include "store/journal.h"
#include "store/settings_schema.h"

namespace kautopsy::analysis::comparing {
namespace {

std::map<std::string, std::string> settings_of(const store::ProcessFolder& process) {
  std::map<std::string, std::string> values;
  for (const auto& [number, file] : store::list_segments(process.findings())) {
    for (const store::Settings& settings : store::Segment(file).all<store::Settings>()) {
      for (const store::Setting& setting : settings.all) values[setting.name] = setting.value;
    }
  }
  return values;
}

}  // namespace

void list_other_settings(const Tables& tables, std::vector<SettingDifference>& differences) {
  const auto in_b = settings_of(tables[1]->folder);
  const auto if_set = [](const std::string& value) {
    return value.empty() ? std::nullopt : std::optional(value);
  };
  for (const auto& [name, value] : settings_of(tables[0]->folder)) {
    const auto other = in_b.find(name);
    if (other != in_b.end() && other->second != value &&
        std::ranges::count(differences, name, &SettingDifference::name) == 0)
      differences.push_back({name, {if_set(value), if_set(other->second)}});
  }
}

}  // namespace kautopsy::analysis::comparing
