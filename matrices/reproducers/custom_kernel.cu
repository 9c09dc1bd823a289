// One block for each box. The bug: a batch with no boxes asks for a grid of no blocks.
__global__ void area_kernel(const float *boxes, float *areas) {
    const float *box = boxes + 4 * blockIdx.x;
    areas[blockIdx.x] = box[2] * box[3];
}

// Returns the launch's error, or null.
extern "C" const char *box_areas(const float *boxes, float *areas, int count) {
    area_kernel<<<count, 1>>>(boxes, areas);
    cudaError_t error = cudaGetLastError();
    if (error == cudaSuccess) error = cudaDeviceSynchronize();
    return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}
