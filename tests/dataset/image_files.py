"""Writes small image datasets in their real layouts."""

import struct

import numpy as np
from PIL import Image


def idx(array):
    return struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape) + array.tobytes()


def write_mnist(folder, stem, count):
    random = np.random.default_rng(count)
    images = random.integers(256, size=(count, 28, 28), dtype=np.uint8)
    labels = random.integers(10, size=count, dtype=np.uint8)
    folder.mkdir(exist_ok=True)
    (folder / f"{stem}-images-idx3-ubyte").write_bytes(idx(images))
    (folder / f"{stem}-labels-idx1-ubyte").write_bytes(idx(labels))
    return images, labels


def write_cifar(path, count, classes):
    random = np.random.default_rng(len(path.name))
    images = random.integers(256, size=(count, 3, 32, 32), dtype=np.uint8)
    labels = random.integers(classes, size=(count, len(classes)), dtype=np.uint8)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(np.hstack([labels, images.reshape(count, -1)]).tobytes())
    return images.transpose(0, 2, 3, 1), labels


def picture(height=37, width=50):
    """Waves of colour with noise on them."""
    y, x = np.indices((height, width))
    waves = np.stack([np.sin(x / 5 + y / 9), np.cos(y / 4), np.sin((x - y) / 7)], -1)
    noise = np.random.default_rng(0).uniform(-20, 20, waves.shape)
    return (125 + 90 * waves + noise).astype(np.uint8)


def write_image_folder(folder):
    """Returns the images as they were saved, by path below the folder."""
    colour = Image.fromarray(picture())
    translucent = colour.convert("RGBA")
    translucent.putalpha(100)
    images = {
        "ant/colour.png": colour,
        "ant/grey.png": colour.convert("L"),
        "bee/photo.JPEG": colour,
        "cat/palette.PNG": colour.quantize(16),
        "cat/translucent.png": translucent,
    }
    for name, image in images.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(folder / name)
    return images
