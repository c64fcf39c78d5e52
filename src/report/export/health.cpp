#include "report/export/health.h"

#include <fmt/format.h>

#include <array>
#include <bit>
#include <cmath>
#include <protozero/pbf_writer.hpp>

#include "base/printable.h"
#include "report/export/csv.h"

namespace kautopsy::report {
namespace {

// The fields of TensorBoard's Event, Summary and Summary.Value.
enum EventField : uint8_t { wall_time_field = 1, step_field = 2, file_version_field = 3, summary_field = 5 };
enum SummaryField : uint8_t { value_field = 1, tag_field = 1, simple_value_field = 2 };

double seconds_of(uint64_t time_ns) { return static_cast<double>(time_ns) / 1e9; }

// CRC-32C, turned and offset as TFRecord has it.
uint32_t masked_checksum(std::string_view bytes) {
  static constexpr auto table = [] {
    std::array<uint32_t, 256> remainders{};
    for (uint32_t byte = 0; byte < remainders.size(); ++byte) {
      uint32_t rest = byte;
      for (int bit = 0; bit < 8; ++bit) rest = (rest >> 1) ^ ((rest & 1) != 0 ? 0x82f63b78 : 0);
      remainders.at(byte) = rest;
    }
    return remainders;
  }();
  uint32_t sum = UINT32_MAX;
  for (const char byte : bytes) sum = table.at((sum ^ static_cast<uint8_t>(byte)) & 0xff) ^ (sum >> 8);
  return std::rotr(~sum, 15) + 0xa282ead8;
}

template <class Number>
std::string little_endian(Number number) {
  static_assert(std::endian::native == std::endian::little);
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string framed(const std::string& event) {
  const std::string length = little_endian<uint64_t>(event.size());
  return length + little_endian(masked_checksum(length)) + event + little_endian(masked_checksum(event));
}

}  // namespace

std::string health_csv_rows(const analysis::Recording& recording, const StepHealth& step) {
  // A spreadsheet takes "-inf" and "-nan" for formulas.
  const auto cell = [](std::optional<double> number) -> std::string {
    if (number && !std::isfinite(*number))
      return std::isnan(*number) ? "nan" : text_cell(*number > 0 ? "inf" : "-inf");
    return number ? fmt::format("{:.9g}", *number) : "";
  };
  const Process& process = *recording.process;
  const std::string start =
      fmt::format("{},{},{},{:.3f},{},{},{},{},", process.pid,
                  process.rank ? fmt::to_string(*process.rank) : "", step.step, seconds_of(step.time_ns),
                  cell(step.loss), cell(step.loss_scale), step.is_skipped ? 1 : 0, step.skipped_so_far);
  std::string rows;
  for (const ParameterNorms& norms : step.norms) {
    rows +=
        fmt::format("{}{},{},{},{}\n", start, text_cell(analysis::parameter_name(recording, norms.parameter)),
                    cell(norms.weight), cell(norms.gradient), cell(norms.update));
  }
  return rows.empty() ? start + ",,,\n" : rows;
}

std::string first_tensorboard_event(uint64_t time_ns) {
  std::string event;
  protozero::pbf_writer writer(event);
  writer.add_double(wall_time_field, seconds_of(time_ns));
  writer.add_string(file_version_field, "brain.Event:2");
  return framed(event);
}

std::string tensorboard_event(const analysis::Recording& recording, const StepHealth& step) {
  std::string summary;
  protozero::pbf_writer values(summary);
  const auto add = [&](const std::string& tag, std::optional<double> number) {
    if (!number) return;
    protozero::pbf_writer value(values, value_field);
    value.add_string(tag_field, tag);
    value.add_float(simple_value_field, static_cast<float>(*number));
  };
  add("training/loss", step.loss);
  add("training/loss_scale", step.loss_scale);
  if (step.loss_scale) add("training/skipped_steps", static_cast<double>(step.skipped_so_far));
  for (const ParameterNorms& norms : step.norms) {
    const std::string name = printable(analysis::parameter_name(recording, norms.parameter));
    add("weight_norm/" + name, norms.weight);
    add("gradient_norm/" + name, norms.gradient);
    add("update_norm/" + name, norms.update);
  }
  std::string event;
  protozero::pbf_writer writer(event);
  writer.add_double(wall_time_field, seconds_of(step.time_ns));
  writer.add_int64(step_field, static_cast<int64_t>(step.step));
  writer.add_message(summary_field, summary);
  return framed(event);
}

}  // namespace kautopsy::report
