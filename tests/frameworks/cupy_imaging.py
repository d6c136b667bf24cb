"""CuPy: filtered textures, a surface, stream-ordered and managed pools, cuRAND, and a graph with two branches."""

import cupy as cp
from cupy.cuda import runtime, texture
from cupyx.scipy import ndimage

SIDE = 128
source = cp.RawModule(
    code=r"""
extern "C" __global__ void swirl(cudaTextureObject_t image, cudaSurfaceObject_t canvas) {
  float x = threadIdx.x, y = blockIdx.x;
  surf2Dwrite(tex2D<float>(image, x + 3 * sinf(y), y + 3 * cosf(x)), canvas, threadIdx.x * 4, blockIdx.x);
}"""
)


def array_resource():
    channels = texture.ChannelFormatDescriptor(32, 0, 0, 0, runtime.cudaChannelFormatKindFloat)
    array = texture.CUDAarray(channels, SIDE, SIDE, flags=runtime.cudaArraySurfaceLoadStore)
    return array, texture.ResourceDescriptor(runtime.cudaResourceTypeArray, cuArr=array)


cp.cuda.set_allocator(cp.cuda.MemoryAsyncPool().malloc)
image = cp.random.RandomState(1).rand(SIDE, SIDE, dtype=cp.float32)
(first, first_resource), (second, second_resource) = array_resource(), array_resource()
first.copy_from(image)
second.copy_from(image)
sampling = texture.TextureDescriptor((runtime.cudaAddressModeMirror,) * 2, runtime.cudaFilterModeLinear)
objects = texture.TextureObject(first_resource, sampling), texture.SurfaceObject(second_resource)
source.get_function("swirl")((SIDE,), (SIDE,), objects)
second.copy_to(image)
image = ndimage.affine_transform(image, cp.eye(3, dtype=cp.float32) * 0.9, order=1, texture_memory=True)

cp.cuda.set_allocator(cp.cuda.MemoryPool(cp.cuda.malloc_managed).malloc)
left, right = ndimage.gaussian_filter(image, 2), cp.sort(image)
main, side = cp.cuda.Stream(non_blocking=True), cp.cuda.Stream(non_blocking=True)


def step():
    side.wait_event(main.record())
    with side:
        cp.sqrt(right, out=right)
    with main:
        cp.multiply(left, 0.5, out=left)
        main.wait_event(side.record())
        cp.add(left, right, out=left)


cp.cuda.Device().synchronize()
step()
main.begin_capture()
step()
graph = main.end_capture()
for _ in range(3):
    graph.launch(main)
main.synchronize()
print(f"{float(left.sum()):.6g}")
