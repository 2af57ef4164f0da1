"""Input pipelines: read rows, then map, shuffle and batch them."""

from lamina.dataset import config, transforms, vision
from lamina.dataset._batching import BatchInfo
from lamina.dataset._dataset import Dataset
from lamina.dataset._dataset import zip_datasets as zip
from lamina.dataset._image_files import (
    Cifar10Dataset,
    Cifar100Dataset,
    FashionMnistDataset,
    ImageFolderDataset,
    MnistDataset,
)
from lamina.dataset._randomness import row_generator
from lamina.dataset._samplers import (
    DistributedSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    SubsetSampler,
    WeightedRandomSampler,
)
from lamina.dataset._user_data import GeneratorDataset, NumpySlicesDataset

__all__ = [
    "BatchInfo",
    "Cifar10Dataset",
    "Cifar100Dataset",
    "Dataset",
    "DistributedSampler",
    "FashionMnistDataset",
    "GeneratorDataset",
    "ImageFolderDataset",
    "MnistDataset",
    "NumpySlicesDataset",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "SubsetRandomSampler",
    "SubsetSampler",
    "WeightedRandomSampler",
    "config",
    "row_generator",
    "transforms",
    "vision",
    "zip",
]
