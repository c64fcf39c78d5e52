// The work on whole blocks that is not lane by lane. Results overlap no operand.
#pragma once

#include "simulator/ir/kernel.h"

namespace kautopsy::simulator {

void rearrange_lanes(void* result, const void* source, uint32_t width, const Rearrangement& how);

// For f32, f64 or i32.
void multiply_blocks(void* result, const void* left, const void* right, const void* start, Lane lane,
                     const Product& sizes);

bool has_nonfinite(const void* block, Lane lane, size_t count);

// In these three, a null mask holds everywhere.

// Whether each pointer is aligned, and at most `reach` bytes after `first`, which is aligned itself.
bool are_within(const uint64_t* pointers, const uint8_t* mask, size_t count, uint64_t first, uint64_t reach,
                uint32_t width);

// A lane's bytes are at `base + pointer`. The other lanes stay as they are.
void read_lanes(void* block, uint64_t base, const uint64_t* pointers, const uint8_t* mask, size_t count,
                uint32_t width);
void write_lanes(const void* block, uint64_t base, const uint64_t* pointers, const uint8_t* mask,
                 size_t count, uint32_t width);

// How many lanes from the first on, which the mask holds for, point to neighbouring elements.
size_t length_of_run(const uint64_t* pointers, const uint8_t* mask, size_t count, uint32_t width);

}  // namespace kautopsy::simulator
