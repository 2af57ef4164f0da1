"""Convolution and pooling as their definitions say, one pair of place and tap at a time."""

import numpy as np


def _positions(size, window, strides, padding, dilations):
    axes = zip(size, window, strides, padding, dilations, strict=True)
    return tuple((n + a + b - (k - 1) * d - 1) // s + 1 for n, k, s, (a, b), d in axes)


def _meetings(size, window, strides, padding, dilations):
    """Each place, tap and pixel. The pixel is None in the padding."""
    for place in np.ndindex(_positions(size, window, strides, padding, dilations)):
        for tap in np.ndindex(window):
            pixel = np.multiply(place, strides) + np.multiply(tap, dilations)
            pixel -= [before for before, _ in padding]
            yield place, tap, tuple(pixel) if ((pixel >= 0) & (pixel < size)).all() else None


def _wide(x):
    return x.astype(np.int64 if x.dtype.kind in "iu" else np.float64)


def _at(x, index, groups):
    """(first axis, group, second axis within the group), or zeros in the padding."""
    values = np.zeros(x.shape[:2], x.dtype) if index is None else x[:, :, *index]
    return _wide(values).reshape(len(x), groups, -1)


def _matrix(w, tap, groups):
    return _wide(w[:, :, *tap]).reshape(groups, -1, w.shape[1])


def conv(x, w, groups, **moves):
    y = _wide(np.zeros((len(x), len(w), *_positions(x.shape[2:], w.shape[2:], **moves)), x.dtype))
    for place, tap, pixel in _meetings(x.shape[2:], w.shape[2:], **moves):
        term = np.einsum("ngi,goi->ngo", _at(x, pixel, groups), _matrix(w, tap, groups))
        y[:, :, *place] += term.reshape(y.shape[:2])
    return y


def conv_transpose(y, w, groups, size, **moves):
    x = _wide(np.zeros((len(y), groups * w.shape[1], *size), y.dtype))
    for place, tap, pixel in _meetings(size, w.shape[2:], **moves):
        if pixel is not None:
            term = np.einsum("ngo,goi->ngi", _at(y, place, groups), _matrix(w, tap, groups))
            x[:, :, *pixel] += term.reshape(x.shape[:2])
    return x


def conv_weight(x, y, groups, window, **moves):
    w = _wide(np.zeros((y.shape[1], x.shape[1] // groups, *window), x.dtype))
    for place, tap, pixel in _meetings(x.shape[2:], window, **moves):
        term = np.einsum("ngo,ngi->goi", _at(y, place, groups), _at(x, pixel, groups))
        w[:, :, *tap] += term.reshape(w.shape[:2])
    return w


def _pixels_of_places(size, **geometry):
    found = {}
    for place, _, pixel in _meetings(size, **geometry):
        found.setdefault(place, []).append(pixel)
    return found.items()


def _winners(x, **geometry):
    """Index pairs of result and image. Padding is the lowest number, and has no index."""
    lowest = np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -np.inf
    for place, pixels in _pixels_of_places(x.shape[2:], **geometry):
        for row in np.ndindex(x.shape[:2]):
            values = [lowest if pixel is None else _wide(x[row + pixel]) for pixel in pixels]
            pixel = pixels[np.argmax(values)]
            yield row + place, None if pixel is None else row + pixel, lowest


def _pooled_zeros(x, **geometry):
    return _wide(np.zeros((*x.shape[:2], *_positions(x.shape[2:], **geometry)), x.dtype))


def max_pool(x, **geometry):
    y = _pooled_zeros(x, **geometry)
    for place, pixel, lowest in _winners(x, **geometry):
        y[place] = lowest if pixel is None else x[pixel]
    return y


def max_pool_take(x, source, **geometry):
    y = _pooled_zeros(x, **geometry)
    for place, pixel, _ in _winners(x, **geometry):
        y[place] = 0 if pixel is None else source[pixel]
    return y


def max_unpool(x, y, **geometry):
    result = _wide(np.zeros_like(x))
    for place, pixel, _ in _winners(x, **geometry):
        if pixel is not None:
            result[pixel] += _wide(y[place])
    return result


def sum_pool(x, **geometry):
    y = _pooled_zeros(x, **geometry)
    for place, _, pixel in _meetings(x.shape[2:], **geometry):
        y[:, :, *place] += _at(x, pixel, 1)[:, 0]
    return y


def sum_unpool(y, size, **geometry):
    x = _wide(np.zeros((*y.shape[:2], *size), y.dtype))
    for place, _, pixel in _meetings(size, **geometry):
        if pixel is not None:
            x[:, :, *pixel] += _wide(y[:, :, *place])
    return x


def windows(x, axis, size, stride, dilation):
    starts = np.arange(0, x.shape[axis] - (size - 1) * dilation, stride)
    return x.take(starts[:, None] + dilation * np.arange(size), axis)


WINDOW_REFERENCES = {
    each.__name__: each
    for each in (
        conv,
        conv_transpose,
        conv_weight,
        max_pool,
        max_pool_take,
        max_unpool,
        sum_pool,
        sum_unpool,
        windows,
    )
}
