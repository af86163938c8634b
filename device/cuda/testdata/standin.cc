// A stand-in for libcuda, for tests only. It is no GPU and says nothing of speed.
//
// It is compiled against cuda.h, so it has the real names and calling conventions. It is strict where
// it can be: it has two devices, wants their context current, and runs queued work only when that is waited for.
#include <cuda.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "host.h"

struct CUstream_st {
  CUcontext context;
  std::deque<std::function<void()>> queue;
};
struct CUctx_st {
  int retained;
  CUresult fault;
  bool readsPeer;
  CUstream_st defaultStream{this};
};
struct CUevent_st {
  CUcontext context;
  CUstream stream;
  std::shared_ptr<bool> passed = std::make_shared<bool>(true);
};
struct CUmod_st { std::string ptx; };

namespace {

constexpr int deviceCount = 2;
constexpr size_t capacity = size_t(4) << 30, blockSize = 2 << 20;

struct Allocation {
  CUmemorytype type;
  CUcontext context;
  size_t size;
  int file;
  uint64_t serial;
  int opened;  // Positive for another process's memory.
};

// Every word of a handle counts, so that one passed wrongly is refused.
struct Handle { uint64_t pid, file, size, serial, seal[4]; };
uint64_t sealOf(const Handle &h, int word) { return (h.pid ^ h.file << 20 ^ h.size ^ h.serial << 40) * (2 * word + 3); }

std::mutex mutex;
bool started;
uint64_t serials;
CUctx_st contexts[deviceCount];
std::map<CUdeviceptr, Allocation> allocations;
std::map<std::string, CUdeviceptr> imports;
std::set<CUstream> streams;
std::set<CUevent> events;
std::set<CUmodule> modules;
thread_local std::vector<CUcontext> current;

#define REQUIRE(condition, error) if (!(condition)) return CUDA_ERROR_##error
#define STARTED std::lock_guard<std::mutex> lock(mutex); REQUIRE(started, NOT_INITIALIZED)
#define ON_DEVICE(device) STARTED; REQUIRE(device >= 0 && device < deviceCount, INVALID_DEVICE)
#define IN_CONTEXT \
  STARTED; \
  REQUIRE(!current.empty() && current.back()->retained, INVALID_CONTEXT); \
  CUcontext context = current.back(); \
  if (context->fault) return context->fault
#define ON_STREAM(stream) \
  IN_CONTEXT; \
  REQUIRE(!stream || (streams.count(stream) && stream->context == context), INVALID_HANDLE); \
  if (!stream) stream = &context->defaultStream

void step(CUstream stream) {
  auto work = std::move(stream->queue.front());
  stream->queue.pop_front();
  if (!stream->context->fault) work();
}

void drain(CUstream stream) { while (!stream->queue.empty()) step(stream); }

CUresult queue(CUstream stream, std::function<void()> work) {
  stream->queue.push_back(std::move(work));
  return CUDA_SUCCESS;
}

// find returns the allocation that has all of a range.
const std::pair<const CUdeviceptr, Allocation> *find(CUdeviceptr p, size_t size) {
  auto after = allocations.upper_bound(p);
  if (after == allocations.begin()) return nullptr;
  auto &found = *--after;
  return p - found.first + size <= found.second.size ? &found : nullptr;
}

bool onDevice(CUdeviceptr p, size_t size) {
  auto found = find(p, size);
  return found && found->second.type == CU_MEMORYTYPE_DEVICE;
}

bool reaches(CUcontext context, const void *p, size_t size) {
  auto found = find(CUdeviceptr(p), size);
  return found && (found->second.context == context || found->second.type == CU_MEMORYTYPE_HOST || context->readsPeer);
}

CUresult map(CUdeviceptr *p, Allocation a) {
  void *start = mmap(nullptr, a.size, PROT_READ | PROT_WRITE, MAP_SHARED, a.file, 0);
  if (start == MAP_FAILED) return close(a.file), CUDA_ERROR_MAP_FAILED;
  a.serial = ++serials;
  allocations[*p = CUdeviceptr(start)] = a;
  return CUDA_SUCCESS;
}

CUresult allocate(CUdeviceptr *p, size_t size, CUmemorytype type, CUcontext context) {
  REQUIRE(size > 0, INVALID_VALUE);
  size_t used = 0;
  for (auto &[_, a] : allocations) used += a.type == type && a.context == context && !a.opened ? a.size : 0;
  REQUIRE(size <= capacity - used, OUT_OF_MEMORY);
  int file = memfd_create("cuda-stand-in", MFD_CLOEXEC);
  REQUIRE(file >= 0 && ftruncate(file, size) == 0, OPERATING_SYSTEM);
  if (CUresult r = map(p, {type, context, size, file})) return r;
  memset((void *)*p, 0xa5, std::min<size_t>(size, 4096));  // New memory is not clear.
  return CUDA_SUCCESS;
}

void unmap(CUdeviceptr p) {
  munmap((void *)p, allocations[p].size);
  close(allocations[p].file);
  allocations.erase(p);
}

// Freeing waits for all work, as the driver's does.
CUresult release(CUdeviceptr p, CUmemorytype type) {
  REQUIRE(allocations.count(p) && allocations[p].type == type && !allocations[p].opened, INVALID_VALUE);
  CUcontext context = allocations[p].context;
  for (CUstream stream : streams) if (stream->context == context) drain(stream);
  drain(&context->defaultStream);
  unmap(p);
  return CUDA_SUCCESS;
}

// copy faults if device memory went away while the copy was queued.
CUresult copy(CUstream stream, CUdeviceptr dst, bool dstOnDevice, CUdeviceptr src, bool srcOnDevice, size_t size) {
  auto valid = [=] { return (!dstOnDevice || onDevice(dst, size)) && (!srcOnDevice || onDevice(src, size)); };
  REQUIRE(valid(), INVALID_VALUE);
  return queue(stream, [=] {
    if (valid()) memmove((void *)dst, (void *)src, size);
    else stream->context->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
  });
}

}  // namespace

// standInHeld counts all that has not been given back.
extern "C" size_t standInHeld() {
  std::lock_guard<std::mutex> lock(mutex);
  return allocations.size() + streams.size() + events.size() + modules.size() + contexts[0].retained + contexts[1].retained;
}

CUresult cuInit(unsigned flags) {
  std::lock_guard<std::mutex> lock(mutex);
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  REQUIRE(flags == 0, INVALID_VALUE);
  REQUIRE(!visible || *visible, NO_DEVICE);
  started = true;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult, const char **name) { return *name = "stand-in", CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult r, const char **text) {
  return *text = r == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "refused", CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) { STARTED; return *count = deviceCount, CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { ON_DEVICE(ordinal); return *device = ordinal, CUDA_SUCCESS; }
CUresult cuDeviceTotalMem(size_t *size, CUdevice device) { ON_DEVICE(device); return *size = capacity, CUDA_SUCCESS; }

CUresult cuDeviceGetName(char *name, int room, CUdevice device) {
  ON_DEVICE(device);
  return snprintf(name, room, "stand-in for tests, not a GPU"), CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
  ON_DEVICE(device);
  for (size_t i = 0; i < sizeof *uuid; i++) uuid->bytes[i] = 16 * device + i;
  return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) {
  ON_DEVICE(device);
  return *can = device != peer, CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  ON_DEVICE(device);
  (*context = &contexts[device])->retained++;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  ON_DEVICE(device);
  REQUIRE(contexts[device].retained, INVALID_CONTEXT);
  if (--contexts[device].retained == 0) contexts[0].readsPeer = contexts[1].readsPeer = false;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  STARTED;
  REQUIRE(context == &contexts[0] || context == &contexts[1], INVALID_CONTEXT);
  // The binding never nests, so this would be a push that it did not pop, or popped on another thread.
  REQUIRE(current.empty(), CONTEXT_ALREADY_CURRENT);
  return current.push_back(context), CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  REQUIRE(!current.empty(), INVALID_CONTEXT);
  *context = current.back();
  return current.pop_back(), CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  IN_CONTEXT;
  REQUIRE(peer == &contexts[context == contexts] && peer->retained, INVALID_CONTEXT);
  REQUIRE(flags == 0, INVALID_VALUE);
  REQUIRE(!context->readsPeer, PEER_ACCESS_ALREADY_ENABLED);
  return context->readsPeer = true, CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *p, size_t size) { IN_CONTEXT; return allocate(p, size, CU_MEMORYTYPE_DEVICE, context); }
CUresult cuMemFree(CUdeviceptr p) { IN_CONTEXT; return release(p, CU_MEMORYTYPE_DEVICE); }
CUresult cuMemFreeHost(void *p) { IN_CONTEXT; return release(CUdeviceptr(p), CU_MEMORYTYPE_HOST); }

CUresult cuMemHostAlloc(void **p, size_t size, unsigned flags) {
  IN_CONTEXT;
  REQUIRE(flags == CU_MEMHOSTALLOC_PORTABLE, INVALID_VALUE);
  return allocate((CUdeviceptr *)p, size, CU_MEMORYTYPE_HOST, context);
}

CUresult cuMemAllocAsync(CUdeviceptr *p, size_t size, CUstream stream) {
  ON_STREAM(stream);
  return allocate(p, size, CU_MEMORYTYPE_DEVICE, context);
}

CUresult cuMemFreeAsync(CUdeviceptr p, CUstream stream) {
  ON_STREAM(stream);
  REQUIRE(allocations.count(p), INVALID_VALUE);
  return queue(stream, [=] { unmap(p); });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *names, void **places, CUdeviceptr p) {
  IN_CONTEXT;
  auto found = find(p, 1);
  Allocation a = found ? found->second : Allocation{};
  for (unsigned i = 0; i < count; i++) {
    switch (names[i]) {
      case CU_POINTER_ATTRIBUTE_CONTEXT: *(CUcontext *)places[i] = a.context; break;
      case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: *(unsigned *)places[i] = a.type; break;
      case CU_POINTER_ATTRIBUTE_BUFFER_ID: *(unsigned long long *)places[i] = a.serial; break;
      case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: *(int *)places[i] = found ? a.context - contexts : CU_DEVICE_INVALID; break;
      case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: *(CUdeviceptr *)places[i] = found ? found->first : 0; break;
      case CU_POINTER_ATTRIBUTE_RANGE_SIZE: *(size_t *)places[i] = a.size; break;
      default: return CUDA_ERROR_INVALID_VALUE;
    }
  }
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dst, const void *src, size_t size, CUstream stream) {
  ON_STREAM(stream);
  return copy(stream, dst, true, CUdeviceptr(src), false, size);
}

CUresult cuMemcpyDtoHAsync(void *dst, CUdeviceptr src, size_t size, CUstream stream) {
  ON_STREAM(stream);
  return copy(stream, CUdeviceptr(dst), false, src, true, size);
}

CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t size, CUstream stream) {
  ON_STREAM(stream);
  return copy(stream, dst, true, src, true, size);
}

CUresult cuMemsetD8Async(CUdeviceptr dst, unsigned char value, size_t size, CUstream stream) {
  ON_STREAM(stream);
  REQUIRE(onDevice(dst, size), INVALID_VALUE);
  return queue(stream, [=] { memset((void *)dst, value, size); });
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  IN_CONTEXT;
  REQUIRE(flags == CU_STREAM_NON_BLOCKING, NOT_SUPPORTED);
  return streams.insert(*stream = new CUstream_st{context}), CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  IN_CONTEXT;
  REQUIRE(streams.erase(stream), INVALID_HANDLE);
  drain(stream);
  return delete stream, CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) { ON_STREAM(stream); return drain(stream), context->fault; }

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  IN_CONTEXT;
  REQUIRE(flags == CU_EVENT_DISABLE_TIMING, NOT_SUPPORTED);
  return events.insert(*event = new CUevent_st{context}), CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  IN_CONTEXT;
  REQUIRE(events.erase(event), INVALID_HANDLE);
  return delete event, CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  ON_STREAM(stream);
  REQUIRE(events.count(event) && event->context == context, INVALID_HANDLE);
  event->stream = stream;
  event->passed = std::make_shared<bool>(false);
  return queue(stream, [passed = event->passed] { *passed = true; });
}

// Each poll moves the event's stream on by one step.
CUresult cuEventQuery(CUevent event) {
  IN_CONTEXT;
  REQUIRE(events.count(event) && event->context == context, INVALID_HANDLE);
  if (*event->passed) return CUDA_SUCCESS;
  return step(event->stream), CUDA_ERROR_NOT_READY;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  IN_CONTEXT;
  std::string ptx = (const char *)image;
  REQUIRE(ptx.rfind(".version", 0) == 0, INVALID_PTX);
  return modules.insert(*module = new CUmod_st{ptx}), CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  IN_CONTEXT;
  REQUIRE(modules.erase(module), INVALID_HANDLE);
  return delete module, CUDA_SUCCESS;
}

// A kernel must be in the PTX, though what runs is the function of that name in this library.
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  IN_CONTEXT;
  REQUIRE(modules.count(module), INVALID_HANDLE);
  REQUIRE(module->ptx.find(".entry " + std::string(name) + "(") != std::string::npos, NOT_FOUND);
  static void *self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  REQUIRE(*function = CUfunction(dlsym(self, name)), NOT_FOUND);
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned gridY, unsigned gridZ, unsigned threads, unsigned blockY,
                        unsigned blockZ, unsigned sharedSize, CUstream stream, void **arguments, void **extra) {
  ON_STREAM(stream);
  REQUIRE(blocks > 0 && blocks <= INT32_MAX && threads > 0 && threads <= 1024, INVALID_VALUE);
  REQUIRE(gridY == 1 && gridZ == 1 && blockY == 1 && blockZ == 1 && !sharedSize && !extra, NOT_SUPPORTED);
  return queue(stream, [=, launch = *(Launch *)arguments[0]] {
    // Widths are the kernel's business, so this allows a byte for each element.
    bool valid = reaches(context, launch.dst, launch.count);
    for (int i = 0; i < launch.operandCount; i++) valid &= reaches(context, launch.operands[i], launch.count);
    if (!valid) return void(context->fault = CUDA_ERROR_ILLEGAL_ADDRESS);
    gridDim.x = blocks, blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
      for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) ((void (*)(Launch))function)(launch);
  });
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr p) {
  IN_CONTEXT;
  REQUIRE(!getenv("MUSTER_TEST_STAND_IN_NO_IPC"), NOT_SUPPORTED);
  REQUIRE(allocations.count(p) && onDevice(p, 1) && !allocations[p].opened, INVALID_VALUE);
  Allocation a = allocations[p];
  // The driver would export the neighbours too.
  REQUIRE(a.size % blockSize == 0, NOT_SUPPORTED);
  Handle h{uint64_t(getpid()), uint64_t(a.file), a.size, a.serial};
  for (int i = 0; i < 4; i++) h.seal[i] = sealOf(h, i);
  return *handle = bitsAs<CUipcMemHandle>(h), CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *p, CUipcMemHandle handle, unsigned flags) {
  IN_CONTEXT;
  Handle h = bitsAs<Handle>(handle);
  REQUIRE(flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, INVALID_VALUE);
  for (int i = 0; i < 4; i++) REQUIRE(h.seal[i] == sealOf(h, i), INVALID_HANDLE);
  REQUIRE(h.pid != uint64_t(getpid()), INVALID_CONTEXT);
  CUdeviceptr &known = imports[std::string(handle.reserved, sizeof handle) + char(context - contexts)];
  if (!known) {
    int file = open(("/proc/" + std::to_string(h.pid) + "/fd/" + std::to_string(h.file)).c_str(), O_RDWR | O_CLOEXEC);
    REQUIRE(file >= 0, INVALID_HANDLE);
    if (CUresult r = map(&known, {CU_MEMORYTYPE_DEVICE, context, h.size, file})) return r;
  }
  allocations[*p = known].opened++;
  return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr p) {
  IN_CONTEXT;
  REQUIRE(allocations.count(p) && allocations[p].opened, INVALID_VALUE);
  if (--allocations[p].opened) return CUDA_SUCCESS;
  for (auto &[_, known] : imports) if (known == p) known = 0;
  return unmap(p), CUDA_SUCCESS;
}
