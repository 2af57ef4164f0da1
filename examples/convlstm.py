"""A ConvLSTM watches shapes move, and learns to draw where they go next.

    pip install -e '.[examples]'
    python examples/convlstm.py --steps 400 --picture convlstm.png

In graph mode the loop over time, its gradient and Adam's update are one compiled call. Each
layer's state starts as None, and the layer makes its own zeros when it first sees a frame.
"""

import argparse

import numpy
from PIL import Image

import lamina as lm
from lamina import nn, ops

SEEN, AHEAD = 6, 5
"""A clip's frames: those that the network is shown, then those that it predicts."""


class ConvLSTMCell(nn.Cell):
    """An LSTM whose state is an image, and whose gates are one 3 x 3 convolution."""

    def __init__(self, inputs, channels):
        super().__init__()
        self.channels = channels
        self.gates = nn.Conv2d(inputs + channels, 4 * channels, 3, has_bias=True)

    def construct(self, x, state=None):
        if state is None:
            blank = ops.zeros((x.shape[0], self.channels, x.shape[2], x.shape[3]), x.dtype)
            state = (blank, blank)
        hidden, memory = state
        admit, keep, show, news = ops.chunk(self.gates(ops.cat((x, hidden), 1)), 4, 1)
        memory = ops.sigmoid(keep) * memory + ops.sigmoid(admit) * ops.tanh(news)
        return ops.sigmoid(show) * ops.tanh(memory), memory


class Forecaster(nn.Cell):
    """Maps frames (batch, time, height, width) to the next AHEAD, each drawn from the last."""

    def __init__(self, channels):
        super().__init__()
        self.lower = ConvLSTMCell(1, channels)
        self.upper = ConvLSTMCell(channels, channels)
        self.draw = nn.Conv2d(channels, 1, 1, has_bias=True)

    def construct(self, frames):
        lower, upper, predicted = None, None, []
        seen = frames.shape[1]
        for time in range(seen + AHEAD - 1):
            frame = frames[:, time : time + 1] if time < seen else predicted[-1]
            lower = self.lower(frame, lower)
            upper = self.upper(lower[0], upper)
            if time >= seen - 1:
                predicted.append(self.draw(upper[0]))
        return ops.cat(predicted, 1)


def moving_shapes(generator, count, size=32):
    """Clips of a disc and a square that bounce off the walls: the frames seen, and those ahead."""
    radius = size / 8
    room = size - 1 - 2 * radius
    # The axes are: shape, coordinate, clip, time.
    start = generator.uniform(0, room, (2, 2, count, 1))
    velocity = generator.uniform(-1.5, 1.5, (2, 2, count, 1))
    unfolded = start + velocity * numpy.arange(SEEN + AHEAD)
    centres = radius + abs((unfolded + room) % (2 * room) - room)
    disc, square = abs(numpy.indices((size, size))[:, None, None] - centres[..., None, None])
    distance = numpy.minimum(numpy.hypot(*disc), square.max(axis=0))
    clips = numpy.clip(radius - distance, 0, 1).astype(numpy.float32)
    return clips[:, :SEEN].copy(), clips[:, SEEN:].copy()


def training_step(net, learning_rate):
    """A Cell that learns from one batch, and returns its loss."""
    optimizer = nn.Adam(net.trainable_params(), learning_rate)
    return nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), optimizer).set_train()


def save_picture(path, seen, ahead, predicted):
    """A row for each clip as it is, and below it the prediction in orange."""
    truth = numpy.concatenate([seen, ahead], axis=1)[..., None] * [255, 255, 255]
    guess = numpy.concatenate([0 * seen, predicted.clip(0, 1)], axis=1)[..., None] * [255, 170, 60]
    borders = [(0, 0), (0, 0), (0, 0), (1, 0), (1, 0), (0, 0)]
    frames = numpy.pad(numpy.stack([truth, guess], axis=1), borders, constant_values=80)
    rows = frames.transpose(0, 1, 3, 2, 4, 5)
    pixels = rows.reshape(-1, rows.shape[3] * rows.shape[4], 3).astype(numpy.uint8)
    Image.fromarray(pixels.repeat(3, axis=0).repeat(3, axis=1)).save(path, "PNG")


def main(arguments=None):
    """Train and draw. Returns the error on new clips, and that of repeating the last frame."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=400, help="batches of 4 clips (400)")
    parser.add_argument("--channels", type=int, default=16, help="of each layer's state (16)")
    parser.add_argument("--size", type=int, default=32, help="a frame's side in pixels (32)")
    parser.add_argument("--picture", default="convlstm.png", help="the PNG file to write")
    options = parser.parse_args(arguments)
    if min(options.steps, options.channels) < 1 or options.size < 8:
        parser.error("--steps and --channels must be at least 1, and --size at least 8")

    lm.set_context(mode=lm.GRAPH_MODE)
    lm.set_seed(0)
    generator = numpy.random.default_rng(0)
    net = Forecaster(options.channels)
    step = training_step(net, nn.CosineDecayLR(0.001, 0.01, options.steps))
    for number in range(1, options.steps + 1):
        loss = step(*moving_shapes(generator, 4, options.size))
        if number == 1 or number % 50 == 0:
            print(f"step {number:4}  loss {float(loss):.4f}", flush=True)

    seen, ahead = moving_shapes(generator, 16, options.size)
    predicted = net(seen).asnumpy()
    error, standing_still = (((guess - ahead) ** 2).mean() for guess in (predicted, seen[:, -1:]))
    print(f"Error on new clips: {error:.4f}. Repeating the last frame gives {standing_still:.4f}.")
    try:
        save_picture(options.picture, seen[:3], ahead[:3], predicted[:3])
    except OSError as problem:
        parser.exit(2, f"Error: cannot write the picture: {problem}\n")
    print(f"Wrote {options.picture}")
    return error, standing_still


if __name__ == "__main__":
    main()
