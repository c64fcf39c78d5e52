#include "config/config.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "base/error.h"
#include "opencl/build_options.h"
#include "opencl/terms.h"

namespace kautopsy {
namespace {

using namespace std::chrono_literals;

Config with(std::string_view name, std::string_view value) {
  Config config;
  std::ranges::find(options(), name, &Option::name)->apply(config, value, name);
  return config;
}

TEST(Config, ReadsValuesAsPeopleTypeThem) {
  EXPECT_EQ(with("timeout", "2").timeout, 2s);
  EXPECT_EQ(with("timeout", " .5 S\r").timeout, 500ms);
  EXPECT_EQ(with("timeout", "2min").timeout, 120s);
  EXPECT_EQ(with("timeout", "250ms").timeout, 250ms);
  EXPECT_EQ(with("journal-limit", "1.5 MiB").journal_limit, 3 * mebibyte / 2);
  EXPECT_EQ(with("journal-limit", "2g").journal_limit, 2 * gibibyte);
  EXPECT_EQ(with("capture", "7, 0,7").capture, (std::set<uint64_t>{0, 7}));
  EXPECT_TRUE(with("sync", "True").sync);
  EXPECT_FALSE(with("sync", "OFF").sync);
}

TEST(Config, RefusesWhatIsAmbiguousOrOutOfRange) {
  for (const char* value : {"", "0", "-1", "1,5", "nan", "inf", "1e99", "5 days"})
    EXPECT_THROW(with("timeout", value), InputError) << value;
  for (const char* value : {"", "1,", "-1", "1.5", "1-3", "99999999999999999999"})
    EXPECT_THROW(with("capture", value), InputError) << value;
  EXPECT_THROW(with("journal-limit", "64"), InputError);
  EXPECT_THROW(with("sync", "maybe"), InputError);
}

TEST(BuildOptions, SeparatesIncludeFolders) {
  const opencl::BuildOptions options("-I a -DX=\"1 2\"\n-Ib -I \"c d\" -w");
  EXPECT_EQ(options.include_folders, (std::vector<std::filesystem::path>{"a", "b", "c d"}));
  EXPECT_EQ(options.others, "-DX=\"1 2\" -w");
}

}  // namespace
}  // namespace kautopsy
