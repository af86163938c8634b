package cuda

// This file is all that is taken from cuda.h. ./check holds it to the header,
// and reads the C name of each constant from the comment beside it.

var (
	cuInit           = declare("cuInit", 1)
	cuGetErrorName   = declare("cuGetErrorName", 2)
	cuGetErrorString = declare("cuGetErrorString", 2)

	cuDeviceGetCount          = declare("cuDeviceGetCount", 1)
	cuDeviceGet               = declare("cuDeviceGet", 2)
	cuDeviceGetName           = declare("cuDeviceGetName", 3)
	cuDeviceGetUuid           = declare("cuDeviceGetUuid_v2", 2)
	cuDeviceTotalMem          = declare("cuDeviceTotalMem_v2", 2)
	cuDeviceCanAccessPeer     = declare("cuDeviceCanAccessPeer", 3)
	cuDevicePrimaryCtxRetain  = declare("cuDevicePrimaryCtxRetain", 2)
	cuDevicePrimaryCtxRelease = declare("cuDevicePrimaryCtxRelease_v2", 1)

	cuCtxPushCurrent      = declare("cuCtxPushCurrent_v2", 1)
	cuCtxPopCurrent       = declare("cuCtxPopCurrent_v2", 1)
	cuCtxEnablePeerAccess = declare("cuCtxEnablePeerAccess", 2)

	cuMemAlloc             = declare("cuMemAlloc_v2", 2)
	cuMemFree              = declare("cuMemFree_v2", 1)
	cuMemAllocAsync        = declare("cuMemAllocAsync", 3)
	cuMemFreeAsync         = declare("cuMemFreeAsync", 2)
	cuMemHostAlloc         = declare("cuMemHostAlloc", 3)
	cuMemFreeHost          = declare("cuMemFreeHost", 1)
	cuPointerGetAttributes = declare("cuPointerGetAttributes", 4)

	cuMemcpyHtoDAsync = declare("cuMemcpyHtoDAsync_v2", 4)
	cuMemcpyDtoHAsync = declare("cuMemcpyDtoHAsync_v2", 4)
	cuMemcpyAsync     = declare("cuMemcpyAsync", 4)
	cuMemsetD8Async   = declare("cuMemsetD8Async", 4)

	cuStreamCreate      = declare("cuStreamCreate", 2)
	cuStreamDestroy     = declare("cuStreamDestroy_v2", 1)
	cuStreamSynchronize = declare("cuStreamSynchronize", 1)
	cuEventCreate       = declare("cuEventCreate", 2)
	cuEventDestroy      = declare("cuEventDestroy_v2", 1)
	cuEventRecord       = declare("cuEventRecord", 2)
	cuEventQuery        = declare("cuEventQuery", 1)

	cuModuleLoadData    = declare("cuModuleLoadData", 2)
	cuModuleUnload      = declare("cuModuleUnload", 1)
	cuModuleGetFunction = declare("cuModuleGetFunction", 3)
	cuLaunchKernel      = declare("cuLaunchKernel", 11)

	cuIpcGetMemHandle   = declare("cuIpcGetMemHandle", 2)
	cuIpcOpenMemHandle  = declare("cuIpcOpenMemHandle_v2", 3)
	cuIpcCloseMemHandle = declare("cuIpcCloseMemHandle", 1)
)

type (
	result    uint32    // CUresult
	deviceID  int32     // CUdevice
	attribute uint32    // CUpointer_attribute
	uuid      [16]byte  // CUuuid
	ipcHandle [8]uint64 // CUipcMemHandle
)

const (
	success            result = 0   // CUDA_SUCCESS
	outOfMemory        result = 2   // CUDA_ERROR_OUT_OF_MEMORY
	noDevice           result = 100 // CUDA_ERROR_NO_DEVICE
	notReady           result = 600 // CUDA_ERROR_NOT_READY
	peerAlreadyEnabled result = 704 // CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED

	pointerContext    attribute = 1  // CU_POINTER_ATTRIBUTE_CONTEXT
	pointerMemoryType attribute = 2  // CU_POINTER_ATTRIBUTE_MEMORY_TYPE
	pointerBufferID   attribute = 7  // CU_POINTER_ATTRIBUTE_BUFFER_ID
	pointerOrdinal    attribute = 9  // CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
	pointerRangeStart attribute = 11 // CU_POINTER_ATTRIBUTE_RANGE_START_ADDR
	pointerRangeSize  attribute = 12 // CU_POINTER_ATTRIBUTE_RANGE_SIZE

	hostMemory   = 1 // CU_MEMORYTYPE_HOST
	deviceMemory = 2 // CU_MEMORYTYPE_DEVICE

	pinnedPortable     = 1 // CU_MEMHOSTALLOC_PORTABLE
	streamNonBlocking  = 1 // CU_STREAM_NON_BLOCKING
	eventDisableTiming = 2 // CU_EVENT_DISABLE_TIMING
	lazyPeerAccess     = 1 // CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS
)

// sticky has the results after which a context runs nothing more.
var sticky = []result{
	4,   // CUDA_ERROR_DEINITIALIZED
	214, // CUDA_ERROR_ECC_UNCORRECTABLE
	220, // CUDA_ERROR_NVLINK_UNCORRECTABLE
	226, // CUDA_ERROR_CONTAINED
	700, // CUDA_ERROR_ILLEGAL_ADDRESS
	702, // CUDA_ERROR_LAUNCH_TIMEOUT
	709, // CUDA_ERROR_CONTEXT_IS_DESTROYED
	710, // CUDA_ERROR_ASSERT
	714, // CUDA_ERROR_HARDWARE_STACK_ERROR
	715, // CUDA_ERROR_ILLEGAL_INSTRUCTION
	716, // CUDA_ERROR_MISALIGNED_ADDRESS
	717, // CUDA_ERROR_INVALID_ADDRESS_SPACE
	718, // CUDA_ERROR_INVALID_PC
	719, // CUDA_ERROR_LAUNCH_FAILED
	721, // CUDA_ERROR_TENSOR_MEMORY_LEAK
	806, // CUDA_ERROR_MPS_RPC_FAILURE
	810, // CUDA_ERROR_MPS_CLIENT_TERMINATED
	911, // CUDA_ERROR_EXTERNAL_DEVICE
}
