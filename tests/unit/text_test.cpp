#include <gtest/gtest.h>

#include "base/printable.h"
#include "report/text/phrases.h"
#include "report/text/values.h"
#include "report/text/verdict.h"

namespace kautopsy::report {
namespace {

using namespace std::string_view_literals;

TEST(Printable, EscapesControlsAndKeepsText) {
  EXPECT_EQ(printable(R"(é "日本" \n \\)"), R"(é "日本" \n \\)");
  EXPECT_EQ(printable("a\x1b[0m\n\x7f"), R"(a\x1b[0m\n\x7f)");
  EXPECT_EQ(printable("\xc2\x9b"), R"(\x9b)");
  EXPECT_EQ(printable("\xff"), R"(\xff)");
  EXPECT_EQ(printable("\xe2\x80\xae"), "\\u202e");  // NOLINT(misc-misleading-bidirectional)
}

TEST(Printable, KeepsWhatFollowsABrokenSequence) {
  EXPECT_EQ(printable("caf\xe9.c:12"), R"(caf\xe9.c:12)");
  EXPECT_EQ(printable("\xf0\x9f"), R"(\xf0\x9f)");
}

TEST(ShellWord, StaysOneWord) {
  EXPECT_EQ(shell_word("./a-b_c.py"), "./a-b_c.py");
  EXPECT_EQ(shell_word(""), "''");
  EXPECT_EQ(shell_word("it's $(x)"), R"('it'\''s $(x)')");
  EXPECT_EQ(shell_word("a\n'\\"), R"($'a\n\'\\')");
}

TEST(Values, AreDecodedByType) {
  EXPECT_EQ(value_text({.dtype = DType::float16, .lanes = 4}, "\x00\x3e\x00\xfc\x01\x00\xff\x7b"sv),
            "(1.5, -inf, 5.9604645e-08, 65504)");
  EXPECT_EQ(value_text({.dtype = DType::int16, .lanes = 1}, "\xfe\xff"), "-2");
  EXPECT_EQ(value_text({.dtype = DType::int64, .lanes = 1}, "\x01"), "bytes 01");
  EXPECT_EQ(value_text({}, "\x00\x00\x80\x3f"sv), "bytes 0000803f (as int 1065353216, as float 1)");
}

TEST(Bearing, CountsFromTheNearestEdge) {
  const auto memory =
      std::make_shared<analysis::AllocationView>(analysis::AllocationView{{.number = 2, .size = 16}});
  const auto text = [&](int64_t offset) {
    return bearing_text(
        {.memory = memory, .offset = offset, .distance = distance_to(1000 + offset, 1000, 16)});
  };
  EXPECT_EQ(text(-1), "1 byte before buffer 2, 16 bytes");
  EXPECT_EQ(text(15), "15 bytes inside buffer 2, 16 bytes");
  EXPECT_EQ(text(16), "0 bytes past the end of buffer 2, 16 bytes");
}

}  // namespace
}  // namespace kautopsy::report
