// Reading a tensor: in place on the host, or by a scan on its device whose result comes later.
#pragma once

#include "probe/nonfinite.h"
#include "probe/readouts.h"
#include "torch/bridge/abi.h"

namespace kautopsy::pytorch {

// It holds no reference.
inline probe::MemoryRef storage_of(const abi::Tensor& tensor) {
  return {reinterpret_cast<uintptr_t>(tensor.storage), tensor.storage_size};
}
// It holds a weak one.
probe::MemoryRef refer_to_storage(const abi::Tensor& tensor);

// The bytes of its storage from its first element to its last.
probe::Range span_of(const abi::Tensor& tensor);

// Whether it has numbers that can be read.
bool is_readable(const abi::Tensor& tensor);

class DeviceStream;
struct Readout;

// For a scan whose result is there once its stream has reached the position.
struct Ticket {
  void (*collect)(const Ticket& ticket, Readout& readout) = nullptr;
  std::shared_ptr<const void> result;
  probe::Depth depth;
  DType dtype = DType::unknown;
  uint64_t count = 0;  // of numbers
  uint64_t stamp = 0;
  bool is_conditional = false;
  bool is_recalled = false;  // from the operator that wrote the tensor
  DeviceStream* stream = nullptr;
  uint64_t position = 0;
};

Ticket ticket_for(const abi::Tensor& tensor, probe::Depth depth, std::shared_ptr<const void> result,
                  decltype(Ticket::collect) collect);

struct Readout {
  uint64_t count(Special value) const { return contents ? count_of(value, contents->statistics) : 0; }
  uint64_t nonfinite() const {
    return contents && contents->statistics ? contents->statistics->nonfinite() : 0;
  }
  // The largest magnitude of a finite element; 0 without moments.
  double largest() const;

  std::optional<Contents> contents;
  std::optional<Ticket> ticket;                   // until it is collected
  std::array<std::optional<uint64_t>, 3> firsts;  // by Special; only with Depth::marks, or from a device
};

// Whether its device is to scan it.
bool is_scanned_there(const abi::Tensor& tensor, probe::Depth depth);

// On the host, from a copy if need be. Without moments, the statistics count only what is not finite.
void read_now(const abi::Tensor& tensor, probe::Depth depth, Readout& readout);

// Its elements in row-major order. Throws std::runtime_error if the device does not give them.
std::string packed_copy(const abi::Tensor& tensor);
// The same for all of its storage.
std::string storage_copy(const abi::Tensor& tensor);
// On its device.
char* start_of_storage(const abi::Tensor& tensor);

void poison(const abi::Tensor& tensor);
// Whether the element with this index in row-major order has the mark. Never on a device.
bool is_poison(const abi::Tensor& tensor, uint64_t index);

}  // namespace kautopsy::pytorch
