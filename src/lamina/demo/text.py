"""The training text: Python's own help topics, which every installation has."""

from pydoc_data.topics import topics

import numpy
from numpy.typing import NDArray

Tokens = NDArray[numpy.int32]

_SHORTEST_PARAGRAPH = 100
_LEAST_SHARE_OF_LETTERS = 0.72


def help_text() -> str:
    """The topics' prose on one line, without their tables, grammar rules and repeats."""
    paragraphs = (
        " ".join(paragraph.split())
        for _, topic in sorted(topics.items())
        for paragraph in topic.split("\n\n")
    )
    return " ".join(dict.fromkeys(filter(_is_prose, paragraphs)))


def _is_prose(paragraph: str) -> bool:
    letters = sum(map(str.isalpha, paragraph))
    is_long = len(paragraph) >= _SHORTEST_PARAGRAPH
    return is_long and paragraph.isascii() and letters >= _LEAST_SHARE_OF_LETTERS * len(paragraph)


class Corpus:
    """A text as tokens, one for each character."""

    def __init__(self, text: str) -> None:
        self.alphabet = "".join(sorted(set(text)))
        self.tokens = self.encode(text)

    def encode(self, text: str) -> Tokens:
        """Each character's place in the alphabet."""
        return numpy.array([self.alphabet.index(character) for character in text], numpy.int32)

    def decode(self, tokens: list[int]) -> str:
        """The inverse of `encode`."""
        return "".join(self.alphabet[token] for token in tokens)

    def batch(
        self, generator: numpy.random.Generator, rows: int, length: int
    ) -> tuple[Tokens, Tokens]:
        """Random stretches of the text, and the same stretches one character on."""
        starts = generator.integers(len(self.tokens) - length, size=(rows, 1))
        places = starts + numpy.arange(length)
        return self.tokens[places], self.tokens[places + 1]
