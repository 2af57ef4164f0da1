"""Programs for each rank of a job to run: `python ranks.py NAME [ARGUMENTS]`."""

import sys

import numpy as np
import pytest

import lamina as lm
from lamina import communication as comm
from lamina import context, nn
from lamina.nn._training import reducer


def collectives():
    rank, tensors = comm.get_rank(), np.arange(1, 17, dtype=np.float32).reshape(2, 4, 2)
    tensors[1, 0] = 0
    mine, total, part = lm.Tensor(tensors[rank]), tensors.sum(0), slice(2 * rank, 2 * rank + 2)
    assert (comm.get_group_size(), comm.get_local_rank()) == (2, rank)
    comm.create_group("reversed", [1, 0])
    comm.create_group(f"only {rank}", [rank])

    def everything(x):
        comm.barrier()
        return [
            comm.all_reduce(x),
            comm.all_reduce(x.sum().astype(lm.bfloat16)).astype(lm.float32),
            comm.all_reduce(x > 2, comm.ReduceOp.MIN),
            comm.all_reduce(lm.numpy.where(x == 0, np.nan, x), comm.ReduceOp.MAX),
            comm.all_reduce(x, comm.ReduceOp.PROD),
            comm.all_reduce(x, group=f"only {rank}"),
            comm.all_gather(x.T, "reversed"),
            comm.reduce_scatter(x),
            comm.broadcast(x, 1, "reversed"),
            comm.all_to_all(x, 0, 1),
        ]

    expected = [
        total,
        total.sum(),
        (tensors > 2).all(0),
        np.where(tensors == 0, np.nan, tensors).max(0),
        tensors.prod(0),
        tensors[rank],
        np.concatenate(tensors.mT[::-1]),
        total[part],
        tensors[1],
        np.concatenate(tensors[:, part], 1),
    ]

    def loss(x):
        """Each rank weights its results by its rank plus one."""
        return (rank + 1) * sum(
            function(x).sum() * 10**at
            for at, function in enumerate(
                [comm.all_reduce, comm.all_gather, comm.reduce_scatter, comm.all_to_all]
            )
        ) + (comm.broadcast(x, 1) + comm.all_reduce(x, "prod") + comm.all_reduce(x, "max")).sum()

    receiver = np.array([1, 1, 2, 2])[:, None]
    gradient = 33 + 1100 * receiver + 2 * (rank + tensors[1 - rank] + (mine == tensors.max(0)))
    for transform in (lambda function: function, lm.jit):
        for found, wanted in zip(transform(everything)(mine), expected, strict=True):
            np.testing.assert_array_equal(found, wanted)
        np.testing.assert_array_equal(transform(lm.grad(loss))(mine), gradient)
    with pytest.raises(comm.CommunicationError, match=r"rank 0 .* \(1,\), while rank 1 .* \(2,\)"):
        comm.all_reduce(np.ones(rank + 1))
    comm.release()


def trained(mode):
    """The weights after training on this rank's share of each batch."""
    rank, size = comm.get_rank(), comm.get_group_size()
    context.set_context(mode=mode)
    context.set_auto_parallel_context(
        parallel_mode=context.ParallelMode.DATA_PARALLEL,
        gradients_mean=True,
        parameter_broadcast=True,
    )
    lm.set_seed(rank)
    net = nn.SequentialCell(nn.Dense(5, 8), nn.Tanh(), nn.Dense(8, 2))
    data = np.random.default_rng(0).normal(size=(3, 8, 7)).astype(np.float32)[:, rank::size]
    model = lm.Model(net, nn.MSELoss(), nn.Momentum(net.trainable_params(), 0.1, 0.9))
    model.train(2, [(batch[:, :5], batch[:, 5:]) for batch in data])
    if mode == lm.GRAPH_MODE and size > 1:
        graph = lm.compile(model.train_network, data[0, :, :5], data[0, :, 5:]).stages["graph"]
        assert sum(op.has_effect for op in graph.function.body.ops) == 2
    return np.concatenate([each.asnumpy().ravel() for each in net.get_parameters()])


def train(folder):
    reducer.BUCKET_BYTES = 200  # Four gradients then travel in two buckets.
    np.save(f"{folder}/{comm.get_rank()}", [trained(lm.GRAPH_MODE), trained(lm.PYNATIVE_MODE)])


def fail(how):
    if comm.get_rank() == 0:
        comm.all_reduce(np.ones(3))
    elif how == "raises":
        raise KeyError("the fault of rank 1")
    elif how == "exits":
        sys.exit("the fault of rank 1")


if __name__ == "__main__":
    comm.init()
    globals()[sys.argv[1]](*sys.argv[2:])
