"""A small CNN learns scikit-learn's 8 x 8 handwritten digits, through `Model`.

    pip install -e '.[examples]'
    python examples/digits.py

A quarter of the 1,797 images are held out, and are used once, for the last line.
"""

import numpy
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import lamina as lm
from lamina import dataset, nn, train

EPOCHS, BATCH = 10, 32


def network():
    """Maps images (batch, 1, 8, 8) to the logits of the ten digits."""
    return nn.SequentialCell(
        nn.Conv2d(1, 16, 3),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.MaxPool2d(2, 2),
        nn.Flatten(),
        nn.Dropout(p=0.25),
        nn.Dense(32 * 4 * 4, 10),
    )


def datasets():
    """Batches to learn from, and the held-out images as one batch."""
    digits = load_digits()
    images = (digits.images[:, None] / 16).astype(numpy.float32)
    labels = digits.target.astype(numpy.int32)
    rows = train_test_split(numpy.arange(len(labels)), stratify=labels, random_state=0)
    learning, held_out = (dataset.NumpySlicesDataset((images[at], labels[at])) for at in rows)
    # A short last batch would need a compiled step of its own.
    return learning.batch(BATCH, drop_remainder=True), held_out.batch(len(held_out))


def main():
    """Train, and return the accuracy on the held-out images."""
    lm.set_context(mode=lm.GRAPH_MODE)
    lm.set_seed(0)
    learning, held_out = datasets()
    net = network()
    rate = nn.CosineDecayLR(0.0, 0.005, EPOCHS * len(learning))
    optimizer = nn.Adam(net.trainable_params(), rate)
    model = lm.Model(net, nn.CrossEntropyLoss(), optimizer, metrics={"accuracy"})
    model.train(EPOCHS, learning, callbacks=[train.LossMonitor(len(learning))])
    accuracy = model.eval(held_out)["accuracy"]
    print(f"Accuracy on {held_out.get_batch_size()} held-out digits: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
