// The simulated device. It runs the commands of all streams in the order in which they were given, on a
// thread of its own. The order that the program has asked for is kept apart, for the checks.
#pragma once

#include <condition_variable>
#include <deque>
#include <map>

#include "cudart/commands.h"
#include "cudart/recorder.h"

namespace kautopsy::cudart {

using threads::Clock;

struct Capture;

// What has come before some point of a stream.
struct Position {
  Clock past;
  uint64_t ticket = 0;  // of the last command
  // While it is captured.
  std::shared_ptr<Capture> capture;
  std::vector<cudaGraphNode_t> frontier;
};

struct Stream : Position {
  uint32_t lane = 0;  // its place in a Clock
  uint64_t id = 0;
  unsigned flags = 0;
  int priority = 0;
  probe::StreamRef recorded;
};

// Except where it says otherwise, this is for threads that hold api_mutex().
class Device {
 public:
  Stream& open_stream(unsigned flags);
  void close_stream(Stream& stream);
  // Throws an Error for a handle that is not open.
  Stream& stream(cudaStream_t handle);
  uint32_t take_lane();
  void give_back_lane(uint32_t lane) { free_lanes_.push_back(lane); }

  // Adds it to the stream's capture, if it has one.
  void submit(Stream& stream, Command command);
  // Orders the stream after those that it waits for without being told.
  void join_implicit_streams(Stream& stream);
  // `past` is what it comes after, and gets the command too.
  void enqueue(Stream& stream, uint32_t lane, Clock& past, Command command, const NodePlace* node = nullptr);

  // Each throws an Error if the device has failed.
  void wait_for(const Position& position);
  void wait_for_all();
  // Without waiting: the error is then cudaErrorNotReady.
  void query(const Position& position);
  void reset();

  // For any thread.
  cudaError_t fault() const { return fault_; }

  std::map<cudaLimit, size_t> limits{{cudaLimitStackSize, 1024},
                                     {cudaLimitPrintfFifoSize, size_t{1} << 20},
                                     {cudaLimitMallocHeapSize, size_t{8} << 20}};

 private:
  struct Job {
    Command command;
    threads::TurnRef turn;
    RecordRef record;
    uint64_t stack_size = 0;
    uint64_t heap_size = 0;
  };

  void start();
  void work();
  static cudaError_t perform(const Job& job);
  void await(uint64_t ticket);
  void finish_at_exit();

  std::map<const Stream*, std::unique_ptr<Stream>> streams_;
  Stream* legacy_ = nullptr;
  uint64_t opened_streams_ = 0;
  std::vector<uint64_t> lane_counts_;
  std::vector<uint32_t> free_lanes_;
  Position everything_;
  Clock known_to_host_;
  Clock blocking_;  // all that the legacy stream waits for
  bool has_started_ = false;

  std::mutex queue_mutex_;
  std::condition_variable has_job_;
  std::condition_variable has_finished_;
  std::deque<Job> jobs_;
  uint64_t finished_ = 0;
  std::atomic<cudaError_t> fault_ = cudaSuccess;
};

Device& device();

}  // namespace kautopsy::cudart
