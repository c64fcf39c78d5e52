// Clang cannot use GCC's OpenMP, so the directives in a CUDA file are ignored. These come from GCC's library.
#pragma once

extern "C" {
int omp_get_max_threads();
int omp_get_num_procs();
int omp_get_num_threads();
int omp_get_thread_num();
double omp_get_wtime();
void omp_set_dynamic(int);
void omp_set_num_threads(int);
}
