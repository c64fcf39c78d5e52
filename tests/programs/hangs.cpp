// Launches that do not end, and slow programs that look like them.
#include <unistd.h>

#include <csignal>

#include "harness.h"

namespace {

// Launch 1 never ends. With "deaf", the program ignores requests to stop.
void endless(const Arguments& arguments) {
  const Gpu gpu;
  cl_kernel add = gpu.kernel("add", gpu.buffer(), cl_long{0});
  Gpu::launch(gpu.queue, add);
  cl_event spin = Gpu::launch(gpu.queue, gpu.kernel("spin", gpu.buffer(), cl_long{0}));
  Gpu::launch(gpu.queue, add);
  wait_for_status(gpu.queue, spin, CL_RUNNING);
  // This one is innocent, and may be starved of threads.
  cl_command_queue second = gpu.new_queue();
  Gpu::launch(second, add);
  clFlush(second);
  if (!arguments.empty()) static_cast<void>(std::signal(SIGINT, SIG_IGN));
  usleep(200'000);
  say("running");
  clFinish(gpu.queue);
}

// Launch 1 waits, through a marker on another queue, for an event that is never set.
void forgotten_event(const Arguments& /*arguments*/) {
  const Gpu gpu;
  cl_kernel add = gpu.kernel("add", gpu.buffer(), cl_long{0});
  Gpu::launch(gpu.queue, add);
  // @forgotten
  cl_event gate = clCreateUserEvent(gpu.context, nullptr);
  cl_event marker = nullptr;
  check(clEnqueueMarkerWithWaitList(gpu.new_queue(), 1, &gate, &marker));
  Gpu::launch(gpu.queue, add, items, marker);
  Gpu::launch(gpu.queue, add);
  clFinish(gpu.queue);
}

// Launch 0 never ends, while another queue fills the journal. Then the program waits for its input to close.
void outlasts_journal(const Arguments& /*arguments*/) {
  const Gpu gpu;
  wait_for_status(gpu.queue, Gpu::launch(gpu.queue, gpu.kernel("spin", gpu.buffer(), cl_long{0}), 1),
                  CL_RUNNING);
  cl_command_queue second = gpu.new_queue();
  cl_kernel add = gpu.kernel("add", gpu.buffer(), cl_long{0});
  for (int i = 0; i < 30'000; ++i) clReleaseEvent(Gpu::launch(second, add));
  check(clFinish(second));
  usleep(300'000);
  say("filled");
  static_cast<void>(std::getchar());
  _exit(0);
}

// Only a destructor waits for the launch that never ends.
void hangs_at_exit(const Arguments& /*arguments*/) {
  static cl_command_queue queue;
  static_cast<void>(std::atexit([] { clFinish(queue); }));
  const Gpu gpu;
  queue = gpu.queue;
  wait_for_status(queue, Gpu::launch(queue, gpu.kernel("spin", gpu.buffer(), cl_long{0}), 1), CL_RUNNING);
}

// Short launches that wait in the queue for longer than the timeout, then an idle host.
void long_queue(const Arguments& /*arguments*/) {
  const Gpu gpu;
  cl_mem data = gpu.buffer();
  cl_kernel spin = gpu.kernel("spin", data, cl_long{20'000'000});
  for (int i = 0; i < 120; ++i) Gpu::launch(gpu.queue, spin, 1);
  check(clFinish(gpu.queue));
  usleep(700'000);
  say("done");
}

// The kernel runs until the host, after the launch, tells it to stop.
void talks_to_host(const Arguments& /*arguments*/) {
  const Gpu gpu;
  alignas(4096) static volatile int flags[1024];  // NOLINT(*-avoid-c-arrays)
  cl_mem data =
      clCreateBuffer(gpu.context, CL_MEM_USE_HOST_PTR, sizeof flags, const_cast<int*>(flags), nullptr);
  Gpu::launch(gpu.queue, gpu.kernel("spin", data, cl_long{0}), 1);
  flags[0] = 1;
  say(std::to_string(clFinish(gpu.queue)));
}

}  // namespace

Scenarios hang_scenarios() {
  return {{"endless", endless},
          {"forgotten_event", forgotten_event},
          {"long_queue", long_queue},
          {"outlasts_journal", outlasts_journal},
          {"hangs_at_exit", hangs_at_exit},
          {"talks_to_host", talks_to_host}};
}
