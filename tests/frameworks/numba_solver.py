"""Numba: a heat equation in managed memory with a grid-wide barrier, random numbers, and two streams."""

import numpy as np

np.row_stack = np.vstack  # NumPy 2.5 dropped it, and Numba still asks for it

from numba import cuda
from numba.cuda.random import create_xoroshiro128p_states, xoroshiro128p_uniform_float32


@cuda.jit
def sprinkle(states, field):
    i = cuda.grid(1)
    field[0, i] += xoroshiro128p_uniform_float32(states, i)


@cuda.jit
def diffuse(field, steps):
    i, grid = cuda.grid(1), cuda.cg.this_grid()
    size = field.shape[1]
    for step in range(steps):
        old = step % 2
        field[1 - old, i] = (field[old, (i + size - 1) % size] + field[old, (i + 1) % size]) / 2
        grid.sync()


@cuda.jit
def count_above(field, limit, count):
    if field[0, cuda.grid(1)] > limit:
        cuda.atomic.add(count, 0, 1)


streams = [cuda.stream(), cuda.stream()]
fields = [cuda.managed_array((2, 4096), np.float32) for _ in streams]
counts = [cuda.mapped_array(1, np.int32) for _ in streams]
for seed, (stream, field, count) in enumerate(zip(streams, fields, counts, strict=True)):
    field[:], count[:] = 1, 0
    sprinkle[16, 256, stream](create_xoroshiro128p_states(4096, seed, stream=stream), field)
    diffuse[16, 256, stream](field, 20)
    count_above[16, 256, stream](field, 1.5, count)
cuda.synchronize()
print([int(count[0]) for count in counts], [float(np.asarray(field).sum()) for field in fields])
