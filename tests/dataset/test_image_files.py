"""MNIST, CIFAR and image folders."""

import gzip
import pickle
import struct

import numpy as np
import pytest
from dataset.image_files import idx, picture, write_cifar, write_image_folder, write_mnist
from dataset.pipelines import column
from PIL import Image

from lamina import dataset as ds
from lamina.errors import FileError

IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


def test_mnist_plain_and_compressed(tmp_path):
    images, labels = write_mnist(tmp_path, "train", 4)
    _, test_labels = write_mnist(tmp_path, "t10k", 3)
    (tmp_path / f"{IMAGES}.gz").write_bytes(gzip.compress(idx(images)))
    (tmp_path / IMAGES).unlink()
    (tmp_path / LABELS).rename(tmp_path / "train-labels.idx1-ubyte")
    train = ds.MnistDataset(tmp_path, "train", shuffle=False)
    assert column(train) == images[..., None].tolist()
    assert (train.output_types(), train.num_classes()) == ([np.uint8, np.uint32], 10)
    assert column(ds.FashionMnistDataset(str(tmp_path), shuffle=False), 1) == [
        *test_labels,
        *labels,
    ]


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        (IMAGES, lambda content: content[:-5], "is truncated"),
        (IMAGES, lambda content: b"", "only 0 bytes"),
        (IMAGES, lambda content: content + b"x", "is damaged"),
        (IMAGES, lambda content: gzip.compress(content)[:-30], "damaged gzip"),
        (IMAGES, lambda content: struct.pack(">4I", 0x803, *[2**32 - 1] * 3), "is truncated"),
        (IMAGES, lambda content: b"<html>Not Found</html>", "not an IDX file of images"),
        (LABELS, lambda content: idx(np.zeros(3, np.uint8)), "3 labels for the 4 images"),
        (LABELS, lambda content: content[:-1] + b"\x20", "label 32"),
    ],
)
def test_a_bad_mnist_file_is_named(name, damage, cause, tmp_path):
    write_mnist(tmp_path, "train", 4)
    (tmp_path / name).write_bytes(damage((tmp_path / name).read_bytes()))
    with pytest.raises(FileError, match=f"{name} .*{cause}"):
        ds.MnistDataset(tmp_path)


@pytest.mark.parametrize("kind", [ds.MnistDataset, ds.Cifar10Dataset, ds.ImageFolderDataset])
def test_a_wrong_folder_is_named(kind, tmp_path):
    with pytest.raises(FileError, match="absent cannot be read"):
        kind(tmp_path / "absent")
    (tmp_path / "inner").mkdir()
    with pytest.raises(FileError, match=r"(?s)has no .*name the folder that holds"):
        kind(tmp_path)


def test_cifar(tmp_path):
    first, _ = write_cifar(tmp_path / "10/data_batch_1.bin", 2, [10])
    second, labels = write_cifar(tmp_path / "10/test_batch.bin", 3, [10])
    assert (
        column(ds.Cifar10Dataset(tmp_path / "10", shuffle=False))
        == first.tolist() + second.tolist()
    )
    assert column(ds.Cifar10Dataset(tmp_path / "10", "test", shuffle=False), 1) == list(
        labels[:, 0]
    )
    images, labels = write_cifar(tmp_path / "100/train.bin", 3, [20, 100])
    data = ds.Cifar100Dataset(tmp_path / "100", shuffle=False)
    assert data.get_col_names() == ["image", "coarse_label", "fine_label"]
    assert [column(data, at) for at in range(3)] == [images.tolist(), *labels.T.tolist()]


def test_bad_cifar_files(tmp_path):
    (tmp_path / "data_batch_1").write_bytes(pickle.dumps({}, 2))
    with pytest.raises(FileError, match=r"(?s)Python version.*cifar-10-binary\.tar\.gz"):
        ds.Cifar10Dataset(tmp_path)
    (tmp_path / "data_batch_1.bin").write_bytes(bytes(5000))
    with pytest.raises(FileError, match=r"data_batch_1\.bin is truncated"):
        ds.Cifar10Dataset(tmp_path)


def test_an_image_folder_with_stray_files_and_all_kinds_of_image(tmp_path):
    saved = write_image_folder(tmp_path)
    for stray in (
        "README.png",
        "ant/._colour.png",
        "ant/Thumbs.db",
        ".cache/a.png",
        "__MACOSX/a.png",
    ):
        (tmp_path / stray).parent.mkdir(exist_ok=True)
        (tmp_path / stray).write_text("no image")
    data = ds.ImageFolderDataset(tmp_path, shuffle=False, decode=True, num_parallel_workers=2)
    assert (column(data, 1), data.batch(2).num_classes()) == ([0, 0, 1, 2, 2], 3)
    assert data.get_class_indexing() == {"ant": 0, "bee": 1, "cat": 2}
    colour, grey, photo, palette, translucent = map(np.array, column(data))
    assert (colour == picture()).all() and (translucent == picture()).all()
    assert (grey == np.array(saved["ant/grey.png"])[..., None]).all() and grey.shape == colour.shape
    colours = np.reshape(saved["cat/palette.PNG"].getpalette(), (-1, 3))
    assert (palette == colours[np.array(saved["cat/palette.PNG"])]).all()
    assert np.abs(photo - picture()).mean() < 15
    chosen = ds.ImageFolderDataset(
        tmp_path, extensions=[".jpeg"], class_indexing={"bee": 7, "cat": 1}
    )
    assert column(chosen) == [list((tmp_path / "bee/photo.JPEG").read_bytes())]
    assert column(chosen, 1) == [7]


def test_sixteen_bit_grey_is_scaled(tmp_path):
    Image.fromarray(np.array([[0, 0x8000, 0xFFFF]], np.uint16)).save(tmp_path / "deep.png")
    decoded = ds.vision.Decode()((tmp_path / "deep.png").read_bytes())
    assert decoded[0, :, 0].tolist() == [0, 128, 255]


@pytest.mark.parametrize(
    ("kept", "cause"), [(0, "is empty"), (3, "not an image"), (900, "truncated")]
)
def test_a_bad_image_is_named_wherever_it_is_decoded(kept, cause, tmp_path):
    write_image_folder(tmp_path)
    path = tmp_path / "ant/colour.png"
    path.write_bytes(path.read_bytes()[:kept])
    later = ds.ImageFolderDataset(tmp_path).shuffle(2).map(ds.vision.Decode(), "image")
    for data in (ds.ImageFolderDataset(tmp_path, decode=True), later):
        with pytest.raises(FileError, match=f"colour.png .*{cause}"):
            column(data)
