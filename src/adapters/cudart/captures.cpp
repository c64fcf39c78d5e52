#include "cudart/graphs.h"

namespace kautopsy::cudart {
namespace {

uint64_t capture_count;

cudaStreamCaptureStatus status_of(const Stream& stream) {
  return stream.capture ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
}

}  // namespace

void capture(Stream& stream, Command command) {
  stream.frontier = {add_node(stream.capture->graph, stream.frontier, std::move(command))};
}

void join_capture(Stream& stream, const Position& event) {
  require(!event.capture->streams.empty(), cudaErrorCapturedEvent);
  require(!stream.capture || stream.capture == event.capture, cudaErrorStreamCaptureMerge);
  if (!std::exchange(stream.capture, event.capture))
    event.capture->streams.push_back(reinterpret_cast<cudaStream_t>(&stream));
  stream.frontier.insert(stream.frontier.end(), event.frontier.begin(), event.frontier.end());
}

extern "C" {

cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode) {
  return call(__func__, [&] {
    Stream& stream = device().stream(handle);
    require(&stream != &device().stream(nullptr), cudaErrorStreamCaptureUnsupported);
    require(!stream.capture, cudaErrorIllegalState);
    stream.capture = std::make_shared<Capture>(
        Capture{graphs().add({}), ++capture_count, {reinterpret_cast<cudaStream_t>(&stream)}});
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* graph) {
  return call(__func__, [&] {
    const Stream& origin = device().stream(handle);
    const std::shared_ptr<Capture> ended = origin.capture;
    require(ended != nullptr, cudaErrorIllegalState);
    require(&device().stream(ended->streams.front()) == &origin, cudaErrorStreamCaptureUnmatched);
    for (cudaStream_t member : std::exchange(ended->streams, {})) {
      device().stream(member).capture = nullptr;
      device().stream(member).frontier.clear();
    }
    given(graph) = ended->graph;
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return call(__func__, [&] { given(status) = status_of(device().stream(stream)); });
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t handle, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** frontier, const cudaGraphEdgeData** edges,
                                     size_t* count) {
  return call(__func__, [&] {
    const Stream& stream = device().stream(handle);
    given(status) = status_of(stream);
    if (!stream.capture) return;
    require(edges == nullptr, cudaErrorNotSupported);
    if (id != nullptr) *id = stream.capture->id;
    if (graph != nullptr) *graph = stream.capture->graph;
    if (frontier != nullptr) *frontier = stream.frontier.data();
    if (count != nullptr) *count = stream.frontier.size();
  });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  thread_local cudaStreamCaptureMode own = cudaStreamCaptureModeGlobal;
  return call(__func__, [&] { std::swap(own, given(mode)); });
}
}

}  // namespace kautopsy::cudart
