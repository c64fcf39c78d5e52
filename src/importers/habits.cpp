#include "importers/habits.h"

#include <algorithm>

#include "importers/formats/words.h"

namespace kautopsy::importers {
namespace {

// Ascend numbers the versions of an operator, as in ConcatV2D.
std::string operator_stem(std::string_view type) {
  const std::string stem = plain_word(type);
  for (const std::string_view suffix : {"v2d", "v2", "v3", "ext"}) {
    if (stem.ends_with(suffix) && stem != "conv2d") return stem.substr(0, stem.size() - suffix.size());
  }
  return stem.starts_with("inplace") ? stem.substr(std::string_view("inplace").size()) : stem;
}

bool only_moves(std::string_view stem) {
  return is_among(stem, {"asstrided",   "assign",     "bfloat16",     "broadcastto",
                         "cast",        "cat",        "chunk",        "clone",
                         "concat",      "concatd",    "contiguous",   "copy",
                         "cpu",         "cuda",       "detach",       "double",
                         "expand",      "expandas",   "expanddims",   "flatten",
                         "flip",        "float",      "gather",       "getitem",
                         "half",        "identity",   "indexcopy",    "indexput",
                         "indexselect", "maskedfill", "maskedselect", "memcpyasync",
                         "movedim",     "narrow",     "npu",          "numpy",
                         "pack",        "pad",        "permute",      "repeat",
                         "reshape",     "reshapeas",  "roll",         "scatter",
                         "select",      "setitem",    "slice",        "sliced",
                         "split",       "splitd",     "splitv",       "splitwithsizes",
                         "squeeze",     "stack",      "stridedslice", "stridedsliced",
                         "swapaxes",    "t",          "tensormove",   "tile",
                         "to",          "transdata",  "transpose",    "transposed",
                         "tril",        "triu",       "type",         "typeas",
                         "unbind",      "unflatten",  "unsqueeze",    "viewas",
                         "where"});
}

bool overwrites_first_argument(std::string_view stem) {
  return is_among(stem, {"assign", "bernoulli", "copy", "exponential", "fill", "normal", "random", "uniform",
                         "zero"}) ||
         stem.ends_with("like") || stem.starts_with("new");
}

bool is_argument(const Tensor& tensor, std::string_view name) {
  const std::string_view own = std::string_view(tensor.name).substr(tensor.name.find('.') + 1);
  return own.starts_with(name) && (own.size() == name.size() || own[name.size()] == '.');
}

bool is_receiving_buffer(const Launch& launch, const Tensor& tensor) {
  const std::string_view family = exchange_family(launch.type);
  if (family == "transfer") return plain_word(launch.type).find("send") == std::string::npos;
  if (family == "gather") return is_argument(tensor, "1") || is_argument(tensor, "gather_list");
  if (family == "scatter") return is_argument(tensor, "0") || is_argument(tensor, "tensor");
  if (!is_among(family, {"allgather", "reducescatter", "alltoall"})) return false;
  // PyTorch's take the result first. MindSpore's and Ascend's return it.
  const auto is_first = [](const Tensor& one) {
    return std::ranges::any_of(
        std::array{"0", "output", "output_tensor", "output_tensor_list", "tensor_list"},
        [&](std::string_view name) { return is_argument(one, name); });
  };
  return is_first(tensor) && std::ranges::any_of(launch.tensors, [&](const Tensor& other) {
           return other.role == Role::input && !is_first(other);
         });
}

}  // namespace

Habit habit_of(const Launch& launch) {
  if (launch.is_module) return Habit::computes;
  if (launch.peers)
    return exchange_family(launch.type).find("reduce") != std::string::npos ? Habit::computes : Habit::moves;
  const std::string stem = operator_stem(launch.type);
  if (stem.starts_with("empty") || stem.starts_with("newempty") || stem == "resize") return Habit::allocates;
  if (is_among(stem, {"const", "constant", "fill", "filld", "fills", "fillscalar", "filltensor", "full",
                      "fulllike", "newfull", "scalartensor"}))
    return Habit::fills;
  if (is_among(stem, {"astensor", "data", "fromnumpy", "getnext", "newtensor", "tensor", "variable"}))
    return Habit::uploads;
  if (is_among(stem, {"bitcast", "view"})) return Habit::reinterprets;
  return only_moves(stem) ? Habit::moves : Habit::computes;
}

bool reads(const Launch& launch, const Tensor& tensor) {
  if (tensor.role == Role::output) return false;
  if (launch.is_module || launch.phase == Phase::backward) return true;
  if (launch.peers) return !is_receiving_buffer(launch, tensor);
  return !is_argument(tensor, "out") &&
         (!is_argument(tensor, "0") || !overwrites_first_argument(operator_stem(launch.type)));
}

std::string_view exchange_family(std::string_view type) {
  const std::string word = plain_word(type);
  for (const std::string_view transfer : {"send", "recv", "receive"}) {
    if (word.find(transfer) != std::string::npos) return "transfer";
  }
  for (const std::string_view family :
       {"allreduce", "allgather", "reducescatter", "alltoall", "broadcast", "reduce", "gather", "scatter"}) {
    if (word.find(family) != std::string::npos) return family;
  }
  return {};
}

}  // namespace kautopsy::importers
