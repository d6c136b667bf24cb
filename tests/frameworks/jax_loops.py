"""JAX with Diffrax: an adaptive solver, whose loops and branches XLA is told to put into graphs."""

import os

os.environ["XLA_FLAGS"] = (
    "--xla_gpu_enable_command_buffer=FUSION,CUBLAS,WHILE,CONDITIONAL --xla_gpu_graph_min_graph_size=1"
)
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import diffrax
import jax
import jax.numpy as jnp

solution = diffrax.diffeqsolve(
    diffrax.ODETerm(lambda time, state, _: jnp.roll(state, 1) - state**3),
    diffrax.Tsit5(),
    0,
    1,
    0.1,
    jnp.linspace(0, 1, 256),
    stepsize_controller=diffrax.PIDController(1e-3, 1e-3),
)
halved = jax.jit(lambda x: jax.lax.while_loop(lambda y: y.sum() > 1, lambda y: y / 2, x))(solution.ys)
print(f"{float(halved.sum()):.4g}")
