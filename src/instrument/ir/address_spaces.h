// As SPIR numbers them.
#pragma once

namespace kautopsy::instrument::spir {

constexpr unsigned private_space = 0;
constexpr unsigned global_space = 1;
constexpr unsigned constant_space = 2;
constexpr unsigned local_space = 3;
constexpr unsigned generic_space = 4;

}  // namespace kautopsy::instrument::spir
