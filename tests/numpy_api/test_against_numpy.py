"""Each function against NumPy's: eagerly on Tensors and on ndarrays, compiled, and batched."""

import pytest
from numpy_api.tables import check_batched, check_compiled, check_eager, each_line

CREATION = """
np.array([[1, 2], [3, 4]]), np.array([1, 2.5]), np.array(v, ndmin=3), np.array([v, w])
np.asarray(m, np.float16), np.ascontiguousarray(m.T), np.copy(k)
np.zeros((2, 3)), np.ones(4, np.int8), np.full((2, 7), v), np.full(3, True), np.zeros(0)
np.zeros_like(k), np.ones_like(m, np.int16), np.full_like(v, 2.5, shape=(2, 2)), np.empty(3).shape
np.arange(5), np.arange(9, -4, -3), np.arange(0.5, 2, 0.1), np.arange(4, 1)
np.arange(2**40, 2**40 + 5, 2, np.int64), np.arange(3, dtype=np.float16)
np.eye(3), np.eye(2, 5, 2, np.int8), np.eye(3, k=-9), np.identity(2), np.tri(3, 4, -1)
np.tril(t, 1), np.triu(t, -1), np.triu(v), np.tril(mask)
np.linspace(-1, 2, 7), np.linspace(0, 1, 4, False, True), np.linspace(3, 4, 1), np.linspace(0, 1, 0)
np.linspace(v, w, 3, axis=1), np.linspace(-3, 8, 5, dtype=np.int32)
np.logspace(0, 2, 5), np.logspace(1, 3, 3, base=2), np.geomspace(-1, -1000, 4)
np.meshgrid(v, i), np.meshgrid(v, w, rising, indexing="ij", sparse=True)
np.mgrid[0:3, 1:2:0.25], np.mgrid[0:1:3j], np.ogrid[0:3, 2:4], np.r_[1:4, 0, i], np.c_[v, w]
np.indices((2, 3)), np.indices((2, 3), sparse=True), np.ix_([0, 2], [1])
np.fromfunction(lambda a, b: a * 10 + b, (2, 3))
np.bartlett(6), np.blackman(5), np.hamming(4), np.hanning(7), np.hanning(1), np.hamming(0)
np.diag(v), np.diag(i, -2), np.diag(m, 1), np.diagflat(k, 1), np.diag(m, 7)
np.diag_indices(3), np.diag_indices_from(square), np.tril_indices(3, 1, 4), np.triu_indices(3)
np.tril_indices_from(m), np.triu_indices_from(m, 1), np.vander(v, 4), np.vander(i, increasing=True)
"""

ELEMENTWISE = """
np.add(m, t), np.subtract(1, k), np.multiply(v, 2), np.divide(k, 2), np.true_divide(v, w)
np.floor_divide(j, 4), np.mod(j, -4), np.remainder(v, 0.3), np.fmod(j, 4), np.divmod(v, w)
np.power(unit, m), np.power(j, 3), np.float_power(i, 2), np.square(j), np.reciprocal(v)
np.negative(j), np.positive(v), np.abs(odd), np.absolute(z), np.fabs(j), np.sign(odd)
np.maximum(odd, v), np.minimum(0, odd), np.fmax(odd, v), np.fmin(v, odd), np.copysign(v, odd[::-1])
np.clip(v, -0.5, 0.5), np.clip(j, None, 2), np.clip(m, unit, None), np.clip(i, -(2**40), 4)
np.floor(v), np.ceil(v), np.trunc(v), np.fix(v), np.rint(odd), np.floor(i), np.modf(odd)
np.round(odd), np.round(v, 2), np.around(j * 7, -1), np.heaviside(odd, 0.5), np.nextafter(v, w)
np.gcd(i * 6, j), np.lcm(i, j), np.gcd(np.array([1134903170], np.int32), 1836311903)
np.real(z), np.imag(z), np.conj(z), np.angle(z), np.imag(v), np.iscomplex(z), np.isreal(v)
np.sqrt(unit), np.cbrt(m), np.exp(k), np.exp2(m), np.expm1(m), np.hypot(v, w), np.sinc(rising)
np.log(unit), np.log2(unit), np.log10(unit), np.log1p(unit)
np.logaddexp(odd, odd), np.logaddexp(v * 100, w), np.logaddexp2(v, w), np.logaddexp(odd, 1)
np.sin(m), np.cos(m), np.tan(unit), np.arcsin(unit), np.arccos(unit), np.arctan(m)
np.sinh(m), np.cosh(m), np.tanh(m), np.arcsinh(m), np.arccosh(unit + 1), np.arctanh(unit)
np.arctan2(v, w), np.deg2rad(j), np.rad2deg(v), np.radians(v), np.degrees(v)
np.ldexp(v, j), np.frexp(odd), np.frexp(v * 1e-20), np.frexp(rising)
np.equal(i, j), np.not_equal(odd, odd), np.less(v, w), np.less_equal(i, 3), np.greater(v, 0)
np.greater_equal(k, m), np.logical_and(i, j), np.logical_or(mask, k), np.logical_xor(i, j)
np.logical_not(odd), np.invert(j), np.bitwise_not(mask), np.bitwise_and(i, j), np.bitwise_or(i, j)
np.bitwise_xor(i, 6), np.left_shift(j, i), np.right_shift(j, i), np.signbit(odd[1:])
np.isnan(odd), np.isinf(odd), np.isfinite(odd), np.isposinf(odd), np.isneginf(odd), np.isfinite(i)
np.isclose(odd, odd), np.isclose(odd, odd, equal_nan=True), np.isclose(v, v + 0.01, rtol=0.02)
np.nan_to_num(odd), np.nan_to_num(odd, nan=7, posinf=8, neginf=9)
np.add(i, j, dtype=np.float16), np.sqrt(v, out=np.ones(7, np.float32), where=v > 0)
np.add.outer(v, k), np.maximum.reduce(m), np.multiply.reduce(m, axis=1, keepdims=True)
"""

REDUCTIONS = """
np.sum(t), np.sum(t, (2, 0), keepdims=True), np.sum(mask, 0), np.sum(none, 0), np.sum(s)
np.sum(m, 1, initial=2, where=mask), np.sum(k, dtype=np.int8), np.prod(t, -1), np.prod(none)
np.max(t, 1), np.min(t, (0, 1)), np.amax(odd), np.amin(k, keepdims=True), np.ptp(m, 0)
np.max(none, 0, initial=3), np.min(m, 1, initial=9, where=mask)
np.all(k, 0), np.any(mask), np.all(none), np.any(none, 0), np.count_nonzero(k, 1)
np.allclose(v, v + 1e-9), np.array_equal(v, w), np.array_equal(v, m), np.array_equiv(v, [v, v])
np.mean(t, (0, 2)), np.mean(k), np.mean(m, where=mask), np.mean(none, 0), np.mean(z)
np.var(t, -1, keepdims=True), np.var(k, ddof=1), np.std(m, 0, correction=1), np.var(z, 0)
np.argmax(t), np.argmin(t, 1, keepdims=True), np.argmax(odd), np.argmax(k, keepdims=True)
np.cumsum(t, 1), np.cumsum(k), np.cumprod(m, -1), np.cumulative_sum(v, include_initial=True)
np.cumulative_prod(m, axis=0, include_initial=True)
np.nansum(holes, 1), np.nanprod(holes), np.nancumsum(holes, 0), np.nancumprod(holes)
np.nanmax(holes, 1), np.nanmin(holes), np.nanmax(k), np.nanargmax(holes, 0), np.nanargmin(holes)
np.nanmean(holes, 1), np.nanvar(holes, 0), np.nanstd(holes, ddof=1), np.nanmean(k)
np.average(m, 0), np.average(t, 1, unit[:, 0], True), np.average(m, weights=unit, keepdims=True)
np.cov(m), np.cov(v, w, bias=True), np.cov(v), np.cov(m, rowvar=False, ddof=0), np.corrcoef(m)
np.cov(v, w, fweights=i + 1, aweights=w * w), np.corrcoef(v, w)
np.trace(t), np.trace(t, 1, 2, 1), np.diagonal(t, -1, 0, 2), np.diagonal(m, 2)
"""

SHAPES = """
np.reshape(t, (4, -1)), np.reshape(t, (4, 6), order="F"), np.ravel(m.T), np.reshape(s, (1, 1))
np.transpose(t), np.transpose(t, (1, -1, 0)), np.swapaxes(t, 0, -1), np.matrix_transpose(t)
np.moveaxis(t, 0, -1), np.moveaxis(t, (0, 1), (2, 0)), np.rollaxis(t, 2), np.rollaxis(t, 0, 3)
np.expand_dims(m, (0, -1)), np.squeeze(m[:1, None]), np.squeeze(m[:1, :1], 1)
np.atleast_1d(s), np.atleast_2d(s, v, t), np.atleast_3d(s, v, m), np.shape(t), np.size(t, 1)
np.broadcast_to(v, (2, 7)), np.broadcast_arrays(m[:, :1], v), np.broadcast_shapes((2, 1), (3,))
np.flip(t), np.flip(t, (0, 2)), np.fliplr(m), np.flipud(m), [np.rot90(t, k) for k in range(-1, 3)]
np.concatenate([m, k]), np.concatenate([m, unit], -1), np.concatenate([m, v], None)
np.stack([m, unit], 1), np.stack([s, s]), np.stack(t, -1), np.append(m, v), np.append(m, k, 0)
np.hstack([v, s]), np.hstack([m, k]), np.vstack([v, w]), np.dstack([m, k]), np.column_stack([v, i])
np.block([[m, k], [v[:4], w[:4]]]), np.block([s, v]), np.unstack(t, axis=1)
np.split(m, 2, 1), np.split(v, [2, 9]), np.array_split(v, 3), np.hsplit(t, 3), np.vsplit(t, [1])
np.dsplit(t, 2), np.tile(v, 2), np.tile(m, (2, 1, 3)), np.tile(t, 0), np.resize(v, (3, 5))
np.repeat(m, 2), np.repeat(t, 3, 1), np.repeat(m, [2, 0, 1], 0)
np.roll(m, 5), np.roll(t, (1, -1), (1, 2)), np.roll(v, 7), np.roll(m, 1, (0, 1)), np.roll(v, j[1])
np.delete(v, 2), np.delete(m, [0, -1], 1), np.delete(v, slice(None, None, 2)), np.delete(v, [])
np.insert(v, 2, 9), np.insert(m, 1, [7, 8, 9], 1), np.insert(v, [5, 0, 5], w[:3])
np.insert(v, -1, w)
np.take(m, k), np.take(t, [-1, 0], 1), np.take(m, 2, 1), np.take(v, j, mode="wrap")
np.take(v, j, mode="clip"), np.take_along_axis(m, k, 1), np.take_along_axis(m, k[:1], 0)
np.where(mask, m, 0), np.where(k, 1, 2.5), np.choose(k, [m, 5, unit[0]])
np.select([m > 1, m > 0], [k, m], -1), np.unravel_index(i, (2, 3)), np.unravel_index(4, (2, 3), "F")
np.ravel_multi_index((i, j), (6, 4), ("raise", "wrap"))
np.ravel_multi_index(k, (3, 4, 5), order="F")
np.apply_along_axis(lambda x: x[:2] * x[2], 1, t), np.apply_over_axes(np.sum, t, [0, 2])
np.piecewise(v, [v < 0, v > 1], [lambda x: -x, 5, np.square]), np.vectorize(np.hypot)(v[:2], s)
"""

PADDING = """
np.pad(m, 1), np.pad(k, ((0, 2), (1, 0)), constant_values=7), np.pad(none, 1)
np.pad(m, (1, 2), constant_values=((1, 2), (3, 4))), np.pad(m, (2, 0), "edge")
np.pad(m, 2, "reflect"), np.pad(v[:3], (7, 9), "reflect"), np.pad(v[:1], 2, "reflect")
np.pad(m, (1, 3), "symmetric"), np.pad(v[:3], (8, 4), "symmetric")
np.pad(v[:3], 5, "reflect", reflect_type="odd"), np.pad(v, 2, "symmetric", reflect_type="odd")
np.pad(m, 2, "wrap"), np.pad(v[:3], (7, 4), "wrap"), np.pad(m, 2, "linear_ramp", end_values=(1, 3))
np.pad(m, 1, "maximum"), np.pad(m, 1, "minimum", stat_length=2), np.pad(j, 2, "mean")
np.pad(v, 1, "median")
"""

PRODUCTS = """
np.dot(m, n), np.dot(v, w), np.dot(t, n), np.dot(m, t.mT), np.dot(s, m), np.dot(k, k.T)
np.matmul(t, n), np.matmul(v[:3], t), np.inner(t, m), np.outer(m, v), np.vdot(z, z[::-1])
np.tensordot(t, m), np.tensordot(t, n, 1), np.tensordot(v, m, 0)
np.tensordot(t, m, ([2, 1], [1, 0]))
np.vecdot(t, m), np.vecdot(z, m, axis=0), np.kron(m, t), np.kron(v, w)
np.cross(m.T, unit.T), np.cross(m, unit, axis=0)
np.einsum("ij,jk", m, n), np.einsum("ij,jk->ki", m, n), np.einsum("bij,bkj->bik", t, t)
np.einsum("ii", square), np.einsum("bii->ib", definite), np.einsum("ijk->kj", t)
np.einsum("i->i", v)
np.einsum("...j,jk", t, n), np.einsum("...i,...i->...", t, m), np.einsum("i,j->ji", v, i)
np.einsum("bij,cij->bc", t, t), np.einsum("bij,bjk->kbi", t, definite), np.einsum(",ij", s, m)
np.einsum("bij,jk,lk,l->ib", t, n, n, m[0]), np.einsum("ij,ij->j", m[:1], unit)
np.einsum(m, [0, 1], n, [1, 2], [2, 0]), np.einsum("ij,kl->", m, n), np.einsum("ij,ij", k, mask)
np.einsum("abij,abkj->aikb", t[None], t[None]), np.einsum("ij,kj", none.T, none.T)
"""

ORDER = """
np.sort(m), np.sort(t, 0), np.sort(m, None), np.sort(odd[::-1]), np.argsort(k, 0, stable=True)
np.lexsort([j, i]), np.lexsort([m, k], 0), np.partition(v, 3)[3], v[np.argpartition(v, 3)[3]]
np.searchsorted(rising, m), np.searchsorted(np.sort(odd), odd, "right"), np.searchsorted(odd[:0], v)
np.searchsorted(np.sort(odd), odd), np.searchsorted(i, 3, sorter=np.argsort(i))
np.digitize(m, rising), np.digitize(rising, rising[::-1]), np.digitize(rising, rising, True)
np.median(v), np.median(t, (0, 2), keepdims=True), np.median(k, 1), np.median(holes, 1)
np.nanmedian(holes, 1), np.quantile(t, [0, 0.3, 1], 1), np.percentile(i, 35), np.median(odd[4:])
[np.quantile(v, 0.4, method=m) for m in ("lower", "higher", "nearest", "midpoint")]
np.nanquantile(holes, [[0.2], [0.9]], 0, keepdims=True), np.nanpercentile(holes, 75)
np.isin(k, i), np.isin(j, np.arange(-5, 50, 2), invert=True), np.isin(odd, odd), np.isin(v, [])
np.histogram(long), np.histogram(long, 4, (-1, 1), True), np.histogram(v, rising, weights=w)
np.histogram(i, 5), np.histogram(v[:1], 3), np.histogram_bin_edges(m, 3)
np.histogram2d(long[:45], long[45:], (2, 3)), np.histogramdd(long.reshape(30, 3), 2, density=True)
"""

SIGNALS = """
np.diff(t), np.diff(j, 2), np.diff(mask, axis=0), np.diff(m, prepend=0, append=unit)
np.ediff1d(k, 9, [7, 8]), np.gradient(m), np.gradient(j, 0.5), np.gradient(v, rising)
np.gradient(v, rising, edge_order=2), np.gradient(t, 2, axis=1, edge_order=2)
np.trapezoid(m), np.trapezoid(v, rising), np.trapezoid(m, dx=0.5, axis=0), np.trapezoid(m, unit)
np.unwrap(m * 5), np.unwrap(j, period=8), np.unwrap(t * 3, axis=1, period=2.5)
np.interp(m, rising, v), np.interp(m * 3, rising, v, -9, 9), np.interp(rising, rising, w)
np.interp(m * 4, rising, v, period=5), np.interp(v, [0.0], [3.0])
[np.convolve(v, w[:4], mode) for mode in ("full", "same", "valid")], np.convolve(i[:2], j, "same")
[np.correlate(w[:4], v, mode) for mode in ("full", "same", "valid")], np.correlate(z[0], z[1, :2])
np.convolve(long, long[:38]), np.correlate(v, w[:4], "same")
np.polyval(v, m), np.polyval([2], i), np.polyadd(v, i[:3]), np.polysub(i[:2], j), np.polymul(i, j)
np.polyder(j, 2), np.polyint(i, 2, [1, 2]), np.polyint(v), np.polyfit(rising, v, 2)
"""

LINEAR_ALGEBRA = """
np.linalg.inv(definite), np.linalg.solve(definite, n), np.linalg.solve(definite, m[0])
np.linalg.det(square), np.linalg.slogdet(definite), np.linalg.det(k[:, :3])
np.linalg.cholesky(definite), np.linalg.cholesky(definite, upper=True), np.linalg.eigh(definite)
np.linalg.eigvalsh(square, "U"), np.sort(np.linalg.eigvals(square) + 0j)
np.linalg.qr(t), np.linalg.qr(m.T, "complete"), np.linalg.qr(z, "r")
np.linalg.svd(t), np.linalg.svd(z, False), np.linalg.svdvals(m), np.linalg.svd(m, compute_uv=False)
np.linalg.pinv(t), np.linalg.pinv(z), np.linalg.lstsq(n.T, v[:5]), np.linalg.lstsq(m, unit)
np.linalg.matrix_rank(t), np.linalg.matrix_rank(np.outer(v, w)), np.linalg.matrix_rank(m, 1.5)
[np.linalg.matrix_power(definite / 4, power) for power in (0, 1, 6, -2)]
np.linalg.multi_dot([m, n, n.T, square]), np.linalg.multi_dot([v[:3], m, n, w[:5]])
[np.linalg.norm(v, order) for order in (None, 0, 1, 3, -1, np.inf, -np.inf)], np.linalg.norm(t)
[np.linalg.norm(m, order) for order in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)]
np.linalg.norm(t, 1, (2, 0), True), np.linalg.norm(z, axis=0), np.linalg.vector_norm(t, axis=(0, 1))
np.linalg.matrix_norm(t, ord=2, keepdims=True), np.linalg.cond(definite), np.linalg.cond(square, 1)
np.linalg.trace(t), np.linalg.diagonal(t, offset=1), np.linalg.outer(v, w)
np.linalg.cross(m.T, k.T)
np.fft.fft(v), np.fft.fft(z, 6, 0), np.fft.ifft(z, 3, norm="ortho"), np.fft.rfft(t, axis=1)
np.fft.irfft(z), np.fft.irfft(z, 9, norm="forward"), np.fft.hfft(z), np.fft.ihfft(i)
np.fft.fft2(t), np.fft.ifftn(z), np.fft.rfftn(t, (4, 3), (0, 2)), np.fft.irfft2(z), np.fft.rfft2(m)
np.fft.fftfreq(5, 0.1), np.fft.rfftfreq(6), np.fft.fftshift(m), np.fft.ifftshift(t, 1)
"""

METHODS = """
t.T, t.mT, t.reshape(6, -1), t.reshape((24,)), t.transpose(), t.transpose(1, 0, 2), t.flatten("F")
t.sum(1), t.mean(), t.max(0), t.min(keepdims=True), t.argmax(-1), t.var(), t.std(1), t.prod(0)
t.swapaxes(0, 1), t[:1].squeeze(), t.ravel(), t.clip(0, 1), t.dot(n), t.round(1), t.repeat(2, 0)
k.any(), k.all(0), m.cumsum(1), m.argsort(), m.take([1]), m.trace(), m.diagonal(), z.conj()
z.real, z.imag, m.itemsize, m.nbytes, divmod(j, 4), rising.searchsorted(v), k.choose([5, 6, 7])
"""

# Their shapes depend on values, so they run only eagerly.
VALUE_DEPENDENT = """
np.nonzero(k), np.where(v > 0), np.flatnonzero(mask), np.argwhere(t > 1), np.argwhere(s), m[mask]
np.compress(v > 0, w), np.compress([1, 0, 1], m, 0), np.extract(mask, m), np.trim_zeros(i[1:6])
np.unique(k, True, True, True), np.unique(holes), np.unique(none), np.unique(mask)
np.unique(k[:, [0, 1, 0]], True, True, True, 1), np.unique_all(i), np.unique_counts(i)
np.union1d(i, k), np.intersect1d(i, j, return_indices=True), np.setdiff1d(j, i), np.setxor1d(i, j)
np.setdiff1d(j, i[:2], True), np.bincount(i), np.bincount(i, v, 9), np.bincount(i[:0])
np.repeat(v, i), np.histogram(long, "fd"), np.delete(v, v > 0), np.ix_(v > 0, i), m[mask[:0]]
"""

TABLES = {
    "creation": CREATION,
    "elementwise": ELEMENTWISE,
    "reductions": REDUCTIONS,
    "shapes": SHAPES,
    "padding": PADDING,
    "products": PRODUCTS,
    "order": ORDER,
    "signals": SIGNALS,
    "linear algebra": LINEAR_ALGEBRA,
    "methods": METHODS,
}


@each_line(*TABLES.values(), VALUE_DEPENDENT)
def test_eager(expression):
    check_eager(expression)


@pytest.mark.parametrize("family", TABLES)
def test_compiled(family):
    check_compiled(TABLES[family])


@pytest.mark.parametrize("family", TABLES)
def test_batched(family):
    check_batched(TABLES[family])
