"""The peer: one round of Flower's SecAgg+, in one process, with everyone a neighbour."""

import logging
from copy import deepcopy
from types import SimpleNamespace

import numpy as np
from flwr.app import ArrayRecord, Context, RecordDict
from flwr.client import NumPyClient
from flwr.client.mod import secaggplus_mod
from flwr.clientapp import ClientApp
from flwr.common import ndarrays_to_parameters
from flwr.server import LegacyContext, ServerConfig
from flwr.server.strategy import FedAvg
from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow
from flwr.supercore.task_identity import TaskIdentity
from rig import Stopwatch, made_up_values, measure_peak


class Grid:
    def __init__(self, reply, sites):
        self.run = SimpleNamespace(run_id=1)
        self.reply = reply
        self.contexts = {
            node: Context(1, node, {}, RecordDict(), {}) for node in range(2, sites + 2)
        }
        self.bytes_up = 0

    def get_node_ids(self):
        return list(self.contexts)

    def send_and_receive(self, messages, timeout=None):
        # The workflow shares one record among messages, and a client changes its own. Bytes are
        # immutable, so copying costs Flower nothing here, where a real link would.
        replies = [self.reply(deepcopy(m), self.contexts[m.metadata.dst_node_id]) for m in messages]
        for reply in replies:
            self.bytes_up += sum(record.count_bytes() for record in reply.content.values())
        return replies


def measure(count, sites, quorum, sends_model):
    """SecAgg+ takes only real values, so for the `solve` sums it gets as many of those."""
    values = made_up_values("real", count)
    model = values if sends_model else np.zeros(1, np.float32)

    class Client(NumPyClient):
        def fit(self, parameters, config):
            return [values], 1000, {}

    logging.getLogger("flwr").setLevel(logging.ERROR)
    TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1
    app = ClientApp(client_fn=lambda context: Client().to_client(), mods=[secaggplus_mod])
    at_sites, in_all = Stopwatch(), Stopwatch()
    grid = Grid(at_sites.wrap(app), sites)
    strategy = FedAvg(
        fraction_evaluate=0,
        min_available_clients=sites,
        initial_parameters=ndarrays_to_parameters([model]),
    )
    context = LegacyContext(Context(1, 1, {}, RecordDict(), {}), ServerConfig(1), strategy)
    peak = measure_peak()
    DefaultWorkflow(in_all.wrap(SecAggPlusWorkflow(1.0, quorum)))(grid, context)
    peak_bytes = peak()
    (result,) = (r for r in context.state.values() if isinstance(r, ArrayRecord))
    np.testing.assert_allclose(result.to_numpy_ndarrays()[0], values, atol=1e-5)
    return (
        at_sites.seconds / sites,
        in_all.seconds - at_sites.seconds,
        grid.bytes_up / sites,
        peak_bytes,
    )
