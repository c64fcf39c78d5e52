// Reads the calling thread's Python stack through the public C API of whichever CPython is in the process.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "probe/process.h"

namespace kautopsy::probe {

using PythonFrameVisitor =
    std::function<void(std::string_view file, uint32_t line, std::string_view function)>;

// Innermost first. Visits nothing where there is no Python, or where taking its lock could block.
void visit_python_frames(const PythonFrameVisitor& visit);

}  // namespace kautopsy::probe
