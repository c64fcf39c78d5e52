// Scenarios for the C API: `c_api NAME [ARGUMENT]`. Each checks the statuses that it gets, and
// test_c_api.py checks what was recorded.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dirent.h>
#include <kautopsy/kautopsy.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cfenv>
#include <cinttypes>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string>
#include <thread>
#include <vector>

#define EXPECT(condition) expect(condition, __LINE__)
#define OK(call) EXPECT((call) == KAUTOPSY_OK)
#define FAILS(error, call) EXPECT((call) == KAUTOPSY_ERROR_##error && *kautopsy_last_error() != '\0')

namespace {

const char* argument = "";

void expect(bool condition, int line) {
  if (condition) return;
  std::printf("line %d failed; the last error: %s\n", line, kautopsy_last_error());
  std::exit(3);
}

kautopsy_key key(uint64_t task) { return {.device = 2, .stream = 3, .task = task}; }

kautopsy_key sub_key(uint64_t task, uint32_t context, uint32_t thread) {
  return {2, KAUTOPSY_KEY_HAS_CONTEXT | KAUTOPSY_KEY_HAS_THREAD, 3, task, context, thread};
}

// Device addresses are host addresses here, and the lowest cannot be read.
int32_t read_host(void* /*user*/, uint32_t /*device*/, uint64_t address, void* destination, size_t size) {
  if (address < 4096) return -14;
  std::memcpy(destination, reinterpret_cast<void*>(address), size);  // NOLINT(performance-no-int-to-ptr)
  return 0;
}

void use_device(kautopsy_read_function read) {
  const kautopsy_device device{sizeof device, 2, "mock", read, nullptr};
  OK(kautopsy_describe_device(&device));
}

uint64_t address_of(const void* data) { return reinterpret_cast<uint64_t>(data); }

constexpr uint64_t four = 4;
using Four = std::array<float, four>;

kautopsy_tensor floats(uint32_t role, uint64_t address, const uint64_t* length = &four) {
  return {sizeof(kautopsy_tensor), role, KAUTOPSY_DTYPE_FLOAT32, 1, length, address};
}

kautopsy_status record(kautopsy_key at, const char* name, uint64_t model = 0,
                       const std::vector<kautopsy_tensor>& tensors = {},
                       const kautopsy_block* block = nullptr) {
  const kautopsy_operator op{sizeof op, 0, "Type", name, nullptr};
  const kautopsy_task task{sizeof task, static_cast<uint32_t>(tensors.size()), at, &op, tensors.data(), model,
                           block};
  return kautopsy_record_task(&task);
}

std::string name_at(kautopsy_key at) {
  std::array<char, 32> name{};
  kautopsy_find_task(&at, name.data(), name.size());
  return name.data();
}

uint64_t begin(kautopsy_key at) {
  uint64_t launch = 0;
  OK(kautopsy_begin_launch(&at, &launch, nullptr));
  return launch;
}

kautopsy_status fault(kautopsy_key at, int64_t code = 7, uint64_t launch = 0,
                      uint32_t kind = KAUTOPSY_FAULT_ERROR) {
  const kautopsy_fault report{sizeof report, kind, at, code, nullptr, launch};
  return kautopsy_report_fault(&report);
}

kautopsy_status deliver(uint64_t launch, uint32_t moment, uint64_t tensor, const void* data, size_t size,
                        uint64_t offset = 0) {
  const kautopsy_chunk chunk{sizeof chunk, moment, tensor, offset, data, size};
  return kautopsy_deliver(launch, &chunk);
}

size_t entries_in(const char* folder) {
  DIR* entries = opendir(folder);
  if (entries == nullptr) std::abort();
  size_t count = 0;
  while (readdir(entries) != nullptr) ++count;
  closedir(entries);
  return count;
}

void off() {
  const size_t files = entries_in("/proc/self/fd");
  const size_t threads = entries_in("/proc/self/task");
  use_device(read_host);
  OK(record(key(1), "ignored"));
  EXPECT(begin(key(1)) == 0 && kautopsy_get_switches() == 0);
  OK(deliver(0, KAUTOPSY_BEFORE, 0, "", 1));
  OK(fault(key(1)));
  OK(kautopsy_end_launch(0));
  OK(kautopsy_end_dump());
  FAILS(NOT_RECORDING, kautopsy_set_switches(KAUTOPSY_SWITCH_STATS, 1));
  const kautopsy_key ignored = key(1);
  const kautopsy_task* task = nullptr;
  FAILS(NOT_RECORDING, kautopsy_get_task(&ignored, sizeof(kautopsy_tensor), &task));
  FAILS(INVALID_ARGUMENT, kautopsy_record_task(nullptr));
  FAILS(CONFIG, kautopsy_start_dump("missing.json"));
  std::puts(kautopsy_last_error());
  FAILS(CONFIG, kautopsy_start_dump(argument));
  std::puts(kautopsy_last_error());
  struct sigaction handler{};
  sigaction(SIGSEGV, nullptr, &handler);
  EXPECT(handler.sa_handler == SIG_DFL && kautopsy_get_switches() == 0);
  EXPECT(entries_in("/proc/self/fd") == files && entries_in("/proc/self/task") == threads);
}

void null_arguments() {
  const kautopsy_key one = key(1);
  uint64_t handle = 0;
  for (const kautopsy_status status :
       {kautopsy_describe_device(nullptr), kautopsy_add_binary(nullptr, 1, &handle),
        kautopsy_add_binary("", 1, nullptr), kautopsy_record_task(nullptr),
        kautopsy_update_task(&one, nullptr), kautopsy_update_task(nullptr, nullptr),
        kautopsy_change_keys(1, &one, nullptr, 1), kautopsy_find_task(&one, nullptr, 9),
        kautopsy_get_task(&one, sizeof(kautopsy_tensor), nullptr),
        kautopsy_begin_launch(nullptr, &handle, nullptr), kautopsy_begin_launch(&one, nullptr, nullptr),
        kautopsy_deliver(1, nullptr), kautopsy_report_fault(nullptr), kautopsy_push_range(nullptr),
        kautopsy_start_dump(nullptr), kautopsy_subscribe(nullptr, nullptr, &handle),
        record(one, "op", 0, {{}})})
    FAILS(INVALID_ARGUMENT, status);
}

void bad_tensors() {
  const auto record_with = [](const auto& spoil) {
    kautopsy_tensor tensor = floats(KAUTOPSY_ROLE_INPUT, 64);
    spoil(tensor);
    return record(key(1), "op", 0, {tensor});
  };
  static constexpr uint64_t huge = UINT64_MAX / 2;
  static constexpr int64_t backwards = -1000;
  FAILS(INVALID_ARGUMENT, record_with([](auto& tensor) { tensor.struct_size = 8; }));
  FAILS(INVALID_ARGUMENT, record_with([](auto& tensor) { tensor.role = 0; }));
  FAILS(INVALID_ARGUMENT, record_with([](auto& tensor) { tensor.dtype = 99; }));
  FAILS(INVALID_ARGUMENT, record_with([](auto& tensor) { tensor.shape = nullptr; }));
  FAILS(INVALID_ARGUMENT, record_with([](auto& tensor) { tensor.shape = &huge; }));
  FAILS(INVALID_ARGUMENT, record_with([](auto& tensor) { tensor.strides = &backwards; }));
  FAILS(INVALID_ARGUMENT, record_with([](auto& tensor) { tensor.flags = KAUTOPSY_TENSOR_ADDRESS_IN_BLOCK; }));
  FAILS(LIMIT, record_with([](auto& tensor) { tensor.rank = 1'000'000; }));
  EXPECT(name_at(key(1)).empty());
}

void nonsense() {
  null_arguments();
  bad_tensors();
  FAILS(LIMIT, record(key(1), std::string(5000, 'x').c_str()));
  const kautopsy_block endless{sizeof endless, KAUTOPSY_MEMORY_HOST, SIZE_MAX, "", 0};
  FAILS(LIMIT, record(key(1), "op", 0, {}, &endless));
  FAILS(INVALID_ARGUMENT, record({.flags = 64}, "op"));
  FAILS(INVALID_ARGUMENT, fault(key(1), 1, 0, 9));
  FAILS(INVALID_ARGUMENT, kautopsy_set_switches(KAUTOPSY_SWITCH_RECORDING, 0));
  FAILS(OUT_OF_ORDER, kautopsy_pop_range());
  for (const auto call :
       {kautopsy_unload_model, kautopsy_remove_binary, kautopsy_end_launch, kautopsy_unsubscribe})
    FAILS(UNKNOWN_HANDLE, call(12345));

  const Four data{};
  OK(record(key(1), "op", 0, {floats(KAUTOPSY_ROLE_INPUT, 64)}));
  const uint64_t launch = begin(key(1));
  FAILS(INVALID_ARGUMENT, deliver(launch, KAUTOPSY_BEFORE, 1, data.data(), 4));
  FAILS(INVALID_ARGUMENT, deliver(launch, KAUTOPSY_BEFORE, 0, data.data(), 17));
  FAILS(INVALID_ARGUMENT, deliver(launch, KAUTOPSY_BEFORE, 0, nullptr, 4));
  FAILS(INVALID_ARGUMENT, deliver(launch, 3, 0, data.data(), 4));
  FAILS(OUT_OF_ORDER, deliver(launch, KAUTOPSY_BEFORE, 0, data.data(), 4, 8));
  OK(deliver(launch, KAUTOPSY_BEFORE, 0, data.data(), sizeof data));
  OK(kautopsy_end_launch(launch));
  FAILS(UNKNOWN_HANDLE, kautopsy_end_launch(launch));
  EXPECT(std::string(kautopsy_status_name(KAUTOPSY_ERROR_LIMIT)) == "KAUTOPSY_ERROR_LIMIT");
  EXPECT(kautopsy_status_name(-5) != nullptr);
}

void other_versions() {
  struct Newer {
    kautopsy_tensor known;
    uint64_t unknown = UINT64_MAX;
  };
  std::array<Newer, 2> tensors{{{floats(KAUTOPSY_ROLE_INPUT, 64)}, {floats(KAUTOPSY_ROLE_OUTPUT, 128)}}};
  for (Newer& tensor : tensors) tensor.known.struct_size = sizeof tensor;
  const kautopsy_operator op{offsetof(kautopsy_operator, name), 0, "Older", "beyond its size", nullptr};
  const kautopsy_task task{.struct_size = offsetof(kautopsy_task, model),
                           .tensor_count = 2,
                           .key = key(1),
                           .op = &op,
                           .tensors = &tensors[0].known,
                           .model = 9,
                           .binary = 9};
  OK(kautopsy_record_task(&task));
  OK(kautopsy_end_launch(begin(key(1))));
}

void keys() {
  OK(record(key(1), "stale"));
  OK(record(key(1), "first", 10));
  OK(record(key(2), "second", 10));
  EXPECT(name_at(key(1)) == "first");
  OK(record(key(1), "passing"));
  const uint64_t launch = begin(key(1));
  EXPECT(name_at(key(1)) == "passing");
  OK(kautopsy_end_launch(launch));
  EXPECT(name_at(key(1)) == "first");

  const std::array from{key(1), key(2)};
  const std::array to{key(2), key(1)};
  FAILS(KEY_IN_USE, kautopsy_change_keys(10, from.data(), to.data(), 1));
  OK(kautopsy_change_keys(10, from.data(), to.data(), 2));
  EXPECT(name_at(key(1)) == "second" && name_at(key(2)) == "first");
  OK(record(key(2), "later model", 11));
  EXPECT(name_at(key(2)) == "later model");
  OK(kautopsy_unload_model(11));
  EXPECT(name_at(key(2)) == "first");

  OK(record(sub_key(2, 5, 0), "part", 10));
  EXPECT(name_at(sub_key(2, 5, 0)) == "part" && name_at(sub_key(2, 5, 1)) == "first");
  OK(record(key(3), "aged"));
  for (uint64_t task = 100; task < 70'000; ++task) OK(record(key(task), "filler"));
  FAILS(UNKNOWN_TASK, fault(key(3)));
  OK(fault(sub_key(2, 5, 0)));
  OK(kautopsy_unload_model(10));
  FAILS(UNKNOWN_TASK, fault(key(2)));
}

void several_launches() {
  OK(record(key(1), "looped", 1));
  OK(kautopsy_end_launch(begin(key(1))));
  begin(key(1));
  const uint64_t last = begin(key(1));
  OK(fault(key(1), 1));
  for (int repeat = 0; repeat < 3; ++repeat) OK(fault(key(1), -2, last));
}

void keys_in_flight() {
  OK(record(key(1), "running", 1));
  begin(key(1));
  OK(record(key(1), "idle", 2));
  OK(fault(key(1)));

  OK(record(key(2), "unloaded", 3));
  const uint64_t unloaded = begin(key(2));
  OK(kautopsy_unload_model(3));
  OK(fault(key(2)));

  OK(record(key(3), "misnamed"));
  begin(key(3));
  OK(fault(key(3), 7, unloaded));
}

void killed_with_open_launch() {
  OK(record(key(1), "open", 0, {floats(KAUTOPSY_ROLE_OUTPUT, 64)}));
  begin(key(1));
  std::_Exit(0);
}

void fault_and_live_on() {
  use_device(read_host);
  const std::array<float, 6> matrix{0, 1, 2, 3, 4, 5};
  const Four moved{9, 9, 9, 9};
  std::array<uint64_t, 2> words{64, 5};
  const kautopsy_block block{sizeof block, KAUTOPSY_MEMORY_HOST, sizeof words, nullptr,
                             address_of(words.data())};
  const std::array<uint64_t, 2> shape{3, 2};
  const std::array<int64_t, 2> strides{1, 3};
  std::vector tensors{floats(KAUTOPSY_ROLE_INPUT, address_of(matrix.data()), shape.data()),
                      floats(KAUTOPSY_ROLE_INPUT, 64), floats(KAUTOPSY_ROLE_OUTPUT, 128)};
  tensors[0].rank = 2;
  tensors[0].strides = strides.data();
  tensors[1].flags = KAUTOPSY_TENSOR_ADDRESS_IN_BLOCK;
  OK(record(sub_key(7, 4, 9), "evil\x1b[2J", 0, tensors, &block));
  begin(sub_key(7, 4, 9));
  words[0] = address_of(moved.data());
  OK(kautopsy_set_switches(KAUTOPSY_SWITCH_FAULT_DUMPS, std::strcmp(argument, "no dumps") != 0));
  std::thread([] { OK(fault(sub_key(7, 4, 9), 0x1'0000'0001)); }).join();
  while (std::getchar() != EOF) {
  }
}

void stuck_device() {
  use_device([](void*, uint32_t, uint64_t, void*, size_t) { return std::getchar(); });
  OK(record(key(1), "stuck", 0, {floats(KAUTOPSY_ROLE_INPUT, 64)}));
  OK(fault(key(1)));
}

// The first ends with its dump, the second with its launch and the third with the process.
void unfinished() {
  const Four data{1, 2, 3, 4};
  const auto begin_and_deliver_part = [&] {
    OK(record(key(1), "cut", 0, {floats(KAUTOPSY_ROLE_OUTPUT, 64)}));
    const uint64_t launch = begin(key(1));
    OK(deliver(launch, KAUTOPSY_AFTER, 0, data.data(), 10));
    return launch;
  };
  OK(kautopsy_set_step(5));
  OK(kautopsy_push_range("before the recording"));
  OK(kautopsy_start_dump(argument));
  OK(kautopsy_pop_range());
  const uint64_t first = begin_and_deliver_part();
  OK(kautopsy_end_dump());
  OK(deliver(first, KAUTOPSY_AFTER, 0, data.data(), 6, 10));
  OK(kautopsy_start_dump(argument));
  OK(kautopsy_end_launch(begin_and_deliver_part()));
  begin_and_deliver_part();
}

// Element i is i % 1024.
int32_t read_ramp(void* /*user*/, uint32_t /*device*/, uint64_t address, void* destination, size_t size) {
  for (size_t i = 0; i < size / 4; ++i)
    static_cast<float*>(destination)[i] = static_cast<float>(((address / 4) + i) % 1024);
  return 0;
}

void larger_than_memory() {
  constexpr uint64_t allowed = 96 << 20;
  constexpr uint64_t length = allowed / 2;
  const rlimit limit{allowed, allowed};
  EXPECT(setrlimit(RLIMIT_DATA, &limit) == 0);
  EXPECT(sbrk(allowed) == reinterpret_cast<void*>(-1));  // NOLINT(performance-no-int-to-ptr)
  use_device(read_ramp);
  OK(record(key(1), "delivered", 0, {floats(KAUTOPSY_ROLE_OUTPUT, 0, &length)}));
  const uint64_t launch = begin(key(1));
  std::vector<float> chunk(1 << 18);
  read_ramp(nullptr, 0, 0, chunk.data(), chunk.size() * 4);
  for (uint64_t done = 0; done < length; done += chunk.size())
    OK(deliver(launch, KAUTOPSY_AFTER, 0, chunk.data(), chunk.size() * 4, done * 4));
  OK(kautopsy_end_launch(launch));
  OK(record(key(2), "read", 0, {floats(KAUTOPSY_ROLE_WORKSPACE, 4, &length)}));
  begin(key(2));
  OK(fault(key(2)));
}

void pass(const char* name, kautopsy_tensor input, const Four* before, uint64_t output, const Four& after) {
  OK(record(key(1), name, 0, {input, floats(KAUTOPSY_ROLE_OUTPUT, output)}));
  const uint64_t launch = begin(key(1));
  if (before != nullptr) OK(deliver(launch, KAUTOPSY_BEFORE, 0, before->data(), sizeof *before));
  OK(deliver(launch, KAUTOPSY_AFTER, 1, after.data(), sizeof after));
  OK(kautopsy_end_launch(launch));
}

void lineage() {
  const Four clean{};
  const Four first{NAN, 0, 0, 0};
  const Four last{0, 0, 0, NAN};
  const int64_t backwards = -1;
  kautopsy_tensor reversed = floats(KAUTOPSY_ROLE_INPUT, 212);
  reversed.strides = &backwards;
  pass("maker", floats(KAUTOPSY_ROLE_INPUT, 100), &clean, 200, first);
  pass("reverser", reversed, &last, 300, last);
  pass("blind", floats(KAUTOPSY_ROLE_INPUT, 300), nullptr, 400, last);
  pass("cleaner", floats(KAUTOPSY_ROLE_INPUT, 100), &clean, 200, clean);
  pass("after upload", floats(KAUTOPSY_ROLE_INPUT, 200), &first, 500, first);
  pass("sees it clean", floats(KAUTOPSY_ROLE_INPUT, 500), &clean, 600, clean);
  pass("after another", floats(KAUTOPSY_ROLE_INPUT, 500), &first, 600, first);
}

void subscribers() {
  static std::vector<uint32_t> heard;
  static uint64_t once = 0;
  static int once_calls = 0;
  uint64_t steady = 0;
  const auto turn_on_stats_and_leave = [](void*, uint32_t switches) {
    ++once_calls;
    if ((switches & KAUTOPSY_SWITCH_NONFINITE) == 0) return;
    OK(kautopsy_unsubscribe(once));
    OK(kautopsy_set_switches(KAUTOPSY_SWITCH_STATS, 1));
  };
  OK(kautopsy_subscribe(turn_on_stats_and_leave, nullptr, &once));
  OK(kautopsy_subscribe([](void*, uint32_t switches) { heard.push_back(switches); }, nullptr, &steady));
  OK(kautopsy_set_switches(KAUTOPSY_SWITCH_NONFINITE, 1));
  OK(kautopsy_set_switches(KAUTOPSY_SWITCH_NONFINITE, 1));
  OK(kautopsy_set_switches(KAUTOPSY_SWITCH_NONFINITE | KAUTOPSY_SWITCH_STATS | KAUTOPSY_SWITCH_FAULT_DUMPS,
                           0));
  OK(kautopsy_unsubscribe(steady));
  EXPECT(once_calls == 2 && heard == std::vector<uint32_t>({17, 19, 23, 1}));

  const auto print = [](void*, uint32_t switches) {
    std::printf("%u\n", switches);
    EXPECT(std::fflush(stdout) == 0);
  };
  OK(kautopsy_subscribe(print, nullptr, &steady));
  while (std::getchar() != EOF) {
  }
}

// For the thread sanitizer: all threads share the keys, the device and the switches.
void threads() {
  const auto work = [](uint64_t model) {
    const Four data{};
    for (uint64_t round = 0; round < 40; ++round) {
      uint64_t subscription = 0;
      OK(kautopsy_subscribe([](void*, uint32_t) {}, nullptr, &subscription));
      use_device(read_host);
      OK(kautopsy_set_step(round));
      OK(record(key(round % 4), "shared", model, {floats(KAUTOPSY_ROLE_INOUT, address_of(&four))}));
      const uint64_t launch = begin(key(round % 4));
      OK(kautopsy_set_switches(KAUTOPSY_SWITCH_TENSORS | KAUTOPSY_SWITCH_NONFINITE, round % 3 != 0));
      OK(deliver(launch, KAUTOPSY_BEFORE, 0, data.data(), sizeof data));
      OK(deliver(launch, KAUTOPSY_AFTER, 0, data.data(), sizeof data));
      if (round % 10 == 0) OK(kautopsy_end_dump());
      OK(kautopsy_end_launch(launch));
      OK(kautopsy_unsubscribe(subscription));
    }
    OK(record(key(50), "faulty", model));
    OK(fault(key(50)));
  };
  std::vector<std::jthread> workers;
  workers.reserve(4);
  for (uint64_t model = 0; model < 4; ++model) workers.emplace_back(work, model);
}

void forked() {
  OK(record(key(1), "parent's", 1));
  const pid_t child = fork();
  if (child == 0) OK(record(key(1), "child's", 1));
  OK(kautopsy_end_launch(begin(key(1))));
  int status = 0;
  if (child != 0) EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

void with_opencl() {
  OK(kautopsy_set_step(3));
  OK(kautopsy_push_range("both"));
  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  clGetPlatformIDs(1, &platform, nullptr);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
  cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, nullptr);
  const char* source = "kernel void nothing() {}";
  cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
  clBuildProgram(program, 0, nullptr, "", nullptr, nullptr);
  cl_kernel kernel = clCreateKernel(program, "nothing", nullptr);
  OK(record(key(1), "described", 1));
  for (int round = 0; round < 2; ++round) {
    const size_t size = 1;
    EXPECT(clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &size, nullptr, 0, nullptr, nullptr) ==
           CL_SUCCESS);
    OK(kautopsy_end_launch(begin(key(1))));
    if (round == 0) OK(kautopsy_pop_range());
  }
  clFinish(queue);
}

void inspected_launch(float first) {
  const Four values{first, 2, 3, 4};
  OK(record(key(1), "op", 0, {floats(KAUTOPSY_ROLE_OUTPUT, address_of(values.data()))}));
  const uint64_t launch = begin(key(1));
  OK(deliver(launch, KAUTOPSY_AFTER, 0, values.data(), sizeof values));
  OK(kautopsy_end_launch(launch));
}

void forks_during_calls() {
  std::atomic<bool> is_done = false;
  std::thread busy([&] {
    while (!is_done) inspected_launch(1);
  });
  for (int child = 0; child < 20; ++child) {
    if (fork() == 0) {
      alarm(60);
      inspected_launch(1);
      _exit(0);
    }
    int status = 0;
    EXPECT(wait(&status) > 0 && status == 0);
  }
  is_done = true;
  busy.join();
}

void cancelled() {
  pthread_t thread{};
  const auto body = [](void*) -> void* {
    pthread_cancel(pthread_self());
    inspected_launch(1);
    pthread_testcancel();
    return nullptr;
  };
  void* result = nullptr;
  EXPECT(pthread_create(&thread, nullptr, body, nullptr) == 0 && pthread_join(thread, &result) == 0);
  EXPECT(result == PTHREAD_CANCELED);  // NOLINT(performance-no-int-to-ptr)
  inspected_launch(1);
}

void with_traps() {
  constexpr int traps = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW;
  feenableexcept(traps);
  for (const float value : {1e38F, -INFINITY, NAN}) inspected_launch(value);
  EXPECT(fegetexcept() == traps);
}

// Prints how much of its thread's stack the calls have written.
void stack_use() {
  constexpr char paint = 0x5a;
  static std::vector<char> stack(size_t{1} << 20, paint);
  const auto body = [](void*) -> void* {
    use_device(read_host);
    inspected_launch(NAN);
    const Four values{};
    OK(record(key(2), "faulty", 0, {floats(KAUTOPSY_ROLE_INPUT, address_of(values.data()))}));
    OK(fault(key(2), 7, begin(key(2))));
    const char* deepest = &*std::ranges::find_if(stack, [](char byte) { return byte != paint; });
    std::printf("%td\n", static_cast<const char*>(__builtin_frame_address(0)) - deepest);
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_t thread{};
  EXPECT(pthread_attr_init(&attributes) == 0 &&
         pthread_attr_setstack(&attributes, stack.data(), stack.size()) == 0);
  EXPECT(pthread_create(&thread, &attributes, body, nullptr) == 0 && pthread_join(thread, nullptr) == 0);
}

void errors_on_a_full_disk() {
  inspected_launch(1);
  const rlimit nothing{};
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  setrlimit(RLIMIT_FSIZE, &nothing);
  // Enough to use up the room that the findings have in reserve.
  for (uint64_t task = 2; task < 150; ++task) {
    OK(record(key(task), (std::string(3000, 'x') + std::to_string(task)).c_str()));
    OK(fault(key(task), 7, begin(key(task))));
  }
}

void task_comes_back() {
  const std::array originals{"dense/MatMul", "dense/BiasAdd"};
  const kautopsy_operator op{sizeof op, originals.size(), "FusedMatMul", "dense", originals.data()};
  std::array tensors{floats(KAUTOPSY_ROLE_PARAMETER, 64), floats(KAUTOPSY_ROLE_OUTPUT, 128)};
  tensors[0].name = "weight";
  tensors[0].layout = "FRACTAL_NZ";
  const kautopsy_block block{sizeof block, KAUTOPSY_MEMORY_HOST, 8, "12345678"};
  const kautopsy_task given{sizeof given, tensors.size(), key(1), &op, tensors.data(), 5, &block, 9, "ab", 2,
                            nullptr,      "mm_1"};
  OK(kautopsy_record_task(&given));
  const std::array<uint64_t, 2> moved{256, 512};
  const kautopsy_update update{sizeof update, moved.size(), moved.data()};
  OK(kautopsy_update_task(&given.key, &update));

  const kautopsy_key part = sub_key(1, 4, 4);
  const kautopsy_task* task = nullptr;
  const kautopsy_task* older = nullptr;
  constexpr size_t older_size = offsetof(kautopsy_tensor, name);
  FAILS(INVALID_ARGUMENT, kautopsy_get_task(&part, 3, &task));
  OK(kautopsy_get_task(&part, sizeof(kautopsy_tensor), &task));
  OK(kautopsy_get_task(&part, older_size, &older));
  OK(kautopsy_unload_model(5));
  std::printf("%s %s %s %s, %s '%s' %.8s\n", task->op->type, task->op->name, task->op->originals[0],
              task->op->originals[1], task->kernel_name, task->description,
              static_cast<const char*>(task->arguments->contents));
  for (const kautopsy_tensor& tensor : std::span(task->tensors, task->tensor_count)) {
    std::printf("%s %u %u [%" PRIu64 "] '%s' at %" PRIu64 "\n", tensor.name, tensor.role, tensor.dtype,
                tensor.shape[0], tensor.layout, tensor.address);
  }
  EXPECT(task->key.flags == 0 && task->model == 5 && task->tiling_key == 9 && task->tiling_size == 2);
  // It is a description like any other.
  OK(kautopsy_record_task(older));
  OK(kautopsy_end_launch(begin(key(1))));
  OK(kautopsy_free_task(older));
  OK(kautopsy_free_task(task));
  const kautopsy_key unknown = key(2);
  FAILS(UNKNOWN_TASK, kautopsy_get_task(&unknown, sizeof(kautopsy_tensor), &task));
  EXPECT(task == nullptr);
  OK(kautopsy_free_task(task));
}

void waits_for_input() {
  inspected_launch(1);
  std::puts("waiting");
  static_cast<void>(std::fflush(stdout));
  static_cast<void>(std::getchar());
}

}  // namespace

int main(int argc, char** argv) {
  struct Scenario {
    const char* name;
    void (*run)();
  };
  const auto scenarios = std::to_array<Scenario>({{"off", off},
                                                  {"nonsense", nonsense},
                                                  {"other_versions", other_versions},
                                                  {"keys", keys},
                                                  {"task_comes_back", task_comes_back},
                                                  {"several_launches", several_launches},
                                                  {"keys_in_flight", keys_in_flight},
                                                  {"killed_with_open_launch", killed_with_open_launch},
                                                  {"fault_and_live_on", fault_and_live_on},
                                                  {"stuck_device", stuck_device},
                                                  {"unfinished", unfinished},
                                                  {"larger_than_memory", larger_than_memory},
                                                  {"lineage", lineage},
                                                  {"subscribers", subscribers},
                                                  {"threads", threads},
                                                  {"forked", forked},
                                                  {"forks_during_calls", forks_during_calls},
                                                  {"cancelled", cancelled},
                                                  {"with_traps", with_traps},
                                                  {"stack_use", stack_use},
                                                  {"errors_on_a_full_disk", errors_on_a_full_disk},
                                                  {"waits_for_input", waits_for_input},
                                                  {"with_opencl", with_opencl}});
  if (argc > 2) argument = argv[2];
  for (const auto& [name, run] : scenarios) {
    if (argc < 2 || std::strcmp(argv[1], name) != 0) continue;
    run();
    return 0;
  }
  return 2;
}
