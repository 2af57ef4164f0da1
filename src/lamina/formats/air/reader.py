"""Reads an AIR file. Its IR is made at the call, when the shapes are known."""

from pathlib import Path

from lamina.formats.air.building import Builder
from lamina.formats.air.parsing import Parser
from lamina.formats.air.schema import ModelDef
from lamina.formats.importing.decoding import AIR, decoded, loading
from lamina.formats.model import LoadedModel


def read(path: Path) -> LoadedModel:
    """The model in a file, with all of its operators known to be supported."""
    parser = Parser(path, decoded(path, AIR, ModelDef, lambda x: x.graph and x.graph[0].op))
    with loading(path):
        graph = parser.main_graph()
    builder = Builder(path, graph, parser.weight_bytes)
    return LoadedModel(path, graph.ports, graph.output_names(), builder)
