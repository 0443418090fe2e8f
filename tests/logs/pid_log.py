"""A rig under a PID with a third of its tuned gains, and the log that its owner might have of that."""

from sim_plant.tasks.pid import pid_episodes


def weakened(rig, episodes, seed):
    """Each episode's figures."""
    return pid_episodes(rig, episodes, seed, rig.pid.scaled(1 / 3))


def write_pid_log(path, rig, episodes, seed):
    """With no reward, and with the drive as it was before clipping."""
    lines, reset, step, state = [], rig.reset, rig.step, ()

    def write(drive):
        numbers = (rig.episode + 1, len(lines) * rig.step_seconds, *state, drive)
        lines.append(",".join(f"{number:.6g}" for number in numbers))

    def logged_reset(*, seed=None):
        nonlocal state
        state, extras = reset(seed=seed)
        return state, extras

    def logged_step(drives):
        nonlocal state
        write(drives[0])
        state, *rest = step(drives)
        if rest[2]:  # The episode's last state.
            write(0)
        return state, *rest

    rig.reset, rig.step = logged_reset, logged_step
    weakened(rig, episodes, seed)
    path.write_text("\n".join([",".join(["episode", "time", *rig.spec.names]), *lines, ""]))
