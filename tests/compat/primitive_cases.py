"""Uses of the class-style operators as text, which Lamina and real MindSpore can both evaluate.

A line is an expression in `ops` and the INPUTS. After "==" may come the same in NumPy.
"""

import numpy as np

_rng = np.random.default_rng(0)


def _normal(*shape):
    return _rng.standard_normal(shape).astype(np.float32)


def _boxes(count):
    corner = _rng.uniform(0, 6, (count, 2))
    return np.hstack([corner, corner + _rng.uniform(1, 8, (count, 2))]).astype(np.float32)


INPUTS = {
    "x": _normal(2, 3, 4),
    "y": _normal(2, 3, 4),
    "p": _rng.uniform(0.1, 0.9, (2, 3, 4)).astype(np.float32),
    "m": _normal(3, 4),
    "v": _normal(4),
    "image": _normal(2, 4, 7, 6),
    "volume": _normal(1, 2, 5, 6, 5),
    "w": _normal(6, 2, 3, 2),
    "boxes": _boxes(9),
    "others": _boxes(9),
    "scores": _rng.random((9, 1), np.float32),
    "rois": np.hstack([_rng.integers(0, 2, (5, 1)), _boxes(5)]).astype(np.float32),
    "mask": _rng.random((2, 3, 4)) < 0.5,
    "i": np.int32([2, 0, 1]),
    "n": np.int32([[7, -7, 3], [4, 0, -5]]),
    "pairs": np.int32([[1, 2], [0, 0], [1, 2]]),
    "labelled": np.int64([[0, 0], [0, 1], [1, 0]]),
    "places": _rng.integers(0, 3, (2, 5, 4)).astype(np.int32),
}

_ELEMENTWISE = """
ACos=arccos Abs=abs Asin=arcsin Asinh=arcsinh Atan=arctan Atanh=arctanh Ceil=ceil Cos=cos Cosh=cosh
Exp=exp Expm1=expm1 Floor=floor Identity=copy Inv=reciprocal IsFinite=isfinite IsInf=isinf
IsNan=isnan Log=log Log1p=log1p Neg=negative OnesLike=ones_like Reciprocal=reciprocal Rint=rint
Round=round Sign=sign Sin=sin Sinh=sinh Sqrt=sqrt Square=square Tan=tan Tanh=tanh Trunc=trunc
ZerosLike=zeros_like
"""
_BINARY = """
Add=add Atan2=arctan2 Div=divide Equal=equal FloorDiv=floor_divide FloorMod=mod Greater=greater
GreaterEqual=greater_equal Less=less LessEqual=less_equal Maximum=maximum Minimum=minimum Mod=fmod
Mul=multiply NotEqual=not_equal Pow=power RealDiv=divide Sub=subtract
"""

_OTHERS = """
ops.LogicalAnd()(mask, x > 0) == mask & (x > 0)
ops.LogicalOr()(mask, x > 0) == mask | (x > 0)
ops.LogicalNot()(mask) == ~mask
ops.BitwiseAnd()(n, i) == n & i
ops.FloorDiv()(n, 2) == n // 2
ops.Mod()(n, 2) == np.fmod(n, 2)
ops.Rsqrt()(p) == p ** -0.5
ops.AddN()([x, y, p]) == x + y + p
ops.DivNoNan()(x, ops.Floor()(p * 2)) == np.where(p < 0.5, 0, x)
ops.SquaredDifference()(x, y) == (x - y) ** 2
ops.ReduceSum()(x) == x.sum()
ops.ReduceSum(keep_dims=True)(x, (0, -1)) == x.sum((0, 2), keepdims=True)
ops.ReduceSum()(n, 1) == n.sum(1, np.int32)
ops.ReduceMean(True)(x, [1, 2]) == x.mean((1, 2), keepdims=True)
ops.ReduceMax()(x, 1) == x.max(1)
ops.ReduceMin()(x, ()) == x.min()
ops.ReduceProd()(x, 2) == x.prod(2)
ops.ReduceAll()(mask, 0) == mask.all(0)
ops.ReduceAny(True)(mask, 1) == mask.any(1, keepdims=True)
ops.Argmax()(x) == x.argmax(-1).astype("i")
ops.Argmin(0)(x) == x.argmin(0).astype("i")
ops.ArgMaxWithValue()(x) == x.argmax(0), x.max(0)
ops.ArgMinWithValue(1, True)(m) == m.argmin(1)[:, None], m.min(1)[:, None]
ops.CumSum()(x, 1) == x.cumsum(1)
ops.CumSum(True, True)(v, 0) == v.sum() - v.cumsum()
ops.CumProd(True)(x, -1)
ops.MatMul(transpose_b=True)(m, m) == m @ m.T
ops.MatMul(True)(m, m) == m.T @ m
ops.BatchMatMul(transpose_a=True)(x, y) == x.mT @ y
ops.L2Normalize(1)(x) == x / np.linalg.norm(x, axis=1, keepdims=True)
ops.L2Normalize(-1, 3.0)(x)
ops.LpNorm([0, 1], 3)(x) == (abs(x) ** 3).sum((0, 1)) ** (1 / 3)
ops.L2Loss()(x) == (x * x).sum() / 2
ops.Cast()(x * 3, ms.int32) == (x * 3).astype("i")
ops.Cast()(2, ms.float16) == np.float16(2)
ops.Concat(1)((x, y)) == np.concatenate([x, y], 1)
ops.Stack(-1)([x, y]) == np.stack([x, y], -1)
ops.Unstack(1)(x) == x[:, 0], x[:, 1], x[:, 2]
ops.Split(2, 2)(x) == x[..., :2], x[..., 2:]
ops.Reshape()(x, (-1, 6)) == x.reshape(4, 6)
ops.Transpose()(x, (2, 0, 1)) == x.transpose(2, 0, 1)
ops.ExpandDims()(x, -1) == x[..., None]
ops.Squeeze()(x[:1, :1]) == x[0, 0]
ops.Squeeze((0, 2))(x[:1, :1]) == x[0, :1]
ops.Flatten()(x) == x.reshape(2, 12)
ops.Tile()(m, (2, 1, 3)) == np.tile(m, (2, 1, 3))
ops.BroadcastTo((2, -1, 4))(m[:, :1]) == np.broadcast_to(m[:, :1], (2, 3, 4))
ops.Fill()(ms.float32, ops.Shape()(m), 2) == np.full((3, 4), 2, "f")
ops.Zeros()((2, 1), ops.DType()(n)) == np.zeros((2, 1), "i")
ops.Ones()(ops.Size()(m), ms.float16) == np.ones(12, "e")
ops.Eye()(2, 3, ms.int32) == np.eye(2, 3, dtype="i")
ops.OneHot()(i, 4, v[0], v[1]) == np.where(np.eye(4)[i], v[0], v[1])
ops.OneHot(0)(i, 4, v[0], v[1]) == np.where(np.eye(4)[i].T, v[0], v[1])
ops.Select()(mask, x, y) == np.where(mask, x, y)
ops.MaskedFill()(x, mask, v[0]) == np.where(mask, v[0], x)
ops.Slice()(x, (1, 0, 1), (1, -1, 2)) == x[1:, :, 1:3]
ops.StridedSlice()(x, (0, 2), (9, -4), (1, -1)) == x[:, ::-1]
ops.StridedSlice(1, 4, 0, 0, 2)(x, (1, 2, 1), (2, 3, 2), (1, 1, 2)) == x[:, 2, 1::2]
ops.StridedSlice(0, 0, 1, 2)(x, (0, 0, 1), (1, 1, 3), (1, 1, 1)) == x[..., None, 1:3]
ops.Pad(((1, 0), (2, 3)))(m) == np.pad(m, ((1, 0), (2, 3)))
ops.ReverseV2((0, 2))(x) == x[::-1, :, ::-1]
ops.ReverseSequence(1)(m, i + 1)
ops.Gather()(x, i, 1) == x[:, i]
ops.Gather(1)(m, ops.Stack(1)((i, i + 1)), 1) == np.take_along_axis(m, np.c_[i, i + 1], 1)
ops.GatherD()(x, 1, places) == np.take_along_axis(x, places, 1)
ops.GatherNd()(x, pairs) == x[pairs[:, 0], pairs[:, 1]]
ops.ScatterNd()(pairs, m, (2, 3, 4))[1, 2] == m[0] + m[2]
ops.TensorScatterUpdate()(x, pairs[:2], m[:2])
ops.TensorScatterAdd()(x, pairs, m)
ops.UnsortedSegmentSum()(m, pairs[:, 0], 2) == np.stack([m[1], m[0] + m[2]])
ops.InplaceAdd((2, 0))(m, x[0, :2]) == m + np.stack([x[0, 1], 0 * v, x[0, 0]])
ops.TopK()(x, 2) == -np.sort(-x)[..., :2], np.argsort(-x)[..., :2].astype("i")
ops.Sort(1, True)(x) == -np.sort(-x, 1), np.argsort(-x, 1).astype("i")
ops.InTopK(2)(m, i) == (np.argsort(-m)[:, :2] == i[:, None]).any(1)
ops.Meshgrid()((v, m[:, 0])) == tuple(np.meshgrid(v, m[:, 0]))
ops.LinSpace()(v[0], v[1], 5) == np.linspace(v[0], v[1], 5, dtype="f")
ops.DepthToSpace(2)(image)
ops.SpaceToDepth(2)(image[:, :, 1:])
ops.DiagPart()(m[:, 1:]) == np.diag(m[:, 1:])
ops.Tril(1)(m) == np.tril(m, 1)
ops.ScalarToTensor()(3) == np.float32(3)
ops.tuple_to_array((1, 2)) == np.int32([1, 2])
ops.functional.reduce_sum(x, 1) == x.sum(1)
ops.ReLU()(x) == np.maximum(x, 0)
ops.ReLU6()(x * 5) == np.clip(x * 5, 0, 6)
ops.Sigmoid()(x) == 1 / (1 + np.exp(-x))
ops.Softplus()(x) == np.logaddexp(x, 0)
ops.Softmax(1)(x) == np.exp(x) / np.exp(x).sum(1, keepdims=True)
ops.LogSoftmax()(x) == x - np.log(np.exp(x).sum(-1, keepdims=True))
ops.GeLU()(x)
ops.Elu()(x) == np.where(x > 0, x, np.expm1(x))
ops.HSwish()(x * 3)
ops.HSigmoid()(x * 3)
ops.Mish()(x)
ops.Erf()(x)
ops.PReLU()(image, v) == np.where(image > 0, image, image * v[:, None, None])
ops.BiasAdd()(image, v) == image + v[:, None, None]
ops.BatchNorm()(image, v, m[0], m[1], p[0, 0])[0]
ops.LayerNorm(2, 2)(x, v, m[0])
ops.LRN(1, 2.0, 0.5)(image)
ops.SoftmaxCrossEntropyWithLogits()(m, ops.Softmax()(x[0]))
ops.SparseSoftmaxCrossEntropyWithLogits()(m, i)
ops.SigmoidCrossEntropyWithLogits()(x, p) == np.logaddexp(x, 0) - x * p
ops.BinaryCrossEntropy("sum")(p, p[::-1], y)
ops.BCEWithLogitsLoss()(x, p, y, p)
ops.SmoothL1Loss(0.5)(x, y)
ops.KLDivLoss("sum")(x, p) == (p * (np.log(p) - x)).sum()
ops.NLLLoss()(m, i, p[0, 0])
ops.Conv2D(6, (3, 2), group=2)(image, w)
ops.Conv2D(6, (3, 2), 1, "same", 0, 2, 1, 2)(image, w)
ops.Conv2D(6, (3, 2), pad_mode="pad", pad=(1, 0, 2, 1), dilation=2, group=2)(image, w)
ops.Conv2DTranspose(4, (3, 2), "same", stride=2)(image, w[:4], (2, 2, 14, 12))
ops.Conv2DTranspose(4, (3, 2), "pad", 1)(image, w[:4], (2, 2, 7, 5))
ops.MaxPool(2, 2)(image) == image[:, :, :6].reshape(2, 4, 3, 2, 3, 2).max((3, 5))
ops.MaxPool(3, 2, "same")(image)
ops.AvgPool((3, 2), 2, "SAME")(image)
ops.MaxPoolWithArgmax(2, 2)(image)
ops.MaxPool3D((2, 3, 2), 2, "pad", 1, True)(volume)
ops.AvgPool3D(2, (1, 2, 2))(volume)
ops.AdaptiveAvgPool2D((3, 4))(image)
ops.ResizeNearestNeighbor((14, 12))(image) == image.repeat(2, 2).repeat(2, 3)
ops.ResizeNearestNeighbor((5, 11))(image)
ops.ResizeNearestNeighbor((5, 11), True)(image)
ops.ResizeBilinearV2()(image, (10, 5))
ops.ResizeBilinearV2(True)(image, (13, 6))[:, :, 1::2] == (image[:, :, 1:] + image[:, :, :-1]) / 2
ops.ResizeBilinearV2(False, True)(image, (4, 15))
ops.IOU()(boxes, others[:4])
ops.IOU("iof")(boxes, others[:4])
ops.BoundingBoxEncode((0.1, 0.2, 0.0, 0.3), (0.5, 1.0, 2.0, 1.0))(boxes, others)
ops.BoundingBoxDecode((9, 12), stds=(0.1, 0.2, 2.0, 3.0))(boxes[:3], m)
ops.BoundingBoxDecode((99, 99))(boxes, ops.BoundingBoxEncode()(boxes, others)) == others
ops.CheckValid()(boxes, ms.Tensor([5.0, 6.0, 2.0]))
ops.NMSWithMask(0.2)(ops.Concat(1)((boxes, scores)))
ops.ROIAlign(2, 3, 0.5)(image, rois)
ops.ROIAlign(3, 2, 0.7, 3, 0)(image, rois)
ops.CropAndResize()(image, boxes[:3] / 9, pairs[:, 0], (3, 4))
ops.CropAndResize("nearest", 2.0)(image, boxes[:3] / 9, pairs[:, 0], (1, 4))
ops.CTCLoss()(image[0, :, :2], labelled, i // 2, i[:2] + 2)[0]
ops.CTCLoss()(image[0, :, :2], labelled, i // 2, i[:2] * 0 + 4)
x.view(4, -1).mean(axis=(), keep_dims=True) == x.mean().reshape(1, 1)
x.max(axis=1, return_indices=True) == x.max(1), x.argmax(1)
x.transpose(0, 2).flatten(start_dim=1) == x.swapaxes(0, 2).reshape(4, 6)
m.select(0, 1), m.squeeze(1), m.gather(i, 0) == m[1], m, m[i]
m.scatter_add(pairs, v[:3]) - m, m.scatter_sub(pairs, v[:3]) - m
m.gather(1, n[:, 1:2] * 0 + 1), m.sub(v, alpha=2) == m[:2, 1:2], m - 2 * v
m.sum(1, True) == m.sum(1)[:, None]
m.tile(2, 1), m.chunk(2, dim=1)[1], m.sort(dim=0)[0] == np.tile(m, (2, 1)), m[:, 2:], np.sort(m, 0)
ops.cumsum(n, 1), ops.hstack([m, m]), ops.nansum(m, 1) == n.cumsum(1, "i"), np.c_[m, m], m.sum(1)
ops.LSTM(4, 1, 1, True, True, 0.0)(x, y[:, :, :1], p[:, :, :1], image.reshape(-1, 1, 1)[:48])[:3]
ops.LSTM(1, 1, 2, False, False, 0.0)(x[..., :1], y[..., :1], p[..., :1], w.view(-1, 1, 1)[:16])[:3]
v.expand_as(m).fill(2) == np.full((3, 4), 2, "f")
m.sort(0, True) == -np.sort(-m, 0), np.argsort(-m, 0).astype("i")
m.resize(2, 7) == np.r_[m.ravel(), 0, 0].reshape(2, 7).astype("f")
x.masked_fill(mask, 3.0).softmax(1).unsqueeze(0).permute(3, 2, 1, 0).half()
"""


def _cases():
    for names, arguments in ((_ELEMENTWISE, "p"), (_BINARY, "p, x")):
        for name, in_numpy in (pair.split("=") for pair in names.split()):
            yield f"ops.{name}()({arguments})", f"np.{in_numpy}({arguments})"
    for line in _OTHERS.strip().splitlines():
        expression, _, in_numpy = line.partition(" == ")
        yield expression, in_numpy


CASES = dict(_cases())
