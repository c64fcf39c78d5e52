#include "model/type_names.h"

#include <gtest/gtest.h>

namespace kautopsy {
namespace {

TEST(TypeNames, OnlyBuiltInTypesAreDecoded) {
  const auto decoded = [](const char* type) {
    Parameter parameter{.type = type};
    decode_type_name(parameter);
    return std::pair(parameter.dtype, parameter.lanes);
  };
  EXPECT_EQ(decoded("float*"), std::pair(DType::float32, 1U));
  EXPECT_EQ(decoded("unsigned short *"), std::pair(DType::uint16, 1U));
  EXPECT_EQ(decoded("half16"), std::pair(DType::float16, 16U));
  for (const char* other : {"real", "int32_t", "float64", "int32", "image2d_t", ""})
    EXPECT_EQ(decoded(other).first, DType::unknown) << other;
}

TEST(TypeNames, AnAliasIsDecodedIfJustOneMeaningFits) {
  TypeAliases aliases;
  aliases.add_source(R"(
    #ifdef WIDE
    typedef double real;
    typedef int either;
    typedef int mixed;
    #else
    typedef float real;  // typedef int real;
    typedef float either;
    typedef struct { float x; } mixed;
    #endif
    # define INDEX unsigned long int
    typedef const INDEX index_t; typedef real length_t;
    typedef POINT point;
    typedef enum {LOW, HIGH = 4}level;
    typedef float* pointer;
    typedef loop loop;
  )");
  aliases.add_options("-w -D POINT=float3");
  const auto decoded = [&](const char* type, size_t size) {
    Parameter parameter{.type = type};
    aliases.decode(parameter, size);
    return parameter.dtype;
  };
  EXPECT_EQ(decoded("length_t", 4), DType::float32);
  EXPECT_EQ(decoded("length_t", 8), DType::float64);
  EXPECT_EQ(decoded("index_t", 8), DType::uint64);
  EXPECT_EQ(decoded("point", 16), DType::float32);
  EXPECT_EQ(decoded("level", 4), DType::int32);
  EXPECT_EQ(decoded("real", 2), DType::unknown);
  for (const char* other : {"either", "mixed", "pointer", "loop", "absent"})
    EXPECT_EQ(decoded(other, 4), DType::unknown) << other;
}

}  // namespace
}  // namespace kautopsy
