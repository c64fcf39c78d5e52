// Calls that glibc has only since releases that are newer than the oldest which the wheels support.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

namespace kautopsy {

// Safe in a signal handler.
inline pid_t own_thread_id() { return static_cast<pid_t>(syscall(SYS_gettid)); }

inline bool signal_own_thread(pid_t thread, int signal) {
  return syscall(SYS_tgkill, getpid(), thread, signal) == 0;
}

// For a process with one thread.
void close_descriptors_above(int last_kept);

}  // namespace kautopsy
