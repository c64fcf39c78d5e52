// What the parts of the bridge share. It is built on the user's machine, so it stays small.
#pragma once

#include <pthread.h>

#include "abi.h"

namespace kautopsy::pytorch::bridge {

inline const abi::Adapter* adapter;

// One for each thread. Unlike a thread_local object, the main thread's outlives the exit handlers.
template <class T>
T& per_thread() {
  static thread_local T* own;
  if (own != nullptr) return *own;
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, [](void* state) {
      own = nullptr;
      delete static_cast<T*>(state);
    });
    return made;
  }();
  own = new T;
  pthread_setspecific(key, own);
  return *own;
}

// While it is set, the operators on this thread are ours.
inline thread_local bool is_serving;

// `module_call` is the code object through which every module is called.
void start_sites(void* module_call);
// Both are null on a thread without Python.
const Site* current_site(void*& python_thread);
void visit_python_stack(void* python_thread, bool is_stopped, abi::FrameVisitor visit, void* user);
void visit_parameters(abi::ParameterVisitor visit, void* user);
void interrupt_python();

const abi::Services& services();

}  // namespace kautopsy::pytorch::bridge
