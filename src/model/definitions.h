// The things that tasks refer to. None of them belongs to one runtime.
// Enumerators are stored in runs: append only.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/dtype.h"

namespace kautopsy {

// Unique in a process among everything recorded, and rising with time. 0 means none.
using Id = uint64_t;

struct Module {
  Id id = 0;
  std::string path;
  std::string build_id;
};

// Native code has a module and an offset; interpreted code has a file, a line and a function.
struct Frame {
  Id module = 0;
  uint64_t offset = 0;  // of an instruction inside the call, as an ELF virtual address
  std::string file;
  uint32_t line = 0;
  std::string function;
};

struct Stack {
  Id id = 0;
  std::vector<Frame> frames;          // innermost first
  std::optional<std::string> module;  // the part of a model that was being called
};

struct Device {
  Id id = 0;
  std::string api;
  std::string name;
  std::string platform;
  std::string driver;
  bool runs_on_host = false;  // kernels run on threads of the process, in its address space
};

struct Stream {
  Id id = 0;
  uint64_t number = 0;
  Id device = 0;
  bool in_order = false;
};

enum class CodeFormat : uint8_t { source, binary, intermediate, built_in };

struct Header {
  std::string path;  // absolute if it came from a file, else the name that the program gave it
  std::string blob;
};

struct Specialization {
  uint32_t constant = 0;
  std::string value;
};

// One input of a build.
struct Unit {
  CodeFormat form = CodeFormat::source;
  std::string blob;
  std::string options;
  std::string directory;  // against which relative include paths resolve
  std::vector<Header> headers;
  std::vector<Specialization> specializations;
};

struct Program {
  Id id = 0;
  std::vector<Unit> units;
  bool linked = false;  // the units were compiled apart
  std::string link_options;
  std::string log_blob;
  bool from_cached_binary = false;
  bool has_variables = false;  // which keep their values between launches, and which the host cannot read
};

struct Parameter {
  std::string name;
  std::string type;
  std::string space;
  DType dtype = DType::unknown;  // of the value, or of the elements pointed to
  uint32_t lanes = 0;
  std::string access;  // of an image: "read_only", "write_only" or "read_write"
};

struct Kernel {
  Id id = 0;
  std::string name;
  Id program = 0;
  std::vector<Parameter> parameters;
  std::string symbol;  // where the name is demangled from one
};

// A block is what an allocator has declared through the C API.
enum class AllocationKind : uint8_t { buffer, sub_buffer, image, shared, pipe, block };

struct ImageLayout {
  std::vector<uint64_t> extent;  // width, height, depth or layers
  uint64_t element_size = 0;
  std::vector<uint64_t> format;  // in the runtime's own terms, for replay
};

struct Allocation {
  Id id = 0;
  AllocationKind kind = AllocationKind::buffer;
  uint64_t number = 0;
  uint64_t size = 0;
  Id parent = 0;  // whose storage this is a view of
  uint64_t offset = 0;
  uint64_t flags = 0;    // in the runtime's own terms, for replay
  uint64_t address = 0;  // of shared memory
  Id stack = 0;
  std::optional<ImageLayout> image;
  std::string name;  // of a block
};

struct Release {
  Id allocation = 0;
};

}  // namespace kautopsy
