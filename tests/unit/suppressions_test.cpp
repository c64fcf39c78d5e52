#include "config/suppressions.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "scratch.h"
#include "store/files.h"

namespace kautopsy {
namespace {

std::string rule_from(const std::string& line) {
  return suppression_text(parse_suppressions(line).rules.at(0));
}

std::string complaint_about(const std::string& text) {
  try {
    parse_suppressions(text);
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

bool suppresses(const std::string& rule, std::string_view kind, const std::string& kernel,
                const FileLine& place) {
  return find_suppression(parse_suppressions(rule), kind, kernel, {&place, 1}) != nullptr;
}

TEST(Suppressions, AreReadAsPeopleTypeThem) {
  for (const char* line : {"out-of-bounds kernel=blur file=a.cl line=3",
                           "\tOut_Of_Bounds  Kernel = 'blur',  FILE=./a.cl:3  # why",
                           "line=3 file=\"a.cl\" kernel=blur; kind=out-of-bounds"})
    EXPECT_EQ(rule_from(line), "out-of-bounds kernel=blur file=a.cl line=3");
  EXPECT_EQ(rule_from("file=\"my kernels/#1.cl\""), "* file=\"my kernels/#1.cl\"");
}

TEST(Suppressions, ThatCannotBeMeantAreRefusedByLine) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"# fine\n\nleek", "line 3: there is no kind \"leek\"; did you mean leak?"},
      {"fault", "no kind that can be suppressed"},
      {"leak main.c", "before \"main.c\""},
      {"leak kernal=x", "got \"kernal\""},
      {"leak kernel=", "has no value"},
      {"leak kernel= file=a.c", "has no value"},
      {"leak kernel=a kernel=b", "twice"},
      {"leak file='a.c", "not closed"},
      {"leak line=x", "no line number"},
      {"leak kernel=re:(", "line 1"},
      {"leak kernel=\u201cx\u201d", "typographic quote"}};
  for (const auto& [text, words] : cases)
    EXPECT_NE(complaint_about(text).find(words), std::string::npos) << text;
}

TEST(Suppressions, MatchByKindKernelAndTheEndOfAPath) {
  const FileLine place{"/src/lib/blur.cl", 7};
  for (const char* rule : {"*", "mis*", "* kernel=re:lu", "* file=blur.cl", "* file=lib/*.cl:7", "* line=7"})
    EXPECT_TRUE(suppresses(rule, "misaligned", "blur", place)) << rule;
  for (const char* rule :
       {"leak", "* kernel=blu", "* file=ur.cl", "* file=blur.cl:8", "* kernel=blur file=x"})
    EXPECT_FALSE(suppresses(rule, "misaligned", "blur", place)) << rule;
  EXPECT_FALSE(suppresses("*", "fault", "blur", place));
}

TEST(Suppressions, MayBeSavedOnWindows) {
  const testing::Scratch scratch;
  const store::Path path = scratch.path() / "rules";
  std::string wide = "\xff\xfe";
  for (const char letter : std::string("# a\r\nleak file=x.c\r\n")) wide += {letter, '\0'};
  for (const std::string& bytes : {wide, std::string("\xef\xbb\xbf# a\rleak file=x.c")}) {
    store::write_file(path, bytes);
    EXPECT_EQ(read_suppressions(path).rules, (std::vector<Suppression>{{2, "leak", "", "x.c", 0}}));
  }
  store::write_file(path, "leak file=caf\xe9.c\n");
  EXPECT_THROW(read_suppressions(path), InputError);
}

}  // namespace
}  // namespace kautopsy
