/* kautopsy's C API: a runtime describes its tasks, so that "task 7 on stream 3 failed" becomes an autopsy.
 * docs/reference/c-api.md is the manual. These rules hold for every function:
 *
 *  - Any thread may call it, but no signal handler.
 *  - It copies what it is given. Only callbacks, their `user` pointers and addresses are kept.
 *  - While nothing is recorded, it checks its own pointer arguments, does nothing else and returns
 *    KAUTOPSY_OK, unless it says otherwise. What was described in that time is not remembered.
 *  - A struct starts with its size. Zero all of it, set `struct_size` to its sizeof, then set what you
 *    know. Later releases only append fields, for which zero means "as before". The library ignores
 *    fields that it does not know, and takes those that the caller does not know as zero.
 *  - Names, values and layouts in this file never change.
 */
#ifndef KAUTOPSY_KAUTOPSY_H
#define KAUTOPSY_KAUTOPSY_H

/* NOLINTBEGIN: this is C99 */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Rises when something is added to this file. */
#define KAUTOPSY_API_VERSION 3

/* The KAUTOPSY_API_VERSION of the library. */
uint32_t kautopsy_api_version(void);

/* ---- Errors. A call that fails changes nothing, unless it says otherwise. ---- */

typedef int32_t kautopsy_status;
enum {
  KAUTOPSY_OK = 0,
  KAUTOPSY_ERROR_INVALID_ARGUMENT = 1,
  KAUTOPSY_ERROR_LIMIT = 2, /* a text, list or block is past its limit */
  KAUTOPSY_ERROR_UNKNOWN_TASK = 3,
  KAUTOPSY_ERROR_UNKNOWN_HANDLE = 4, /* of a model, launch, binary, allocation or subscription */
  KAUTOPSY_ERROR_KEY_IN_USE = 5,
  KAUTOPSY_ERROR_OUT_OF_ORDER = 6,
  KAUTOPSY_ERROR_NOT_RECORDING = 7,
  KAUTOPSY_ERROR_CONFIG = 8,
  KAUTOPSY_ERROR_OUT_OF_MEMORY = 9,
  KAUTOPSY_ERROR_SYSTEM = 10
};

/* Such as "KAUTOPSY_ERROR_LIMIT". Never NULL, and valid for ever. */
const char* kautopsy_status_name(kautopsy_status status);

/* Why this thread's last failed call failed. Never NULL, and valid until the next one fails. */
const char* kautopsy_last_error(void);

/* ---- Devices and binaries ---- */

/* Copies device memory to the host, and returns 0 or an error code of the runtime's. It runs inside
 * kautopsy_record_task(), kautopsy_update_task() and kautopsy_report_fault(), on the thread that called
 * them. After a fault the address may be wild. */
typedef int32_t (*kautopsy_read_function)(void* user, uint32_t device, uint64_t address, void* destination,
                                          size_t size);

typedef struct kautopsy_device {
  uint32_t struct_size;
  uint32_t device; /* as in a key */
  const char* name;
  kautopsy_read_function read; /* NULL if its memory cannot be read */
  void* user;
} kautopsy_device;

/* Optional. It replaces the device's last description, whose callback is no longer in use on return. */
kautopsy_status kautopsy_describe_device(const kautopsy_device* device);

/* Keeps a copy of a kernel's code in memory, which a fault saves. `*binary` is 0 if nothing is recorded. */
kautopsy_status kautopsy_add_binary(const void* code, size_t size, uint64_t* binary);
/* Removing 0 does nothing. */
kautopsy_status kautopsy_remove_binary(uint64_t binary);

/* ---- Tasks ---- */

enum { KAUTOPSY_KEY_HAS_CONTEXT = 1, KAUTOPSY_KEY_HAS_THREAD = 2 };

/* What the device calls a task. This struct never grows, and so has no size. */
typedef struct kautopsy_key {
  uint32_t device;
  uint32_t flags; /* KAUTOPSY_KEY_*, for a sub-task */
  uint64_t stream;
  uint64_t task;
  uint32_t context;
  uint32_t thread;
} kautopsy_key;

typedef struct kautopsy_operator {
  uint32_t struct_size;
  uint32_t original_count;
  const char* type;             /* "MatMul" */
  const char* name;             /* "encoder.3.dense"; one of the two is needed */
  const char* const* originals; /* the names of the operators that were fused into it */
} kautopsy_operator;

enum {
  KAUTOPSY_ROLE_INPUT = 1,
  KAUTOPSY_ROLE_OUTPUT = 2, /* every element is written */
  KAUTOPSY_ROLE_INOUT = 3,
  KAUTOPSY_ROLE_WORKSPACE = 4,
  KAUTOPSY_ROLE_PARAMETER = 5 /* an input that is part of the model */
};

enum {
  KAUTOPSY_DTYPE_BYTES = 0, /* any other type; its shape counts bytes, and it is kept as uint8 */
  KAUTOPSY_DTYPE_INT8 = 1,
  KAUTOPSY_DTYPE_UINT8 = 2,
  KAUTOPSY_DTYPE_INT16 = 3,
  KAUTOPSY_DTYPE_UINT16 = 4,
  KAUTOPSY_DTYPE_INT32 = 5,
  KAUTOPSY_DTYPE_UINT32 = 6,
  KAUTOPSY_DTYPE_INT64 = 7,
  KAUTOPSY_DTYPE_UINT64 = 8,
  KAUTOPSY_DTYPE_FLOAT16 = 9,
  KAUTOPSY_DTYPE_FLOAT32 = 10,
  KAUTOPSY_DTYPE_FLOAT64 = 11,
  KAUTOPSY_DTYPE_BOOL = 12,
  KAUTOPSY_DTYPE_BFLOAT16 = 13,
  KAUTOPSY_DTYPE_COMPLEX64 = 14,
  KAUTOPSY_DTYPE_COMPLEX128 = 15,
  KAUTOPSY_DTYPE_FLOAT8_E4M3FN = 16,
  KAUTOPSY_DTYPE_FLOAT8_E4M3FNUZ = 17,
  KAUTOPSY_DTYPE_FLOAT8_E5M2 = 18,
  KAUTOPSY_DTYPE_FLOAT8_E5M2FNUZ = 19,
  KAUTOPSY_DTYPE_FLOAT8_E8M0FNU = 20
};

/* The argument block's 8-byte word number `address_word` holds the tensor's address. */
enum { KAUTOPSY_TENSOR_ADDRESS_IN_BLOCK = 1 };

typedef struct kautopsy_tensor {
  uint32_t struct_size;
  uint32_t role;  /* KAUTOPSY_ROLE_* */
  uint32_t dtype; /* KAUTOPSY_DTYPE_* */
  uint32_t rank;  /* 0 for a scalar */
  const uint64_t* shape;
  uint64_t address;       /* of its first element, in device memory */
  const char* name;       /* NULL gives "input0", "output0" and so on */
  const int64_t* strides; /* in elements; NULL if it is packed in row-major order */
  const char* layout;     /* a label, such as "NC1HWC0"; `shape` is the stored shape */
  uint32_t flags;         /* KAUTOPSY_TENSOR_* */
  uint32_t address_word;
} kautopsy_tensor;

enum { KAUTOPSY_MEMORY_DEVICE = 0, KAUTOPSY_MEMORY_HOST = 1 };

/* The block from which a kernel takes its arguments. Give `contents`, `address` or both. */
typedef struct kautopsy_block {
  uint32_t struct_size;
  uint32_t memory; /* KAUTOPSY_MEMORY_*: where `address` is */
  size_t size;
  const void* contents; /* on the host; if NULL, they are read from `address` now */
  uint64_t address;     /* where a fault reads the block again; 0 if it will not be there */
} kautopsy_block;

typedef struct kautopsy_task {
  uint32_t struct_size;
  uint32_t tensor_count;
  kautopsy_key key;
  const kautopsy_operator* op;
  const kautopsy_tensor* tensors; /* an array */
  /* All that follows is optional. */
  uint64_t model; /* a number of your choice; 0 for a one-off task, which ages out */
  const kautopsy_block* arguments;
  uint64_t tiling_key;
  const void* tiling_data;
  size_t tiling_size;
  const char* description;
  const char* kernel_name;
  uint64_t binary; /* from kautopsy_add_binary() */
  uint64_t start_address;
  const char* core_type;
  uint64_t block_count;
} kautopsy_task;

/* Replaces the task that the same model, or an earlier one-off task, has under that key. */
kautopsy_status kautopsy_record_task(const kautopsy_task* task);

typedef struct kautopsy_update {
  uint32_t struct_size;
  uint32_t address_count;          /* 0 to keep them, else the task's number of tensors */
  const uint64_t* addresses;       /* in the order of its tensors */
  const kautopsy_block* arguments; /* NULL to read the same block again, if it has an address */
} kautopsy_update;

/* Gives a task new addresses, for its later launches. */
kautopsy_status kautopsy_update_task(const kautopsy_key* key, const kautopsy_update* update);

/* Moves the model's task at from[i] to to[i], for all at once, so that tasks can trade keys. */
kautopsy_status kautopsy_change_keys(uint64_t model, const kautopsy_key* from, const kautopsy_key* to,
                                     size_t count);

/* Forgets the model's tasks. */
kautopsy_status kautopsy_unload_model(uint64_t model);

/* Writes the name of the operator that a key stands for, cut to fit `size` bytes with its terminator.
 * KAUTOPSY_ERROR_NOT_RECORDING if nothing is recorded. */
kautopsy_status kautopsy_find_task(const kautopsy_key* key, char* name, size_t size);

/* From version 3 on. Gives a copy of the whole task that a key stands for, with its current addresses, as for
 * an error message. No text in it is NULL. `tensor_size` is sizeof(kautopsy_tensor). `*task` is NULL if the
 * call fails, as it does with KAUTOPSY_ERROR_NOT_RECORDING if nothing is recorded. */
kautopsy_status kautopsy_get_task(const kautopsy_key* key, size_t tensor_size, const kautopsy_task** task);
/* The copy is valid until then. Freeing NULL does nothing. */
kautopsy_status kautopsy_free_task(const kautopsy_task* task);

/* ---- Launches and their tensors ---- */

/* A moment, and the tensors that are wanted at it. */
enum {
  KAUTOPSY_BEFORE = 1,  /* inputs, parameters and inouts */
  KAUTOPSY_AFTER = 2,   /* outputs and inouts */
  KAUTOPSY_ACCESSES = 4 /* no moment: see kautopsy_begin_checked_launch() */
};

/* Call it each time that a task is handed to the device. `*wanted` says which tensors to deliver, and is
 * mostly 0; `wanted` may be NULL. `*launch` is 0 if the call fails or nothing is recorded, and the
 * functions below do nothing with that. */
kautopsy_status kautopsy_begin_launch(const kautopsy_key* key, uint64_t* launch, uint32_t* wanted);

/* A piece of a tensor's elements, packed in row-major order. It may end inside an element. */
typedef struct kautopsy_chunk {
  uint32_t struct_size;
  uint32_t moment; /* KAUTOPSY_BEFORE or KAUTOPSY_AFTER */
  uint64_t tensor; /* its index in the task */
  uint64_t offset; /* in bytes; where its last chunk ended */
  const void* data;
  size_t size;
} kautopsy_chunk;

/* Chunks of different tensors and launches may interleave. Those that are not wanted are ignored. */
kautopsy_status kautopsy_deliver(uint64_t launch, const kautopsy_chunk* chunk);

/* The launch has ended and its chunks are delivered; a tensor that lacks some is marked as unfinished.
 * Launches that share memory must end in the order in which they ran. */
kautopsy_status kautopsy_end_launch(uint64_t launch);

/* ---- Allocations and accesses, for `kautopsy check`. From version 2 on. ---- */

enum {
  KAUTOPSY_WITHIN_DEVICE = 0, /* `address` is on `device`, as in a task's tensors */
  KAUTOPSY_WITHIN_SHARED = 1, /* `address` is inside an OpenCL SVM allocation */
  KAUTOPSY_WITHIN_BUFFER = 2  /* `address` is an offset in `buffer`, which is a cl_mem */
};

enum { KAUTOPSY_ALLOCATION_READ_ONLY = 1 }; /* to kernels */

typedef struct kautopsy_allocation {
  uint32_t struct_size;
  uint32_t within; /* KAUTOPSY_WITHIN_* */
  uint64_t address;
  uint64_t size; /* as its user asked for, without padding */
  void* buffer;
  uint32_t device;
  uint32_t flags;   /* KAUTOPSY_ALLOCATION_* */
  const char* name; /* optional */
} kautopsy_allocation;

/* Makes it a bound for the launches that begin from now on. It must overlap no other that is not freed. */
kautopsy_status kautopsy_declare_allocation(const kautopsy_allocation* allocation);

/* Only where it starts counts. Launches that have begun may still use it. If none starts there, the status is
 * KAUTOPSY_ERROR_UNKNOWN_HANDLE, and under memcheck that is an `invalid-free` too. */
kautopsy_status kautopsy_free_allocation(const kautopsy_allocation* allocation);

/* As kautopsy_begin_launch(), for a launch whose accesses you can tell. If `*wanted` has KAUTOPSY_ACCESSES,
 * submit them all; kautopsy_end_launch() then closes the check. */
kautopsy_status kautopsy_begin_checked_launch(const kautopsy_key* key, uint64_t* launch, uint32_t* wanted);

enum { KAUTOPSY_ACCESS_READ = 1, KAUTOPSY_ACCESS_WRITE = 2 };

/* Its size is given once for a batch. */
typedef struct kautopsy_access {
  uint64_t address;
  uint32_t size;
  uint32_t direction;   /* KAUTOPSY_ACCESS_*, or both */
  uint64_t block;       /* the block or core that made it */
  uint64_t code_offset; /* of its instruction, from the start of the kernel */
  /* All that follows is optional. */
  uint64_t origin;    /* the pointer that it came from; without it, any allocation will do */
  uint32_t alignment; /* that the instruction needs */
  uint32_t reserved;  /* 0 */
} kautopsy_access;

typedef struct kautopsy_accesses {
  uint32_t struct_size;
  uint32_t access_size; /* sizeof(kautopsy_access) */
  const kautopsy_access* accesses;
  size_t count;
} kautopsy_accesses;

/* Returns once its findings are written. Accesses that are not wanted are ignored. */
kautopsy_status kautopsy_submit_accesses(uint64_t launch, const kautopsy_accesses* batch);

/* ---- Faults ---- */

enum { KAUTOPSY_FAULT_ERROR = 0, KAUTOPSY_FAULT_OVERFLOW = 1 };

typedef struct kautopsy_fault {
  uint32_t struct_size;
  uint32_t kind; /* KAUTOPSY_FAULT_* */
  kautopsy_key key;
  int64_t code; /* the runtime's own */
  /* All that follows is optional. */
  const char* message;
  uint64_t launch; /* settles it when the task has several launches that have not ended */
} kautopsy_fault;

/* Returns once all is written, so the program may abort next. With KAUTOPSY_ERROR_UNKNOWN_TASK the fault
 * is recorded all the same, and blames nobody. Report it before you end the launch. */
kautopsy_status kautopsy_report_fault(const kautopsy_fault* fault);

/* ---- Steps and ranges. They mark the launches of every API in the process. ---- */

/* For all threads. It is remembered while nothing is recorded. */
kautopsy_status kautopsy_set_step(uint64_t step);

/* For this thread. Ranges nest. */
kautopsy_status kautopsy_push_range(const char* name);
kautopsy_status kautopsy_pop_range(void);

/* ---- Switches ---- */

enum {
  KAUTOPSY_SWITCH_RECORDING = 1, /* cannot be set; once on, it stays on */
  KAUTOPSY_SWITCH_NONFINITE = 2,
  KAUTOPSY_SWITCH_STATS = 4,
  KAUTOPSY_SWITCH_TENSORS = 8,
  KAUTOPSY_SWITCH_FAULT_DUMPS = 16,
  KAUTOPSY_SWITCH_VERBOSE = 32,
  KAUTOPSY_SWITCH_MEMCHECK = 64
};

/* Those that are on; 0 while nothing is recorded. Later releases may add bits. */
uint32_t kautopsy_get_switches(void);

/* Turns the given switches on or off. KAUTOPSY_ERROR_NOT_RECORDING if nothing is recorded. */
kautopsy_status kautopsy_set_switches(uint32_t switches, int on);

/* Applies a config file. If nothing is recorded yet, that begins, in the folder which the file names. */
kautopsy_status kautopsy_start_dump(const char* config_path);

/* Puts the settings back as they were before the dump, and returns once all that was delivered is written.
 * Later chunks of launches that are under way are ignored. */
kautopsy_status kautopsy_end_dump(void);

/* It may call any function here. Calls come one at a time and in order: inside kautopsy_subscribe() and the
 * three functions above, or on a thread of kautopsy's. They never come inside a launch. */
typedef void (*kautopsy_switch_function)(void* user, uint32_t switches);

/* Sets `*subscription`, calls back with the current switches, and then at each change. It works while
 * nothing is recorded, too. */
kautopsy_status kautopsy_subscribe(kautopsy_switch_function callback, void* user, uint64_t* subscription);

/* On return the callback is not running on another thread, and is never called again. */
kautopsy_status kautopsy_unsubscribe(uint64_t subscription);

#ifdef __cplusplus
}
#endif
/* NOLINTEND */

#endif
