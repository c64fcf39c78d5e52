// What no OpenCL kernel can produce: types beyond NumPy's, unfinished tensors, and odd names and shapes.
#include <fcntl.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "report/export/arrays.h"
#include "report/export/csv.h"
#include "scratch.h"
#include "store/tensor_folder.h"

namespace kautopsy::report {
namespace {

class ExportedArray : public ::testing::Test {
 protected:
  SavedArray saved(DType dtype, std::vector<uint64_t> shape, std::string_view bytes,
                   bool is_unfinished = false) const {
    store::Hasher hasher;
    hasher.append(bytes);
    const Contents contents{.hash = hasher.hash(), .is_saved = true, .is_unfinished = is_unfinished};
    store::TensorFolder::Writer writer(store::TensorFolder(folder_.tensors()), [](uint64_t) {});
    writer.append(bytes);
    writer.publish(contents.hash);
    return {{"x", folder_, {}, {.dtype = dtype, .shape = std::move(shape)}, "after", contents}, [] {}};
  }

  std::string written_by(const std::function<void(store::File&)>& write) const {
    store::File file(folder_.path / "out", O_WRONLY | O_CREAT | O_TRUNC);
    write(file);
    return store::read_file(folder_.path / "out", mebibyte);
  }

  std::string npy_of(const SavedArray& array) const {
    return written_by([&](store::File& file) { write_npy(array, file, [] {}); });
  }

 private:
  testing::Scratch scratch_;
  store::ProcessFolder folder_{scratch_.path()};
};

TEST_F(ExportedArray, KeepsTheBitsOfTypesThatAFormatLacks) {
  const std::string npy = npy_of(saved(DType::bfloat16, {}, "ab"));
  EXPECT_TRUE(npy.substr(10).starts_with("{'descr': '|V2', 'fortran_order': False, 'shape': (), }"));
  EXPECT_EQ(npy.substr(127), "\nab");
  EXPECT_EQ(npy_file_name("x", DType::bfloat16), "x.bfloat16.npy");

  Safetensors arrays;
  arrays.add("a", saved(DType::float8_e4m3fn, {3}, "abc"));
  arrays.add("b", saved(DType::complex128, {1}, "0123456789abcdef"));
  arrays.add("c", saved(DType::bfloat16, {2, 0}, ""));
  const std::string file = written_by([&](store::File& out) { arrays.write(out, [] {}); });
  EXPECT_TRUE(
      file.substr(8).starts_with(R"({"b.complex128":{"dtype":"F64","shape":[1,2],"data_offsets":[0,16]},)"
                                 R"("c":{"dtype":"BF16","shape":[2,0],"data_offsets":[16,16]},)"
                                 R"("a":{"dtype":"F8_E4M3","shape":[3],"data_offsets":[16,19]}})"));
  EXPECT_EQ(file.substr(8 + static_cast<unsigned char>(file[0])), "0123456789abcdefabc");
}

TEST_F(ExportedArray, HasOnlyTheWholeElementsOfAnUnfinishedTensor) {
  const std::string npy = npy_of(saved(DType::float32, {4, 4}, "0123456789", true));
  EXPECT_NE(npy.find("'shape': (2,)"), std::string::npos);
  EXPECT_EQ(npy.substr(128), "01234567");
}

TEST_F(ExportedArray, MustFitItsShape) {
  EXPECT_THROW(saved(DType::int8, {3}, "ab"), InputError);
  EXPECT_THROW(saved(DType::int8, {1}, "ab"), InputError);
  EXPECT_THROW(saved(DType::int8, {uint64_t{1} << 63, 2}, ""), InputError);
  EXPECT_THROW(saved(DType::int8, std::vector<uint64_t>(100, 1), "a"), InputError);
  EXPECT_THROW(saved(DType::unknown, {1}, "a"), InputError);
}

TEST(ExportedText, StaysTextInASpreadsheet) {
  for (const std::string plain : {"", "gemm", "_x", "blocks.7.attn", "decoder1", "max", "[3]"})
    EXPECT_EQ(text_cell(plain), plain);
  for (const std::string risky :
       {"=1+1", "+x", "-x", "@x", "1e5", "007", "3/4", "TRUE", "Sept2", "mar-1", "'x", "＝1"})
    EXPECT_EQ(text_cell(risky), "'" + risky);
  EXPECT_EQ(text_cell(" =1"), R"("' =1")");
  EXPECT_EQ(text_cell("a,\"b\""), R"("a,""b""")");
  EXPECT_EQ(text_cell("a\r\n=1\t\x1b"), R"(a\r\n=1\t\x1b)");
  EXPECT_EQ(text_cell("a;=1;b"), R"("a\x3b=1;b")");
}

}  // namespace
}  // namespace kautopsy::report
