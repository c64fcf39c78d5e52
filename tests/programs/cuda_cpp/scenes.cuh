// Each program here runs the scene that its argument names, or all of them. NVIDIA's nvcc builds them too.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

#define EXPECT(...)                                                 \
  if (!(__VA_ARGS__)) {                                             \
    printf("%s:%d: false: %s\n", __FILE__, __LINE__, #__VA_ARGS__); \
    exit(1);                                                        \
  }
#define OK(...) EXPECT((__VA_ARGS__) == cudaSuccess)

inline std::map<std::string, void (*)()>& scenes() {
  static std::map<std::string, void (*)()> all;
  return all;
}

#define SCENE(name)                                                         \
  void scene_##name();                                                      \
  const bool has_##name = scenes().emplace(#name, scene_##name).second;     \
  void scene_##name()

template <class T>
class Buffer {
 public:
  explicit Buffer(size_t count) : count_(count) { OK(cudaMalloc(&data_, count * sizeof(T))); }
  Buffer(const std::vector<T>& values) : Buffer(values.size()) {
    OK(cudaMemcpy(data_, values.data(), count_ * sizeof(T), cudaMemcpyHostToDevice));
  }
  Buffer(size_t count, T value) : Buffer(std::vector<T>(count, value)) {}
  Buffer(const Buffer&) = delete;
  ~Buffer() { cudaFree(data_); }

  operator T*() const { return data_; }
  T* get() const { return data_; }

  std::vector<T> read() const {
    std::vector<T> values(count_);
    OK(cudaMemcpy(values.data(), data_, count_ * sizeof(T), cudaMemcpyDeviceToHost));
    return values;
  }

 private:
  T* data_ = nullptr;
  size_t count_;
};

template <class Make>
auto table(int count, Make make) {
  std::vector<decltype(make(0))> values;
  for (int index = 0; index < count; ++index) values.push_back(make(index));
  return values;
}

inline std::vector<int> counting(int count) {
  return table(count, [](int index) { return index; });
}

int main(int argc, char** argv) {
  EXPECT(argc == 1 || scenes().count(argv[1]) == 1);
  for (const auto& [name, scene] : scenes()) {
    if (argc > 1 && name != argv[1]) continue;
    scene();
    printf("%s: %s\n", name.c_str(), cudaGetErrorName(cudaDeviceSynchronize()));
  }
}
