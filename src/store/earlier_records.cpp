#include "store/earlier_records.h"

#include "store/operator_schema.h"

namespace kautopsy::store {

struct EarlierNames {
  std::string type;
  std::string name;
  std::vector<std::string> originals;
};

struct EarlierTensor {
  Tensor tensor;
  uint64_t address = 0;
  std::optional<uint32_t> word;
};

struct EarlierOperator : Operator {
  EarlierNames names;
  std::vector<EarlierTensor> placed;
};

struct EarlierFault : ReportedFault {
  std::vector<EarlierTensor> placed;
};

// clang-format off
template <> struct Schema<EarlierNames> : Fields<0, &EarlierNames::type, &EarlierNames::name,
    &EarlierNames::originals> {};
template <> struct Schema<EarlierTensor> : Fields<0, &EarlierTensor::tensor, &EarlierTensor::address,
    &EarlierTensor::word> {};
template <> struct Schema<EarlierOperator> : Fields<35, &Operator::id, &EarlierOperator::names,
    &Operator::task_key, &Operator::model, &EarlierOperator::placed, &Operator::block, &Operator::tiling_key,
    &Operator::tiling_data, &Operator::text, &Operator::kernel, &Operator::binary, &Operator::start_address,
    &Operator::core_type, &Operator::block_count> {};
template <> struct Schema<EarlierFault> : Fields<36, &ReportedFault::incident, &ReportedFault::key,
    &ReportedFault::code, &ReportedFault::message, &ReportedFault::block, &EarlierFault::placed,
    &ReportedFault::binary, &ReportedFault::binary_problem> {};
// clang-format on

namespace {

std::vector<Tensor> with_addresses(std::vector<EarlierTensor>& placed) {
  std::vector<Tensor> tensors;
  for (EarlierTensor& one : placed) {
    Tensor& tensor = tensors.emplace_back(std::move(one.tensor));
    tensor.address = one.address;
    tensor.address_word = one.word;
  }
  return tensors;
}

}  // namespace

std::vector<Operator> operators_in(Segment& segment) {
  std::vector<Operator> operators = segment.all<Operator>();
  for (EarlierOperator& earlier : segment.all<EarlierOperator>()) {
    earlier.level = OperatorLevel::device;
    earlier.type = std::move(earlier.names.type);
    earlier.name = std::move(earlier.names.name);
    earlier.originals = std::move(earlier.names.originals);
    earlier.tensors = with_addresses(earlier.placed);
    operators.push_back(std::move(static_cast<Operator&>(earlier)));
  }
  return operators;
}

std::vector<ReportedFault> reported_faults_in(Segment& segment) {
  std::vector<ReportedFault> faults = segment.all<ReportedFault>();
  for (EarlierFault& earlier : segment.all<EarlierFault>()) {
    earlier.tensors = with_addresses(earlier.placed);
    faults.push_back(std::move(static_cast<ReportedFault&>(earlier)));
  }
  return faults;
}

}  // namespace kautopsy::store
