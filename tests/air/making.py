"""Networks with their NumPy meaning, and AIR files built and inspected field by field."""

import math

import numpy as np
from compiler.window_references import WINDOW_REFERENCES

import lamina as lm
from lamina import nn, ops
from lamina.formats.air.schema import ModelDef
from lamina.formats.model import staged
from lamina.ir import interpreter

# The descriptor's numbering, from ge_ir.proto.
PROTO_DTYPES = {"float32": 1, "float16": 2, "int32": 7, "int64": 8, "bool": 11}


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def exported(folder, function, *inputs, **options):
    return lm.export(function, *inputs, file_name=folder / "model", file_format="AIR", **options)


def interpreted(path, *inputs):
    """The file's results, without the time that compiling takes."""
    with np.errstate(all="ignore"):
        return interpreter.run(*staged(lm.load(path), inputs))


def decoded(path):
    return ModelDef.FromString(path.read_bytes())


def nodes(path, type=None):
    return [op for op in decoded(path).graph[0].op if type in (None, op.type)]


class Graph:
    """A file as another tool might write it. Arrays among a node's inputs become constants."""

    def __init__(self):
        self.model = ModelDef()
        self.graph = self.model.graph.add(name="graph")

    def data(self, like, name=None):
        index = sum(op.type == "Data" for op in self.graph.op)
        edge = self.node("Data", name=name, index=index)
        self.last.output_desc[0].dtype = PROTO_DTYPES[like.dtype.name]
        self.last.output_desc[0].shape.dim.extend(like.shape)
        return edge

    def constant(self, array):
        edge = self.node("Const")
        tensor = self.last.attr["value"].t
        tensor.desc.dtype, tensor.data = PROTO_DTYPES[array.dtype.name], array.tobytes()
        tensor.desc.shape.dim.extend(array.shape)
        return edge

    def node(self, type, *inputs, name=None, outputs=1, layouts=(), **attributes):
        edges = [
            each if isinstance(each, str) else self.constant(np.asarray(each)) for each in inputs
        ]
        self.last = op = self.graph.op.add(name=name or f"node{len(self.graph.op)}", type=type)
        op.input.extend(edges)
        for at in range(len(edges)):
            op.input_desc.add(layout=layouts[at] if at < len(layouts) else "ND")
        for _ in range(outputs):
            op.output_desc.add(layout="ND")
        for key, value in attributes.items():
            if isinstance(value, list):
                op.attr[key].list.val_type = 2
                op.attr[key].list.i.extend(value)
            elif isinstance(value, str):
                op.attr[key].s = value.encode()
            else:
                setattr(op.attr[key], value.__class__.__name__[0], value)
        return f"{op.name}:0"

    def saved(self, folder, *outputs):
        self.graph.output.extend(outputs)
        (folder / "made.air").write_bytes(self.model.SerializeToString())
        return folder / "made.air"


def softmax(x, axis=-1):
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def layer_norm(x, epsilon=1e-5):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon)


def gelu(x):
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def convolved(x, weight, strides=(1, 1), padding=((0, 0), (0, 0)), dilations=(1, 1), groups=1):
    moves = {"strides": strides, "padding": padding, "dilations": dilations}
    return WINDOW_REFERENCES["conv"](x, weight, groups=groups, **moves)


class Network(nn.Cell):
    def randomised(self):
        for seed, parameter in enumerate(self.get_parameters()):
            numbers = normal(*parameter.shape, seed=seed) / 2
            parameter.set_data(np.abs(numbers) + 0.5 if "variance" in parameter.name else numbers)
        self.set_train(False)
        return self

    def expected(self, x):
        return self.in_numpy(x, {each.name: each.asnumpy() for each in self.get_parameters()})


def dense(x, weights, name):
    return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]


class Perceptron(Network):
    shape = (6,)

    def __init__(self):
        super().__init__()
        self.hidden, self.head = nn.Dense(6, 8), nn.Dense(8, 3)

    def construct(self, x):
        return ops.softmax(self.head(ops.relu(self.hidden(x))))

    def in_numpy(self, x, w):
        return softmax(dense(np.maximum(dense(x, w, "hidden"), 0), w, "head"))


class Convolutional(Network):
    shape = (3, 8, 8)

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 3, pad_mode="same", has_bias=True)
        self.norm, self.head = nn.BatchNorm2d(4), nn.Dense(16, 5)
        self.largest, self.average = nn.MaxPool2d(2, 2), nn.AvgPool2d(2, 2)

    def construct(self, x):
        x = self.average(self.largest(ops.relu(self.norm(self.conv(x)))))
        return self.head(x.reshape(x.shape[0], -1))

    def in_numpy(self, x, w):
        per_channel = {name: each[:, None, None] for name, each in w.items() if each.ndim == 1}
        x = convolved(x, w["conv.weight"], padding=((1, 1), (1, 1))) + per_channel["conv.bias"]
        x = (x - per_channel["norm.moving_mean"]) / np.sqrt(
            per_channel["norm.moving_variance"] + 1e-5
        )
        x = np.maximum(x * per_channel["norm.gamma"] + per_channel["norm.beta"], 0)
        x = x.reshape(-1, 4, 4, 2, 4, 2).max((3, 5)).reshape(-1, 4, 2, 2, 2, 2).mean((3, 5))
        return dense(x.reshape(-1, 16), w, "head")


class Block(Network):
    shape = (5, 8)

    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm((8,), epsilon=1e-5)
        self.qkv, self.up, self.down = nn.Dense(8, 24), nn.Dense(8, 16), nn.Dense(16, 8)

    def construct(self, x):
        qkv = self.qkv(self.norm(x)).reshape(*x.shape[:2], 3, 2, 4).transpose(2, 0, 3, 1, 4)
        mixed = ops.softmax(qkv[0] @ qkv[1].mT / 2) @ qkv[2]
        x = x + mixed.transpose(0, 2, 1, 3).reshape(x.shape)
        return x + self.down(ops.gelu(self.up(x)))

    def in_numpy(self, x, w):
        qkv = dense(layer_norm(x) * w["norm.gamma"] + w["norm.beta"], w, "qkv")
        q, k, v = qkv.reshape(*x.shape[:2], 3, 2, 4).transpose(2, 0, 3, 1, 4)
        x = x + (softmax(q @ k.mT / 2) @ v).transpose(0, 2, 1, 3).reshape(x.shape)
        return x + dense(gelu(dense(x, w, "up")), w, "down")


NETWORKS = [Perceptron, Convolutional, Block]
