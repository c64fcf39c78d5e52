// Crashes in kernels, and crashes in the host that look like them.
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <csetjmp>
#include <csignal>
#include <cstring>
#include <thread>

#include "harness.h"

namespace {

int* volatile nowhere = nullptr;

// @host_crash
void crash_host() { *nowhere = 1; }

// TOTAL launches of one kernel, all in flight at once, of which number BAD faults.
void deep(const Arguments& arguments) {
  const Gpu gpu;
  cl_kernel add = gpu.kernel("add", gpu.buffer(), cl_long{0});
  cl_event gate = clCreateUserEvent(gpu.context, nullptr);
  for (int i = 0; i < std::stoi(arguments.at(0)); ++i) {
    Gpu::set(add, 1, i == std::stoi(arguments.at(1)) ? far_away : 0);
    clReleaseEvent(Gpu::launch(gpu.queue, add, items, i == 0 ? gate : nullptr));
  }
  check(clSetUserEventStatus(gate, CL_COMPLETE));
  check(clFinish(gpu.queue));
  say("survived");
}

// The same kernel on two queues in turn. Launch 601 faults.
void two_queues(const Arguments& /*arguments*/) {
  const Gpu gpu;
  const std::array queues{gpu.queue, gpu.new_queue()};
  const std::array kernels{gpu.kernel("add", gpu.buffer(), cl_long{0}),
                           gpu.kernel("add", gpu.buffer(), cl_long{0})};
  cl_event gate = clCreateUserEvent(gpu.context, nullptr);
  for (size_t i = 0; i < 2000; ++i) {
    Gpu::set(kernels.at(i % 2), 1, i == 601 ? far_away : 0);
    clReleaseEvent(Gpu::launch(queues.at(i % 2), kernels.at(i % 2), items, i < 2 ? gate : nullptr));
  }
  check(clSetUserEventStatus(gate, CL_COMPLETE));
  for (cl_command_queue queue : queues) clFlush(queue);
  for (cl_command_queue queue : queues) clFinish(queue);
}

// Launch 0 never ends, and launch 1 of KERNEL faults beside it, on the same buffer or with "apart" on its
// own.
void beside_endless(const Arguments& arguments) {
  const Gpu gpu(R"(
    kernel void work(global volatile int* data, long shift) { while (shift == 0 && data[0] == 0) {} data[shift] = 1; }
    kernel void other(global int* data, long shift) { data[shift] = 1; })");
  cl_command_queue second = gpu.new_queue();
  const std::array buffers{gpu.buffer(0, CL_MEM_READ_ONLY), gpu.buffer(0, CL_MEM_READ_ONLY)};
  wait_for_status(gpu.queue, Gpu::launch(gpu.queue, gpu.kernel("work", buffers[0], cl_long{0}), 1),
                  CL_RUNNING);
  Gpu::launch(second, gpu.kernel(arguments.at(0).c_str(), buffers.at(arguments.size() - 1), far_away), 1);
  clFinish(second);
}

void crash_in_generated_code() {
  void* page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  // On x86-64 this is hlt, which a program may not execute.
  std::memset(page, 0xf4, 4096);
  reinterpret_cast<void (*)()>(page)();
}

// While a kernel runs, the host crashes in the way that HOW names.
void host(const Arguments& arguments) {
  const Gpu gpu;
  const std::string& how = arguments.at(0);
  cl_command_queue second = gpu.new_queue();
  cl_mem data = gpu.buffer();
  cl_event gate = clCreateUserEvent(gpu.context, nullptr);
  cl_event spin = Gpu::launch(gpu.queue, gpu.kernel("spin", gpu.buffer(), cl_long{0}), 1);
  wait_for_status(gpu.queue, spin, CL_RUNNING);
  if (how == "plain") crash_host();
  if (how == "abort") std::abort();
  // A driver's handler may swallow one signal that was sent.
  for (int i = 0; i < 2 && how == "kill"; ++i) kill(getpid(), SIGSEGV);
  if (how == "generated") crash_in_generated_code();
  if (how == "generated_thread") std::thread(crash_in_generated_code).join();
  if (how == "native")
    check(clEnqueueNativeKernel(
        second, [](void*) { crash_host(); }, nullptr, 0, 0, nullptr, nullptr, 0, nullptr, nullptr));
  if (how == "transfer")
    check(clEnqueueReadBuffer(second, data, CL_FALSE, 0, 64, reinterpret_cast<void*>(64), 0, nullptr,
                              nullptr));  // NOLINT(performance-no-int-to-ptr)
  if (how == "callback") {
    check(clSetEventCallback(
        Gpu::launch(second, gpu.kernel("add", data, cl_long{0}), items, gate), CL_COMPLETE,
        [](cl_event, cl_int, void*) { crash_host(); }, nullptr));
  }
  clSetUserEventStatus(gate, CL_COMPLETE);
  clFinish(second);
  sleep(30);
  _exit(0);
}

void install(void (*handler)(int, siginfo_t*, void*), struct sigaction* old = nullptr) {
  struct sigaction action{};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, old);
}

// The program's handler, installed after the driver's, exits with 7 or with "chain" calls the one before it.
void own_handler(const Arguments& arguments) {
  const Gpu gpu;
  static struct sigaction old;
  static const bool chains = !arguments.empty();
  cl_kernel add = gpu.kernel("add", gpu.buffer(), cl_long{0});
  Gpu::launch(gpu.queue, add);
  install(
      [](int signal, siginfo_t* info, void* context) {
        say("my handler");
        if (!chains) _exit(7);
        old.sa_sigaction(signal, info, context);
      },
      &old);
  Gpu::set(add, 1, far_away);
  Gpu::launch(gpu.queue, add);
  clFinish(gpu.queue);
}

// The program takes many faults of its own and goes on, as a virtual machine does. With "then", a kernel
// faults.
void recovers(const Arguments& arguments) {
  const Gpu gpu;
  static sigjmp_buf resume;
  static struct sigaction old;
  install([](int, siginfo_t*, void*) { siglongjmp(resume, 1); }, &old);
  cl_mem data = gpu.buffer();
  cl_kernel add = gpu.kernel("add", data, cl_long{0});
  for (static int i = 0; i < 100; ++i) {
    Gpu::launch(gpu.queue, add);
    if (sigsetjmp(resume, 1) == 0) crash_host();
  }
  say(std::to_string(gpu.read(data)));
  if (arguments.empty()) return;
  sigaction(SIGSEGV, &old, nullptr);
  Gpu::set(add, 1, far_away);
  Gpu::launch(gpu.queue, add);
  clFinish(gpu.queue);
}

char* pages(size_t size) {
  return static_cast<char*>(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

// A kernel runs off the end of its buffer onto a guard page. With "mended", the program's handler opens the
// page.
void guard_page(const Arguments& arguments) {
  const Gpu gpu;
  static char* const memory = pages(8192);
  mprotect(memory + 4096, 4096, PROT_NONE);
  if (!arguments.empty())
    install([](int, siginfo_t*, void*) { mprotect(memory + 4096, 4096, PROT_READ | PROT_WRITE); });
  cl_mem data = clCreateBuffer(gpu.context, CL_MEM_USE_HOST_PTR, 4096, memory, nullptr);
  Gpu::launch(gpu.queue, gpu.kernel("add", data, cl_long{1026}), 1);
  say(std::to_string(clFinish(gpu.queue)));
}

// A buffer lies on a file that shrinks, so that neither the kernel nor the capture can read it.
void shrunk_file(const Arguments& /*arguments*/) {
  const Gpu gpu;
  const int file = memfd_create("data", 0);
  check(ftruncate(file, 8192));
  void* memory = mmap(nullptr, 8192, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  cl_mem data = clCreateBuffer(gpu.context, CL_MEM_USE_HOST_PTR, 8192, memory, nullptr);
  check(ftruncate(file, 4096));
  Gpu::launch(gpu.queue, gpu.kernel("add", data, cl_long{1024}), 1);
  clFinish(gpu.queue);
}

void stack_overflow(const Arguments& /*arguments*/) {
  const Gpu gpu(R"(
    kernel void huge(global int* data) {
      volatile int local_copy[8 << 20];
      for (int i = (8 << 20) - 1; i >= 0; --i) local_copy[i] = data[0];
      data[1] = local_copy[data[2]];
    })");
  Gpu::launch(gpu.queue, gpu.kernel("huge", gpu.buffer()), 1);
  clFinish(gpu.queue);
}

// The fault is in a function that is not inlined, through a null buffer.
void null_in_helper(const Arguments& /*arguments*/) {
  const Gpu gpu(R"(
    __attribute__((noinline)) int get(global int* data) { return data[3]; }
    kernel void outer(global int* out, global int* data) { out[0] = get(data); })");
  Gpu::launch(gpu.queue, gpu.kernel("outer", gpu.buffer(), cl_mem{}), 1);
  clFinish(gpu.queue);
}

// A launch that waits for a user event is refused, and the event is dropped. Then launch 0 faults.
void after_refusal(const Arguments& /*arguments*/) {
  const Gpu gpu;
  cl_event gate = clCreateUserEvent(gpu.context, nullptr);
  const size_t size = items;
  clEnqueueNDRangeKernel(gpu.queue, gpu.kernel("add"), 1, nullptr, &size, nullptr, 1, &gate, nullptr);
  Gpu::launch(gpu.queue, gpu.kernel("add", gpu.buffer(), far_away));
  clFinish(gpu.queue);
}

// The kernel's SVM is freed before it runs. It is large, so that the C library unmaps it.
void freed_shared(const Arguments& /*arguments*/) {
  const Gpu gpu;
  void* shared = clSVMAlloc(gpu.context, CL_MEM_READ_WRITE, size_t{1} << 28, 0);
  cl_event gate = clCreateUserEvent(gpu.context, nullptr);
  Gpu::launch(gpu.queue, gpu.kernel("add", shared, cl_long{2}), 1, gate);
  clSVMFree(gpu.context, shared);
  clSetUserEventStatus(gate, CL_COMPLETE);
  clFinish(gpu.queue);
}

// Before there is any queue.
void early_abort(const Arguments& /*arguments*/) {
  clCreateContextFromType(nullptr, CL_DEVICE_TYPE_ALL, nullptr, nullptr, nullptr);
  // @early_abort
  std::abort();
}

void exit_in_handler(const Arguments& /*arguments*/) {
  const Gpu gpu;
  install([](int, siginfo_t*, void*) { std::exit(1); });
  Gpu::launch(gpu.queue, gpu.kernel("add", gpu.buffer(), cl_long{0}));
  check(clFinish(gpu.queue));
  crash_host();
}

// For the faulting layer: launch 0 runs on a queue that is released without a wait, and launch 1 on another.
void released_queue(const Arguments& /*arguments*/) {
  const Gpu gpu;
  cl_kernel add = gpu.kernel("add", gpu.buffer(), cl_long{0});
  cl_command_queue temporary = gpu.new_queue();
  wait_for_status(temporary, Gpu::launch(temporary, add), CL_COMPLETE);
  clReleaseCommandQueue(temporary);
  Gpu::launch(gpu.queue, add);
  check(clFinish(gpu.queue));
}

// The program leaves main while its kernel faults.
void exits_early(const Arguments& /*arguments*/) {
  const Gpu gpu;
  wait_for_status(gpu.queue, Gpu::launch(gpu.queue, gpu.kernel("add", gpu.buffer(), far_away), 1),
                  CL_RUNNING);
  usleep(20'000);
}

// Six launches for the faulting layer, then the wait that HOW names. With "two", they alternate between
// queues.
void on_device(const Arguments& arguments) {
  const Gpu gpu;
  const std::string& how = arguments.at(0);
  const std::array queues{gpu.queue, how == "two" ? gpu.new_queue() : gpu.queue};
  cl_mem data = gpu.buffer(10);
  cl_kernel add = gpu.kernel("add", data, cl_long{0});
  cl_event last = nullptr;
  for (size_t i = 0; i < 6; ++i) {
    last = Gpu::launch(queues.at(i % 2), add);
    if (how == "each") check(clFinish(gpu.queue));
  }
  if (how == "event") check(clWaitForEvents(1, &last));
  if (how == "read") gpu.read(data);
  if (how == "ignore" || how == "serve") say(std::to_string(clFinish(gpu.queue)));
  if (how == "serve") static_cast<void>(std::getchar());
  if (how == "finish" || how == "two") check(clFinish(queues[1]));
}

}  // namespace

Scenarios fault_scenarios() {
  return {{"deep", deep},
          {"two_queues", two_queues},
          {"beside_endless", beside_endless},
          {"host", host},
          {"own_handler", own_handler},
          {"recovers", recovers},
          {"guard_page", guard_page},
          {"stack_overflow", stack_overflow},
          {"null_in_helper", null_in_helper},
          {"exits_early", exits_early},
          {"on_device", on_device},
          {"freed_shared", freed_shared},
          {"early_abort", early_abort},
          {"after_refusal", after_refusal},
          {"exit_in_handler", exit_in_handler},
          {"released_queue", released_queue},
          {"shrunk_file", shrunk_file}};
}
