"""The rig learner's update in JAX, for one reading that follows one setpoint with one drive.

It has the same sizes: 32 rollouts of 32 steps, each in its own draw of a Gaussian process on the history, a
gradient through them all, a critic on λ-returns at every fourth step, and Adam for both networks.

python -m benchmarks.speed.peers.jax_update POLICY_TAPS KERNEL_TAPS LINEAR_TAPS POINTS
"""

import os
import sys
from time import perf_counter as clock

LANES = HORIZON = UNITS = 32
HISTORY, CRITIC_EVERY, GAMMA, LAMBDA = 16, 4, 0.985, 0.8
UPDATES = 50


def imagined_steps_a_second(policy_taps, kernel_taps, linear_taps, points):
    import jax
    import jax.numpy as jnp
    import optax

    keys, adam = iter(jax.random.split(jax.random.key(0), 32)), optax.adam(2e-3, 0.8, 0.98)

    def normal(*shape, spread=0.1):
        return spread * jax.random.normal(next(keys), shape)

    def new_network():
        return (
            normal(policy_taps, UNITS),
            normal(UNITS, UNITS),
            normal(UNITS),
            normal(UNITS),
            normal(policy_taps),
        )

    def forward(network, x):
        first, second, bias, last, direct = network
        return jnp.tanh(jnp.tanh(x @ first) @ second + bias) @ last + x @ direct

    # A history is one row, and its taps are one product, which is the quickest way that XLA has.
    width = 2 * HISTORY + 1
    to_policy, to_model = normal(width, policy_taps), normal(width, kernel_taps + linear_taps)
    centres, draws = normal(kernel_taps, points), normal(LANES, linear_taps + points, spread=0.01)

    def step(policy, history, noise):
        readings, drives, setpoint = history[:, :HISTORY], history[:, HISTORY:-1], history[:, -1:]
        drive = jnp.tanh(forward(policy, x := history @ to_policy))
        drives = jnp.column_stack([drive, drives[:, :-1]])
        taps = jnp.hstack([readings, drives, setpoint]) @ to_model
        z = taps[:, :kernel_taps]
        kernels = jnp.exp(2 * z @ centres - (z * z).sum(1, keepdims=True) - (centres * centres).sum(0))
        reading = readings[:, 0] + (draws * jnp.hstack([taps[:, kernel_taps:], kernels])).sum(1) + noise
        reward = -jnp.abs(reading - setpoint[:, 0]) - 0.35 * jnp.abs(drive - drives[:, 1])
        return jnp.column_stack([reading, readings[:, :-1], drives, setpoint]), (x, reward)

    def cost(policy, critic, start, noises):
        last, (xs, rewards) = jax.lax.scan(lambda history, noise: step(policy, history, noise), start, noises)
        end = forward(critic, last @ to_policy)
        return -(GAMMA ** jnp.arange(HORIZON) @ rewards + GAMMA**HORIZON * end).mean(), (xs, rewards, end)

    def critic_loss(critic, xs, rewards, end):
        values = forward(critic, xs[::CRITIC_EVERY])
        sums = GAMMA ** jnp.arange(CRITIC_EVERY) @ rewards.reshape(-1, CRITIC_EVERY, LANES)

        def back(ahead, now):
            target = now[0] + GAMMA**CRITIC_EVERY * ahead
            return LAMBDA * target + (1 - LAMBDA) * now[1], target

        targets = jax.lax.scan(back, end, (sums, values), reverse=True)[1]
        return optax.huber_loss(values, jax.lax.stop_gradient(targets)).mean()

    def update(carried, batch):
        networks, moments = carried
        policy_gradient, played = jax.grad(cost, has_aux=True)(*networks, *batch)
        changes, moments = adam.update(
            (policy_gradient, jax.grad(critic_loss)(networks[1], *played)), moments
        )
        return (optax.apply_updates(networks, changes), moments), None

    train = jax.jit(lambda carried, batches: jax.lax.scan(update, carried, batches)[0])
    networks, times = (new_network(), new_network()), []
    batches = normal(UPDATES, LANES, width), normal(UPDATES, HORIZON, LANES, spread=0.01)
    for _ in range(12):
        began = clock()
        trained = jax.block_until_ready(train((networks, adam.init(networks)), batches))
        times.append(clock() - began)
    assert all(jnp.isfinite(weights).all() for weights in jax.tree.leaves(trained))
    return UPDATES * HORIZON * LANES / min(times)


if __name__ == "__main__":
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    print(imagined_steps_a_second(*map(int, sys.argv[1:])))
