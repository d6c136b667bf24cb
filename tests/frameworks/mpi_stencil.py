"""MPI with CuPy and cuFFT: ranks exchange the edges of a grid through pinned memory. Run it with mpirun."""

import cupy as cp
import cupyx
from mpi4py import MPI

world = MPI.COMM_WORLD
grid = cp.random.RandomState(world.rank).rand(66, 64)
outgoing, incoming = cupyx.zeros_pinned(64), cupyx.zeros_pinned(64)
for _ in range(3):
    grid[-2].get(out=outgoing)
    world.Sendrecv(outgoing, (world.rank + 1) % world.size, recvbuf=incoming)
    grid[0].set(incoming)
    grid[1:-1] = cp.fft.irfft(cp.fft.rfft((grid[:-2] + grid[2:]) / 2) * 0.99)
totals = world.gather(f"{float(grid.sum()):.8g}")
if world.rank == 0:
    print(totals)
