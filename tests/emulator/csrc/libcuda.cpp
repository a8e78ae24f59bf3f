// A stand-in for the CUDA driver, with two GPUs of compute capability 9.0. It refuses what a driver refuses.
// A module's image is the path of a folder that holds a shared library for each kernel.
#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <cstring>
#include <mutex>
#include <string>
#include <vector>

#include "scheduler.h"

namespace {

// The values of CUresult, CUdevice_attribute and CUfunction_attribute that are used here.
enum Status {
    kSuccess = 0,
    kInvalidValue = 1,
    kNotInitialized = 3,
    kInvalidDevice = 101,
    kInvalidContext = 201,
    kInvalidHandle = 400,
    kNotFound = 500,
    kLaunchFailed = 719,
};
constexpr int kCapabilityMajor = 75, kCapabilityMinor = 76, kMaxDynamicSharedBytes = 8;

constexpr int kGpus = 2;
constexpr size_t kSharedLimit = 48 << 10, kOptInSharedLimit = 227 << 10;

struct Context {};

struct Module {
    std::string folder;
    Context* context;
};

struct Function {
    void* library;
    const emulator::Kernel* kernel;
    Context* context;
    size_t static_shared_bytes, dynamic_shared_limit;
};

std::atomic<bool> initialized;
std::atomic<emulator::Order> order;
Context primary_contexts[kGpus];
thread_local std::vector<Context*> context_stack;
thread_local std::string last_error;
thread_local void* last_stream;
std::mutex launching;

Status refuse(Status status, const std::string& reason) {
    last_error = reason;
    return status;
}

Context* current_context() { return context_stack.empty() ? nullptr : context_stack.back(); }
Status no_context() { return refuse(kInvalidContext, "this thread has no current context"); }

Status check_gpu(int gpu) {
    if (!initialized) return refuse(kNotInitialized, "cuInit has not been called");
    return gpu >= 0 && gpu < kGpus ? kSuccess : refuse(kInvalidDevice, "there is no such GPU");
}

// The library's thread-local segment holds the kernel's __shared__ variables.
size_t static_shared_bytes(void* library) {
    struct Query {
        size_t module = 0, bytes = 0;
    } query;
    dlinfo(library, RTLD_DI_TLS_MODID, &query.module);
    dl_iterate_phdr(
        [](dl_phdr_info* info, size_t, void* data) {
            Query& query = *static_cast<Query*>(data);
            for (int i = 0; i < info->dlpi_phnum; ++i)
                if (info->dlpi_tls_modid == query.module && info->dlpi_phdr[i].p_type == PT_TLS)
                    query.bytes = info->dlpi_phdr[i].p_memsz;
            return 0;
        },
        &query);
    return query.bytes;
}

// The calling thread's copy, which looking up a variable in it allocates.
void* static_shared_memory(const Function& function) {
    dlsym(function.library, "emulated_shared_anchor");
    void* data = nullptr;
    dlinfo(function.library, RTLD_DI_TLS_DATA, &data);
    return data;
}

Status check_launch(const Function& function, uint3 grid, uint3 block, size_t shared_bytes) {
    const size_t threads = size_t(block.x) * block.y * block.z;
    if (function.context != current_context()) return refuse(kInvalidHandle, "the kernel belongs to another context");
    if (!grid.x || !grid.y || !grid.z || !threads) return refuse(kInvalidValue, "the grid is empty");
    if (grid.x > 0x7fffffff || grid.y > 65535 || grid.z > 65535) return refuse(kInvalidValue, "the grid is too large");
    if (threads > std::min(emulator::kMaxThreads, function.kernel->max_threads) || block.z > 64)
        return refuse(kInvalidValue, "too many threads in a block");
    if (function.static_shared_bytes > kSharedLimit || shared_bytes > function.dynamic_shared_limit)
        return refuse(kInvalidValue, "over 48 KB of shared memory without opt-in");
    return kSuccess;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void emulator_set_order(emulator::Order value) { order = value; }
void* emulator_last_stream() { return last_stream; }
void emulator_take_counts(emulator::Counts* taken) { *taken = emulator::counts, emulator::counts = {}; }

Status cuInit(unsigned) {
    initialized = true;
    return kSuccess;
}

Status cuDriverGetVersion(int* version) {
    *version = 13000;
    return kSuccess;
}

// A driver has a fixed text for each status. This gives the reason for the thread's last refusal.
Status cuGetErrorString(Status, const char** text) {
    *text = last_error.c_str();
    return kSuccess;
}

Status cuDeviceGet(int* gpu, int ordinal) {
    *gpu = ordinal;
    return check_gpu(ordinal);
}

Status cuDeviceGetAttribute(int* value, int attribute, int gpu) {
    if (attribute != kCapabilityMajor && attribute != kCapabilityMinor)
        return refuse(kInvalidValue, "the emulator lacks this attribute");
    *value = attribute == kCapabilityMajor ? 9 : 0;
    return check_gpu(gpu);
}

Status cuDevicePrimaryCtxRetain(Context** context, int gpu) {
    if (const Status status = check_gpu(gpu)) return status;
    *context = &primary_contexts[gpu];
    return kSuccess;
}

Status cuCtxGetCurrent(Context** context) {
    *context = current_context();
    return kSuccess;
}

Status cuCtxPushCurrent(Context* context) {
    if (!context) return refuse(kInvalidValue, "the context is null");
    context_stack.push_back(context);
    return kSuccess;
}

Status cuCtxPopCurrent(Context** context) {
    if (!current_context()) return no_context();
    if (context) *context = current_context();
    context_stack.pop_back();
    return kSuccess;
}

Status cuModuleLoadData(Module** module, const char* image) {
    if (!current_context()) return no_context();
    *module = new Module{image, current_context()};
    return kSuccess;
}

Status cuModuleGetFunction(Function** function, Module* module, const char* name) {
    if (!current_context()) return no_context();
    void* library = dlopen((module->folder + "/" + name + ".so").c_str(), RTLD_NOW);
    if (!library) return refuse(kNotFound, dlerror());
    const auto* kernel = static_cast<emulator::Kernel*>(dlsym(library, ("emulated_" + std::string(name)).c_str()));
    const size_t bytes = static_shared_bytes(library);
    *function = new Function{library, kernel, module->context, bytes, kSharedLimit - std::min(bytes, kSharedLimit)};
    return kSuccess;
}

Status cuFuncSetAttribute(Function* function, int attribute, int value) {
    if (attribute != kMaxDynamicSharedBytes) return refuse(kInvalidValue, "the emulator lacks this attribute");
    if (value < 0 || function->static_shared_bytes + value > kOptInSharedLimit)
        return refuse(kInvalidValue, "the GPU does not have that much shared memory");
    function->dynamic_shared_limit = value;
    return kSuccess;
}

// Returns when the kernel has finished, and reports its faults at once.
Status cuLaunchKernel(Function* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                      unsigned block_y, unsigned block_z, unsigned shared_bytes, void* stream, void** parameters,
                      void** extra) {
    const uint3 grid = {grid_x, grid_y, grid_z}, block = {block_x, block_y, block_z};
    if (!current_context()) return no_context();
    if (!function) return refuse(kInvalidHandle, "the kernel is null");
    if (!parameters || extra) return refuse(kInvalidValue, "the arguments must be given in kernelParams");
    if (const Status status = check_launch(*function, grid, block, shared_bytes)) return status;
    last_stream = stream;

    const std::lock_guard lock(launching);
    std::vector<char> dynamic_shared(shared_bytes);
    try {
        emulator::run({function->kernel, parameters[0], grid, block,
                       {static_shared_memory(*function), function->static_shared_bytes},
                       {dynamic_shared.data(), shared_bytes}, order});
    } catch (const emulator::Fault& fault) {
        return refuse(kLaunchFailed, fault.what());
    }
    return kSuccess;
}

// NVRTC asks any driver that it finds for a cache, without checking that this function exists.
Status cuGetExportTable(const void** table, const void*) {
    *table = nullptr;
    return refuse(kNotFound, "the emulator has no private interfaces");
}

// cuda-bindings finds every function through this one, and takes a null pointer to mean that the driver lacks it.
Status cuGetProcAddress_v2(const char* name, void** address, int, unsigned long, int* outcome) {
    static void* const self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    *address = dlsym(self, name);
    if (outcome) *outcome = *address ? 0 : 1;
    return kSuccess;
}

}  // extern "C"
#pragma GCC visibility pop
