// CUB and Thrust, on sizes that leave their last tiles partly empty.
#include <thrust/device_vector.h>
#include <thrust/sort.h>

#include <algorithm>
#include <cub/cub.cuh>
#include <numeric>

#include "scenes.cuh"

constexpr int count = 20011;

std::vector<int> shuffled() {
  return table(count, [](int index) { return index * 7919 % 10007 - 5000; });
}

template <class Call>
void with_workspace(Call call) {
  size_t size = 0;
  OK(call(nullptr, size));
  const Buffer<char> workspace(size);
  OK(call(workspace.get(), size));
}

SCENE(cub) {
  auto host = shuffled();
  const Buffer<int> in(host), out(count), total(1);
  with_workspace([&](void* space, size_t& size) { return cub::DeviceReduce::Sum(space, size, in.get(), total.get(), count); });
  EXPECT(total.read()[0] == std::accumulate(host.begin(), host.end(), 0));
  with_workspace([&](void* space, size_t& size) { return cub::DeviceRadixSort::SortKeys(space, size, in.get(), out.get(), count); });
  std::sort(host.begin(), host.end());
  EXPECT(out.read() == host);
  with_workspace([&](void* space, size_t& size) { return cub::DeviceScan::InclusiveSum(space, size, out.get(), out.get(), count); });
  std::partial_sum(host.begin(), host.end(), host.begin());
  EXPECT(out.read() == host);
}

struct BySize {
  __host__ __device__ bool operator()(int one, int other) const { return abs(one) < abs(other); }
};

SCENE(thrust) {
  auto host = shuffled();
  thrust::device_vector<int> values(host);
  const auto expect_same = [&] {
    std::vector<int> got(count);
    thrust::copy(values.begin(), values.end(), got.begin());
    EXPECT(got == host);
  };
  EXPECT(thrust::reduce(values.begin(), values.end()) == std::accumulate(host.begin(), host.end(), 0));
  thrust::stable_sort(values.begin(), values.end(), BySize());
  std::stable_sort(host.begin(), host.end(), BySize());
  expect_same();
  thrust::exclusive_scan(values.begin(), values.end(), values.begin());
  std::exclusive_scan(host.begin(), host.end(), host.begin(), 0);
  expect_same();
}
