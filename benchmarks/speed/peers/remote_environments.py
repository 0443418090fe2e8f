"""One step of an empty environment in another process, through two libraries made for that."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import gymnasium
import numpy as np
from dm_env_rpc.v1 import connection, dm_env_rpc_pb2, dm_env_rpc_pb2_grpc, tensor_utils

from benchmarks.speed.peers.echoes import other_process, time_calls
from controller.runtime.demo import free_address


class _Service(dm_env_rpc_pb2_grpc.EnvironmentServicer):
    def Process(self, requests, context):
        for request in requests:
            tensor_utils.unpack_tensor(request.step.actions[1])
            observations = {
                1: tensor_utils.pack_tensor(np.float32([0.5, 0.5])),
                2: tensor_utils.pack_tensor(-1.0),
            }
            yield dm_env_rpc_pb2.EnvironmentResponse(
                step=dm_env_rpc_pb2.StepResponse(observations=observations)
            )


def _serve(address):
    server = grpc.server(ThreadPoolExecutor(1))
    dm_env_rpc_pb2_grpc.add_EnvironmentServicer_to_server(_Service(), server)
    server.add_insecure_port(address)
    server.start()
    server.wait_for_termination()


def dm_env_rpc_step(count, rate):
    address = free_address().removeprefix("tcp://")
    options = [("grpc.enable_http_proxy", 0)]
    with other_process(_serve, address), grpc.insecure_channel(address, options) as channel:
        grpc.channel_ready_future(channel).result(30)
        link = connection.Connection(channel)

        def call():
            request = dm_env_rpc_pb2.StepRequest(
                actions={1: tensor_utils.pack_tensor(1)}, requested_observations=[1, 2]
            )
            for tensor in link.send(request).observations.values():
                tensor_utils.unpack_tensor(tensor)

        return time_calls(call, count, rate)


class _Empty(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 1, (2,)), gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        return np.zeros(2, np.float32), {}

    def step(self, action):
        return np.zeros(2, np.float32), -1.0, False, False, {}


def async_vector_step(count, rate):
    environments, action = gymnasium.vector.AsyncVectorEnv([_Empty], context="spawn"), np.array([1])
    try:
        environments.reset()
        return time_calls(lambda: environments.step(action), count, rate)
    finally:
        environments.close()
