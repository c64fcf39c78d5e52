# Makes CMake build its CUDA language with `kautopsy nvcc`: cmake --toolchain THIS_FILE
get_filename_component(kautopsy_libraries "${CMAKE_CURRENT_LIST_DIR}/.." ABSOLUTE)
get_filename_component(kautopsy_command "${CMAKE_CURRENT_LIST_DIR}/../../../bin/kautopsy" ABSOLUTE)
execute_process(COMMAND "${kautopsy_command}" nvcc --version OUTPUT_VARIABLE kautopsy_facts COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCH "V([0-9.]+)\nHeaders: ([^\n]*)" kautopsy_facts "${kautopsy_facts}")
set(CMAKE_CUDA_COMPILER_VERSION "${CMAKE_MATCH_1}")

# CMake and find_package(CUDAToolkit) expect the layout of a toolkit. Its libraries are scripts for the linker.
set(kautopsy_toolkit "${CMAKE_BINARY_DIR}/kautopsy-toolkit")
file(MAKE_DIRECTORY "${kautopsy_toolkit}/bin")
file(CREATE_LINK "${CMAKE_MATCH_2}" "${kautopsy_toolkit}/include" SYMBOLIC)
file(CREATE_LINK "${kautopsy_command}" "${kautopsy_toolkit}/bin/nvcc" SYMBOLIC)
foreach(kautopsy_name libcudart.so libcudart_static.a libcudadevrt.a libculibos.a)
  file(CONFIGURE OUTPUT "${kautopsy_toolkit}/lib64/${kautopsy_name}" CONTENT "INPUT(\"${kautopsy_libraries}/libkautopsy-cudart.so\")\n")
endforeach()
foreach(kautopsy_kind EXE SHARED MODULE)
  set(CMAKE_${kautopsy_kind}_LINKER_FLAGS_INIT "\"-Wl,-rpath,${kautopsy_libraries}\" -Wl,-z,nodelete")
endforeach()

# These are what CMake would learn from nvcc. It then uses nvcc's flags.
set(CMAKE_CUDA_COMPILER "${kautopsy_toolkit}/bin/nvcc" CACHE FILEPATH "CUDA compiler")
set(CMAKE_CUDA_COMPILER_ID_RUN 1)
set(CMAKE_CUDA_COMPILER_ID NVIDIA)
set(CMAKE_CUDA_COMPILER_TOOLKIT_ROOT "${kautopsy_toolkit}")
set(CMAKE_CUDA_COMPILER_TOOLKIT_LIBRARY_ROOT "${kautopsy_toolkit}")
set(CMAKE_CUDA_COMPILER_LIBRARY_ROOT "${kautopsy_toolkit}")
set(CMAKE_CUDA_COMPILER_TOOLKIT_VERSION "${CMAKE_CUDA_COMPILER_VERSION}")
set(CMAKE_CUDA_STANDARD_COMPUTED_DEFAULT 17)
set(CMAKE_CUDA_EXTENSIONS_COMPUTED_DEFAULT OFF)
set(CMAKE_CUDA_ARCHITECTURES_ALL 80)
set(CMAKE_CUDA_ARCHITECTURES_ALL_MAJOR 80)
set(CMAKE_CUDA_COMPILER_PRODUCED_OUTPUT "#$ PATH=$ENV{PATH}
#$ INCLUDES=\"-I${kautopsy_toolkit}/include\" \"-I${kautopsy_toolkit}/include/cccl\"
#$ LIBRARIES=\"-L${kautopsy_toolkit}/lib64\"
#$ cicc -arch compute_80
#$ c++ -o a.out \"-L${kautopsy_toolkit}/lib64\" -lcudadevrt -lcudart_static
")
