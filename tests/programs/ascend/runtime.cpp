// A stand-in for Ascend's runtime, with just what PyPI's torch-npu needs for scenes.py. Its signatures are
// from Huawei's public manual. Device memory is host memory, and a task runs as it is launched.
// An index out of range is logged and dumped as the manual describes, and fails every later wait.
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <functional>
#include <numeric>
#include <string>
#include <utility>

namespace {

constexpr int vector_core_exception = 507035;
constexpr int stream_number = 2;
enum Type { float32 = 0, int32 = 3, int64 = 9, float64 = 11 };

// Always packed.
struct Array {
  int type;
  void* data;
  int64_t count;

  size_t element_size() const { return type == int64 || type == float64 ? 8 : 4; }
  std::string bytes() const { return {static_cast<char*>(data), count * element_size()}; }

  template <class Use>
  double at(int64_t index, const Use& use) const {
    if (type == int32) return use(static_cast<int32_t*>(data)[index]);
    if (type == int64) return use(static_cast<int64_t*>(data)[index]);
    return type == float64 ? use(static_cast<double*>(data)[index]) : use(static_cast<float*>(data)[index]);
  }
  double operator[](int64_t index) const {
    return at(index, [](auto element) -> double { return element; });
  }
};

using Executor = std::function<void()>;

std::atomic<int> last_task;
std::atomic<int> error;
std::atomic<int> tasks_in_graph;
std::atomic<bool> is_capturing;
std::string recent_message;

std::string variable(const char* name) { return getenv(name) != nullptr ? getenv(name) : ""; }

std::string time_text(const char* format) {
  char text[64];
  const time_t now = time(nullptr);
  return {text, strftime(text, sizeof text, format, localtime(&now))};
}

void append_to(const std::filesystem::path& file, const std::string& bytes) {
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::app) << bytes;
}

// Each tensor has only its size, which takes one byte here.
void dump(const Array& table, const Array& index, const Array& result) {
  const auto size = [](const Array& array) { return static_cast<char>(array.bytes().size()); };
  const std::string header{0x22, 2,           0x28, size(table), 0x22, 2,
                           0x28, size(index), 0x1a, 2,           0x30, size(result)};
  const uint64_t length = header.size();
  append_to("extra-info/data-dump/0/exception_info." + std::to_string(stream_number) + "." +
                std::to_string(last_task) + time_text(".%Y%m%d%H%M%S000"),
            std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + table.bytes() +
                index.bytes() + result.bytes());
}

void log_gather() {
  const std::string pid = std::to_string(getpid());
  for (const std::string& message :
       {std::string("The error from device(chipId:0, dieId:0), serial number is 1, there is an aivec error "
                    "exception, core id is 5, error code = 0, dump info: pc start: 0x1000, current: 0x10c8, "
                    "para base: 0."),
        std::string("Kernel task happen error, retCode=0x31, [vector core exception]."),
        "Aicore kernel execute failed, device_id=0, stream_id=" + std::to_string(stream_number) +
            ", task_id=" + std::to_string(last_task) +
            ", fault kernel_name=GatherV3_00ff_high_performance_1, program id=1."}) {
    recent_message += message + "\n";
    if (!variable("STAND_IN_HAS_NO_LOG").empty()) continue;
    append_to(variable("HOME") + "/ascend/log/debug/plog/plog-" + pid + "_1.log",
              "[ERROR] RUNTIME(" + pid + ",python):" + time_text("%Y-%m-%d-%H:%M:%S.000.000") +
                  " [runtime.cpp:1]" + pid + " Report:" + message + "\n");
  }
}

int plan(Executor** executor, Array* result, std::function<double(int64_t)> element) {
  *executor = new Executor([=] {
    for (int64_t index = 0; index < result->count; ++index)
      result->at(index, [&](auto& place) -> double { return place = element(index); });
  });
  return 0;
}

int launch(Executor* executor) {
  ++last_task;
  tasks_in_graph += is_capturing ? 1 : 0;
  if (error == 0 && !is_capturing) (*executor)();
  delete executor;
  return 0;
}

template <class T, class Value>
int give(T* place, Value value) {
  if (place != nullptr) *place = value;
  return 0;
}

int give_text(char* place, const char* text) {
  std::strcpy(place, text);
  return 0;
}

}  // namespace

extern "C" {

int stand_in_tasks_in_graph() { return tasks_in_graph; }

const char* aclrtGetSocName() { return getenv("STAND_IN_CHIP"); }
int aclsysGetVersionStr(char* /*package*/, char* version) { return give_text(version, "8.5.0"); }
int aclsysGetCANNVersion(int /*package*/, char* version) { return give_text(version, "8.5.0"); }
size_t aclGetCompileoptSize() { return sizeof "disable"; }
int aclGetCompileopt(int /*option*/, char* value) { return give_text(value, "disable"); }
int aclrtGetDeviceCount(uint32_t* count) { return give(count, 1); }
int aclrtGetDevice(int* device) { return give(device, 0); }
int aclrtGetCurrentContext(void** context) { return give(context, &error); }
int aclrtGetMemInfo(int /*kind*/, size_t* free, size_t* total) {
  return give(free, 1L << 32) + give(total, 1L << 32);
}

// Only the first to ask gets the text.
const char* aclGetRecentErrMsg() {
  thread_local std::string taken;
  taken = std::exchange(recent_message, "");
  return taken.c_str();
}

int aclrtMalloc(void** memory, size_t size) { return posix_memalign(memory, 512, size); }
int aclrtMallocAlign32(void** memory, size_t size) { return aclrtMalloc(memory, size); }
int aclrtMallocHost(void** memory, size_t size) { return aclrtMalloc(memory, size); }
int aclrtMemcpy(void* to, size_t /*room*/, const void* from, size_t size) {
  if (error == 0) std::memmove(to, from, size);
  return error;
}
int aclrtMemcpyAsync(void* to, size_t room, const void* from, size_t size) {
  return launch(new Executor([=] { aclrtMemcpy(to, room, from, size); }));
}

int aclrtCreateStream(void** stream) { return give(stream, new char); }
int aclrtCreateStreamWithConfig(void** stream) { return aclrtCreateStream(stream); }
int aclrtCreateEventWithFlag(void** event) { return give(event, new char); }
int aclrtQueryEventStatus(void* /*event*/, int* status) { return give(status, 1); }
int aclrtSynchronizeStream() { return error; }
int aclrtSynchronizeStreamWithTimeout() { return error; }
int aclrtSynchronizeDevice() { return error; }

int aclmdlRICaptureBegin() { return give(&is_capturing, true); }
int aclmdlRICaptureEnd(void* /*stream*/, void** graph) {
  return give(&is_capturing, false) + give(graph, &tasks_in_graph);
}
int aclmdlRICaptureGetInfo(void* /*stream*/, int* status, void** graph) {
  return give(status, is_capturing ? 1 : 0) + give(graph, &tasks_in_graph);
}

Array* aclCreateTensor(const int64_t* shape, uint64_t rank, int type, const int64_t* /*strides*/,
                       int64_t offset, int /*format*/, const int64_t* /*stored_shape*/,
                       uint64_t /*stored_rank*/, char* data) {
  auto* array = new Array{type, nullptr, std::accumulate(shape, shape + rank, int64_t{1}, std::multiplies())};
  array->data = data + (offset * array->element_size());
  return array;
}
double* aclCreateScalar(void* value, int type) { return new double(Array{type, value, 1}[0]); }

// An operator is planned by one call, and launched by another.
#define OPERATOR(name, ...)                                                                                \
  int aclnn##name(void* /*workspace*/, uint64_t /*size*/, Executor* executor) { return launch(executor); } \
  int aclnn##name##GetWorkspaceSize(__VA_ARGS__, uint64_t* /*size*/, Executor** executor)

OPERATOR(InplaceFillScalar, Array* result, double* value) {
  return plan(executor, result, [=](int64_t) { return *value; });
}
OPERATOR(InplaceCopy, Array* result, Array* from) {
  return plan(executor, result, [=](int64_t index) { return (*from)[index]; });
}
OPERATOR(Muls, Array* x, double* factor, Array* result) {
  return plan(executor, result, [=](int64_t index) { return (*x)[index] * *factor; });
}
OPERATOR(Mul, Array* x, Array* y, Array* result) {
  return plan(executor, result, [=](int64_t index) { return (*x)[index] * (*y)[index % y->count]; });
}
OPERATOR(Log, Array* x, Array* result) {
  return plan(executor, result, [=](int64_t index) { return std::log((*x)[index]); });
}
OPERATOR(IndexSelect, Array* table, int64_t /*axis*/, Array* rows, Array* result) {
  return plan(executor, result, [=](int64_t index) {
    const auto row = static_cast<int64_t>((*rows)[index]);
    if (row < table->count) return (*table)[row];
    log_gather();
    if (!variable("ASCEND_DUMP_SCENE").empty()) dump(*table, *rows, *result);
    error = vector_core_exception;
    return 0.0;
  });
}
}
