"""ResNet-18 from `nn` layers names what a photograph shows.

    pip install -e '.[examples]'
    python examples/resnet18.py photo.jpg

The weights are timm/resnet18.a1_in1k from the Hugging Face hub (47 MB, downloaded once). Without
a file, it looks at the two photographs that come with scikit-learn.
"""

import argparse
import json
from importlib.resources import files
from pathlib import Path

import numpy

import lamina as lm
from lamina import nn, ops
from lamina.dataset import transforms, vision
from lamina.errors import LaminaError

WEIGHTS = ("timm/resnet18.a1_in1k", "model.safetensors")
# timm's repository does not name ImageNet's classes. This one does, in the same order.
CLASS_NAMES = ("microsoft/resnet-50", "config.json")
# What PyTorch calls the Parameters of a batch norm.
TORCH_NAMES = {
    "gamma": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}


def convolution(inputs, outputs, size, stride=1):
    """Padded equally on both sides. The default, "same", would shift a strided result."""
    return nn.Conv2d(inputs, outputs, size, stride, pad_mode="pad", padding=size // 2)


class Residual(nn.Cell):
    """Two convolutions, added to the input. With more channels, the image is halved."""

    def __init__(self, inputs, outputs):
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.conv1, self.bn1 = convolution(inputs, outputs, 3, stride), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = convolution(outputs, outputs, 3), nn.BatchNorm2d(outputs)
        self.downsample = nn.Identity()
        if stride > 1:
            shrink = convolution(inputs, outputs, 1, stride)
            self.downsample = nn.SequentialCell(shrink, nn.BatchNorm2d(outputs))

    def construct(self, x):
        inner = ops.relu(self.bn1(self.conv1(x)))
        return ops.relu(self.bn2(self.conv2(inner)) + self.downsample(x))


class ResNet18(nn.Cell):
    """Maps images (batch, 3, height, width) to the logits of ImageNet's 1,000 classes."""

    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = convolution(3, 64, 7, 2), nn.BatchNorm2d(64)
        self.pool = nn.MaxPool2d(3, 2, pad_mode="pad", padding=1)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.SequentialCell(Residual(inputs, outputs), Residual(outputs, outputs))
            for inputs, outputs in [(64, 64), (64, 128), (128, 256), (256, 512)]
        )
        self.fc = nn.Dense(512, 1000)

    def construct(self, x):
        x = self.pool(ops.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(x.mean(axis=(2, 3)))


def torch_name(name):
    """PyTorch's name for one of our Parameters."""
    layer, _, role = name.rpartition(".")
    return f"{layer}.{TORCH_NAMES.get(role, role)}"


def load_model(path):
    """The ResNet18 with the weights in a safetensors file of timm's or torchvision's."""
    net, saved = ResNet18(), lm.load_checkpoint(path)
    for name, parameter in net.parameters_and_names():
        parameter.set_data(saved[torch_name(name)])
    return net


def read_image(path):
    """The middle of a picture as an array (3, 224, 224), prepared as in the weights' training."""
    prepare = transforms.Compose(
        [
            vision.Decode(to_pil=True),
            vision.Resize(235, vision.Inter.BICUBIC),
            vision.CenterCrop(224),
            vision.ToTensor(),
            vision.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225], is_hwc=False),
        ]
    )
    return prepare(numpy.fromfile(path, numpy.uint8))


def main(arguments=None):
    """Print the three likeliest classes of each picture."""
    from huggingface_hub import hf_hub_download

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pictures", nargs="*", type=Path, help="JPEG or PNG files")
    paths = parser.parse_args(arguments).pictures or [
        files("sklearn.datasets.images") / name for name in ("china.jpg", "flower.jpg")
    ]
    try:
        net = lm.jit(load_model(hf_hub_download(*WEIGHTS)))
        names = json.loads(Path(hf_hub_download(*CLASS_NAMES)).read_bytes())["id2label"]
    except OSError as error:
        parser.exit(2, f"Error: the hub did not give the model: {error}\n")
    for path in paths:
        try:
            image = read_image(path)
        except (OSError, LaminaError) as error:
            parser.exit(2, f"Error: cannot read {path}: {error}\n")
        chances = ops.softmax(net(image[None])[0]).asnumpy()
        print(path.name)
        for index in numpy.argsort(-chances)[:3]:
            print(f"  {chances[index]:6.1%}  {names[str(index)]}")


if __name__ == "__main__":
    main()
