#include <fmt/core.h>
#include <unzip.h>
#include <zlib.h>

#include <map>
#include <memory>

#include "config/values.h"
#include "importers/formats/bounds.h"
#include "importers/formats/pickle.h"
#include "importers/formats/tensor_files.h"
#include "importers/formats/words.h"

namespace kautopsy::importers {
namespace {

uint64_t member_checksum(std::string_view member) {
  uint64_t checksum = 0;
  for_each_mapped_piece(member, [&](std::string_view piece) {
    checksum = crc32_z(checksum, reinterpret_cast<const Bytef*>(piece.data()), piece.size());
  });
  return checksum;
}

// By their names below the archive's one folder. PyTorch never compresses them.
std::map<std::string, std::string_view> archive_members(const Path& path, std::string_view bytes) {
  constexpr size_t most_members = 64;
  const auto damaged = [] { return InputError("its archive is truncated or damaged"); };
  const std::unique_ptr<void, int (*)(unzFile)> archive(unzOpen64(path.c_str()), unzClose);
  if (!archive) throw damaged();
  std::map<std::string, std::string_view> members;
  int status = unzGoToFirstFile(archive.get());
  for (size_t count = 0; status == UNZ_OK; status = unzGoToNextFile(archive.get())) {
    if (++count > most_members) throw InputError("it holds many tensors, not one");
    unz_file_info64 info{};
    std::string name(max_name_size, '\0');
    if (unzGetCurrentFileInfo64(archive.get(), &info, name.data(), name.size(), nullptr, 0, nullptr, 0) !=
            UNZ_OK ||
        unzOpenCurrentFile(archive.get()) != UNZ_OK)
      throw damaged();
    if (info.compression_method != 0) throw InputError("its archive is compressed, which PyTorch's are not");
    name.resize(std::min<size_t>(info.size_filename, name.size()));
    const std::string_view member =
        slice(bytes, unzGetCurrentFileZStreamPos64(archive.get()), info.uncompressed_size, "a member");
    unzCloseCurrentFile(archive.get());
    // PyTorch can be told to write zeros instead.
    if (info.crc != 0 && info.crc != member_checksum(member))
      throw InputError("it is damaged: a checksum does not match");
    members[name.substr(name.find('/') + 1)] = member;
  }
  if (status != UNZ_END_OF_LIST_OF_FILE || !members.contains("data.pkl")) throw damaged();
  return members;
}

// Looks through the calls that make a parameter or a subclass.
const PickledValue& rebuilding_arguments(const PickledValue& root, bool& names_its_type) {
  constexpr int most_wrappers = 4;
  const PickledValue* call = &root;
  for (int depth = 0; depth < most_wrappers && call->kind == PickledValue::Kind::call; ++depth) {
    const PickledValue* callee = &call->at(0);
    const PickledValue* arguments = &call->at(1);
    if (callee->text.starts_with("_rebuild_from_type")) {
      callee = &arguments->at(0);
      arguments = &arguments->at(2);
    }
    if (callee->text.starts_with("_rebuild_parameter")) {
      call = &arguments->at(0);
      continue;
    }
    if (!is_among(callee->text,
                  {"_rebuild_tensor", "_rebuild_tensor_v2", "_rebuild_tensor_v3", "_rebuild_npu_tensor"})) {
      throw InputError(fmt::format("it holds no plain tensor, but a call of {}.{}, which is not run",
                                   shortened(callee->module), shortened(callee->text)));
    }
    names_its_type = callee->text.ends_with("v3");
    return *arguments;
  }
  throw InputError("it holds no single tensor");
}

uint64_t pickled_size(const PickledValue& value) {
  if (value.kind != PickledValue::Kind::integer || value.integer < 0)
    throw InputError("a size or stride in it is no whole number");
  return value.integer;
}

ElementType pickled_type(std::string_view name) {
  constexpr std::string_view suffix = "Storage";
  const ElementType type =
      element_type_named(name.ends_with(suffix) ? name.substr(0, name.size() - suffix.size()) : name);
  if (type.bits < 8) throw InputError(fmt::format("its type {} is not supported", shortened(name)));
  return type;
}

// The arguments are a storage, an offset, a shape, strides, two about gradients, perhaps a type, and flags.
// The storage's id is "storage", its type, its key, its device and its size.
StoredTensor rebuilt_tensor(const PickledValue& root,
                            const std::function<std::string_view(std::string_view key)>& storage_named) {
  bool names_its_type = false;
  const PickledValue& arguments = rebuilding_arguments(root, names_its_type);
  const PickledValue& storage = arguments.at(0).at(0);
  const size_t flags = names_its_type ? 7 : 6;
  if (arguments.items.size() > flags && !arguments.at(flags).items.empty())
    throw InputError("it is a negated or conjugated view, which is not supported");
  StoredTensor tensor{.type = pickled_type(names_its_type ? arguments.at(6).text : storage.at(1).text)};
  bool is_packed = true;
  for (const PickledValue* length : arguments.at(2).items) {
    tensor.strides.push_back({pickled_size(arguments.at(3).at(tensor.shape.size()))});
    tensor.shape.push_back(pickled_size(*length));
  }
  const std::vector<Stride> packed = packed_strides(tensor.shape);
  for (size_t axis = 0; axis < packed.size(); ++axis)
    is_packed = is_packed && (tensor.shape[axis] == 1 || tensor.strides[axis].stride == packed[axis].stride);
  if (is_packed) tensor.strides.clear();

  const std::string_view stored = storage_named(storage.at(2).text);
  const uint64_t skipped =
      std::min<uint64_t>(pickled_size(arguments.at(1)), stored.size()) * tensor.type.bits / 8;
  tensor.bytes = stored.substr(std::min<uint64_t>(skipped, stored.size()));
  return tensor;
}

// Pickles of a magic number, a version, the machine, the object and the storages' keys; then each storage.
StoredTensor parse_older_torch_file(std::string_view bytes) {
  constexpr std::string_view magic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
  if (bytes.substr(0, 32).find(magic) == std::string_view::npos)
    throw InputError("it is truncated, or no file of torch.save()");
  for (int skipped = 0; skipped < 3; ++skipped) static_cast<void>(Pickle(bytes));
  const Pickle object(bytes);
  const Pickle keys(bytes);
  return rebuilt_tensor(object.root(), [&](std::string_view key) {
    if (keys.root().items.size() != 1 || keys.root().at(0).text != key)
      throw InputError("it holds no single tensor");
    return bytes.substr(slice(bytes, 0, sizeof(uint64_t), "the storage's size").size());
  });
}

}  // namespace

StoredTensor parse_torch_file(const Path& path, std::string_view bytes) {
  if (!bytes.starts_with("PK")) return parse_older_torch_file(bytes);
  auto members = archive_members(path, bytes);
  if (members["byteorder"] == "big") throw InputError("it is big-endian, which is not supported");
  const Pickle pickle(members["data.pkl"]);
  return rebuilt_tensor(pickle.root(), [&](std::string_view key) {
    const auto storage = members.find(fmt::format("data/{}", key));
    if (storage == members.end()) throw InputError("its archive lacks the tensor's data");
    return storage->second;
  });
}

}  // namespace kautopsy::importers
