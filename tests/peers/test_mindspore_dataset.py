"""Pipelines and transforms give what real MindSpore gives."""

import json

import numpy as np
import pytest
from dataset.image_files import picture, write_cifar, write_image_folder, write_mnist

PRELUDE = """
import numpy as np
from PIL import Image
from {package} import dataset as ds
from {package}.dataset import transforms, vision
from {package}.dataset.vision import Border, Inter

rgb = np.load("picture.npy")
grey, floats, pil = rgb[..., :1].copy(), rgb.astype(np.float32), Image.fromarray(rgb)
jpeg = np.fromfile("folder/bee/photo.JPEG", np.uint8)

def table(**options):
    options = options or dict(shuffle=False)
    columns = dict(a=np.arange(10), b=np.arange(10.0) / 2, c=np.arange(20).reshape(10, 2))
    return ds.NumpySlicesDataset(columns, **options)

def ragged():
    for length in range(1, 6):
        yield np.arange(length), 1.5

def described(data):
    rows = [list(row) for row in data.create_tuple_iterator(num_epochs=1, output_numpy=True)]
    return dict(
        rows=[[(str(value.dtype), value.tolist()) for value in row] for row in rows],
        columns=data.get_col_names(),
        size=data.get_dataset_size(),
        batch=data.get_batch_size(),
        repeat=data.get_repeat_count(),
        shapes=data.output_shapes()[: len(rows[0])],  # MindSpore lists more after a skip.
        types=list(map(str, data.output_types()))[: len(rows[0])],
    )
"""

PIPELINES = [
    "table().batch(4)",
    "table().batch(4, True).repeat(2)",
    "table().repeat(2).batch(4).skip(1).take(3)",
    "table().map(lambda a: a + 1)",
    "table().map(lambda b: (b, b * 2), 'b', ['x', 'y'])",
    "table().map(lambda c, a: (a, c), ['c', 'a'], ['x', 'y'])",
    "table().map(lambda b, c: b + c, ['b', 'c'], 'sum')",
    "table().filter(lambda a: a % 3 == 0, 'a').rename('b', 'x').project(['x', 'a'])",
    "table().batch(3, per_batch_map=lambda b, i: ([x + i.get_batch_num() for x in b],),"
    " input_columns=['b'])",
    "table().batch(3, per_batch_map=lambda a, b, i: (b, a), input_columns=['a', 'b'],"
    " output_columns=['x', 'y'])",
    "table().batch(lambda info: info.get_batch_num() + 1)",
    "table() + table().take(2)",
    "ds.zip((table().project('a'), table().project('c').skip(3)))",
    "table().split([0.25, 0.25, 0.5], False)[0]",
    "table().split([0.35, 0.35, 0.3], False)[1]",
    "table().map(lambda a: a).split([7, 3], False)[1]",
    "table(shuffle=False, num_shards=3, shard_id=2)",
    "table(shuffle=False, num_shards=3, shard_id=1, num_samples=2)",
    "table(sampler=ds.SequentialSampler(2, 3))",
    "table(sampler=[4, 1, 1])",
    "ds.NumpySlicesDataset([[1, 2], [3, 4]], shuffle=False)",
    "ds.GeneratorDataset(ragged, ['x', 'y']).padded_batch(2, pad_info={})",
    "ds.GeneratorDataset(ragged, ['x', 'y']).padded_batch(2, pad_info={'x': ([3], -1)})",
    "ds.GeneratorDataset(ragged, ['x', 'y'], num_samples=2)",
    "ds.MnistDataset('mnist', shuffle=False)",
    "ds.FashionMnistDataset('mnist', 'train', shuffle=False)",
    "ds.MnistDataset('mnist', 'test', sampler=ds.DistributedSampler(2, 1, False, offset=0))",
    "ds.Cifar10Dataset('cifar10', sampler=ds.SubsetSampler([0, 9999, 10000]))",
    "ds.Cifar100Dataset('cifar100', 'test', num_samples=2, shuffle=False)",
    "ds.ImageFolderDataset('folder', shuffle=False)",
    "ds.ImageFolderDataset('folder', shuffle=False, decode=True,"
    " class_indexing=dict(cat=0, ant=7))",
]

# Each with the largest difference allowed. 1 is a level of a uint8 image.
TRANSFORMS = {
    "vision.Decode()(jpeg)": 0,
    "vision.Decode(True)(jpeg)": 0,
    "vision.HWC2CHW()(rgb)": 0,
    "vision.HWC2CHW()(rgb[..., 0])": 0,
    "vision.ToTensor()(rgb)": 1e-7,
    "vision.ToTensor()(pil.convert('L'))": 1e-7,
    "vision.ToPIL()(grey)": 0,
    "vision.Rescale(1 / 255, -0.5)(rgb)": 1e-6,
    "vision.Normalize([120, 110, 100], [50, 60, 70])(rgb)": 1e-6,
    "vision.Normalize([120], [50])(rgb[..., 0])": 1e-6,
    "vision.Normalize([0.4, 0.5, 0.6], [0.2, 0.3, 0.4], False)(vision.ToTensor()(rgb))": 1e-6,
    **{
        f"vision.Resize({size}, Inter.{mode})({image})": tolerance
        for size in (16, (20, 31), (64, 80), (20, 80))
        for mode, image, tolerance in [
            ("NEAREST", "rgb", 0),
            ("LINEAR", "rgb", 1),
            ("CUBIC", "rgb", 1),
            ("AREA", "rgb", 1),
            ("PILCUBIC", "rgb", 1),
            ("LINEAR", "floats", 1e-3),
            ("CUBIC", "floats", 1e-3),
            ("LINEAR", "grey", 1),
            ("LINEAR", "pil", 0),
            ("ANTIALIAS", "pil", 0),
        ]
    },
    **{
        f"vision.{call}({image})": 0
        for image in ("rgb", "pil")
        for call in [
            "CenterCrop((20, 23))",
            "CenterCrop((40, 55))",
            "CenterCrop((42, 30))",
            "Pad((1, 2), (9, 8, 7))",
            "Pad((1, 2, 3, 4), padding_mode=Border.REFLECT)",
            "Pad(3, padding_mode=Border.SYMMETRIC)",
            "RandomCrop((41, 54), 2, padding_mode=Border.EDGE)",
            "RandomHorizontalFlip(1)",
            "RandomVerticalFlip(1)",
            "Invert()",
            "Equalize()",
            "RandomRotation((90, 90), expand=True)",
        ]
    },
    "vision.Crop((2, 3), (10, 20))(rgb)": 0,
    "vision.RandomResizedCrop(16, (1, 1), (1, 1))(rgb[:30, :30])": 1,
    "vision.RandomResizedCrop(16, (1, 1), (1, 1))(pil)": 0,
    "vision.Posterize(3)(rgb)": 0,
    "vision.RandomPosterize((2, 2))(rgb)": 0,
    "vision.Solarize(100)(rgb)": 0,
    "vision.Solarize((50, 150))(rgb)": 0,
    "vision.AutoContrast()(rgb)": 1,
    "vision.AutoContrast(5.0, [100])(rgb)": 1,
    "vision.AutoContrast(5.0)(pil)": 1,
    "vision.Grayscale()(pil)": 0,
    "vision.RandomGrayscale(1)(pil)": 0,
    "vision.GaussianBlur((5, 3), (1.5, 0.7))(rgb)": 1,
    "vision.GaussianBlur(5)(rgb)": 1,
    **{
        f"vision.RandomColorAdjust({name}=({factor}, {factor}))({image})": tolerance
        for name in ("brightness", "contrast", "saturation")
        for factor in (0.6, 1.4)
        for image, tolerance in [("rgb", 1), ("pil", 8)]  # MindSpore goes through 8-bit HSV.
    },
    "vision.AdjustBrightness(1.4)(pil)": 0,
    "vision.AdjustContrast(1.4)(pil)": 0,
    "vision.AdjustSaturation(1.4)(pil)": 0,
    "vision.RandomColorAdjust(hue=(0.2, 0.2))(rgb)": 12,
    "vision.AdjustHue(-0.3)(rgb)": 12,
    "vision.AdjustHue(0.2)(pil)": 0,
    "vision.RandomColor((0.5, 0.5))(rgb)": 1,
    "vision.RandomSharpness((1.7, 1.7))(rgb)": 1,
    "vision.RandomSharpness((0.3, 0.3))(pil)": 0,
    "transforms.TypeCast(np.int32)(np.array([1.7, -2.7]))": 0,
    "transforms.OneHot(4)(np.array(2, np.uint32))": 0,
    "transforms.OneHot(4)(np.array([2]))": 0,
    "transforms.OneHot(4)(np.array([[2], [1]], np.int32))": 0,
    "transforms.OneHot(4, 0.1)(np.array(2, np.int32))": 1e-7,
    "transforms.PadEnd([2, 3], 7)(np.ones((3, 2), np.int32))": 0,
    "transforms.Fill(3)(np.ones(2, np.float32))": 0,
    "transforms.Slice(1, slice(1, 3))(rgb[..., 0])": 0,
    "transforms.Concatenate(0, np.arange(2), np.arange(3))(np.arange(4))": 0,
    "transforms.Mask(transforms.Relational.GE, 2)(np.arange(4))": 0,
    "transforms.Compose([vision.CenterCrop(8), vision.HWC2CHW()])(rgb)": 0,
}

# Each with the share of values that may differ by more than a level: ties, and the rim.
WARPS = {
    "vision.Rotate(30)(rgb)": 0.01,
    "vision.Rotate(30, Inter.LINEAR, fill_value=200)(rgb)": 0.01,
    "vision.Rotate(-50, Inter.CUBIC, center=(10, 20))(rgb)": 0.01,
    "vision.Rotate(30, expand=True)(rgb)": 0.01,
    "vision.RandomRotation((30, 30), fill_value=9)(rgb)": 0.01,
    "vision.RandomRotation((30, 30))(pil)": 0,
    "vision.RandomRotation((30, 30), expand=True)(pil)": 0,
    "vision.RandomRotation((30, 30), Inter.LINEAR, center=(10, 20))(pil)": 0,
    "vision.Affine(20, [0.1, -0.2], 1.2, [10, 5])(rgb)": 0.01,
    "vision.RandomAffine((20, 20), (0.1, 0.1, 0, 0), (0.8, 0.8), (10, 10))(rgb)": 0.01,
    "vision.RandomAffine((20, 20), None, (0.8, 0.8))(pil)": 0.01,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, run_mindspore):
    """Holds the data, and MindSpore's results."""
    folder = tmp_path_factory.mktemp("dataset")
    np.save(folder / "picture.npy", picture())
    write_image_folder(folder / "folder")
    write_mnist(folder / "mnist", "train", 4)
    write_mnist(folder / "mnist", "t10k", 3)
    write_cifar(folder / "cifar10/data_batch_1.bin", 10000, [10])
    write_cifar(folder / "cifar10/test_batch.bin", 10000, [10])
    write_cifar(folder / "cifar100/test.bin", 10000, [20, 100])
    script = PRELUDE.format(package="mindspore") + (
        "import json\n"
        f"json.dump({{c: described(eval(c)) for c in {PIPELINES}}}, open('pipelines.json', 'w'))\n"
        f"np.savez('transforms.npz', *[np.asarray(eval(c)) for c in {[*TRANSFORMS, *WARPS]}])\n"
    )
    run_mindspore(script, folder)
    return folder


@pytest.fixture
def ours(folder, monkeypatch):
    monkeypatch.chdir(folder)
    names = {}
    exec(PRELUDE.format(package="lamina"), names)
    return lambda code: eval(code, names)


def difference(ours, folder, code):
    theirs = np.load(folder / "transforms.npz")[f"arr_{[*TRANSFORMS, *WARPS].index(code)}"]
    result = np.asarray(ours(code))
    assert (result.shape, result.dtype) == (theirs.shape, theirs.dtype)
    return np.abs(result.astype(np.float64) - theirs)


@pytest.mark.parametrize("code", PIPELINES)
def test_pipeline(ours, folder, code):
    theirs = json.loads((folder / "pipelines.json").read_text())[code]
    assert json.loads(json.dumps(ours(f"described({code})"))) == theirs


@pytest.mark.parametrize("code", TRANSFORMS)
def test_transform(ours, folder, code):
    largest = float(difference(ours, folder, code).max())
    assert largest <= TRANSFORMS[code]


@pytest.mark.parametrize("code", WARPS)
def test_warp(ours, folder, code):
    share = float((difference(ours, folder, code) > 1).mean())
    assert share <= WARPS[code]
