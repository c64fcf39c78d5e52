// What a running program works with.
#pragma once

#include "simulator/run/meetings.h"
#include "simulator/run/races.h"
#include "simulator/run/views.h"

namespace kautopsy::simulator {

// One try at a launch, which its workers share.
struct Attempt {
  Launch* launch = nullptr;
  std::vector<View> views;  // by object
  std::vector<Traffic> traffic;
  bool only_addresses = false;
  bool is_in_order = false;  // on one thread
  std::optional<Meetings> meetings;
  std::optional<Races> races;
  std::atomic<bool> is_abandoned = false;  // the programs must run in order instead

  bool has_tool(ToolSet tool) const { return (launch->tools & tool) != 0 && !only_addresses; }
};

// One thread's part of it.
struct Worker {
  Attempt* attempt = nullptr;
  Notes notes;
  uint64_t changes = 0;  // rises whenever memory may have changed
  std::string printed;
};

// Bytes that nothing sets until they are used.
class Room {
 public:
  Room() = default;
  explicit Room(size_t size) : bytes_(static_cast<char*>(::operator new(size + 1, alignment))) {}

  char* get() const { return bytes_.get(); }

 private:
  static constexpr std::align_val_t alignment{64};

  struct Release {
    void operator()(char* bytes) const { ::operator delete(bytes, alignment); }
  };

  std::unique_ptr<char, Release> bytes_;
};

// A program's registers.
class Frame {
 public:
  explicit Frame(Worker& worker)
      : worker_(&worker), kernel_(&worker.attempt->launch->executable->kernel), room_(kernel_->frame_size) {}

  Worker& worker() const { return *worker_; }
  Attempt& attempt() const { return *worker_->attempt; }
  Launch& launch() const { return *attempt().launch; }
  const Kernel& kernel() const { return *kernel_; }
  const RegisterFacts& facts(Register one) const { return kernel_->registers[one]; }

  // Null for no_register.
  template <class T = void>
  T* data(Register one) const {
    return one != no_register ? reinterpret_cast<T*>(room_.get() + facts(one).offset) : nullptr;
  }
  uint64_t bits(Register one, size_t lane) const {
    return bits_at(data(one), width_of(facts(one).lane), lane);
  }
  int64_t integer(Register one, size_t lane) const {
    return integer_at(data(one), width_of(facts(one).lane), lane);
  }
  double number(Register one, size_t lane) const { return number_at(data(one), facts(one).lane, lane); }

  uint32_t number_of(const Instruction& instruction) const {
    return static_cast<uint32_t>(&instruction - kernel_->code.data());
  }
  Spot spot(const Instruction& instruction, size_t lane) const {
    return {number_of(instruction), static_cast<uint32_t>(lane), program};
  }

  uint64_t program = 0;

 private:
  Worker* worker_;
  const Kernel* kernel_;
  Room room_;
};

}  // namespace kautopsy::simulator
