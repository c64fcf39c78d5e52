NVCC ?= nvcc
FLAGS = -std=c++17 -O2 -lineinfo -gencode arch=compute_80,code=sm_80 -Xcompiler -Wall,-fPIC -DSTEP=3

app: main.o parts.o kernel.o
	$(NVCC) $^ -lcudart -o $@

%.o: %.cu
	$(NVCC) $(FLAGS) -MMD -dc $<

%.o: %.cc
	$(NVCC) $(FLAGS) -c $< -o $@
