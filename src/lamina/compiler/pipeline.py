"""Runs the passes in order."""

from dataclasses import dataclass

from lamina.compiler.groups import form_layer_groups
from lamina.compiler.planning import plan_addresses
from lamina.compiler.simplify import simplify
from lamina.compiler.subnets import divide_subnets
from lamina.compiler.target import Executable, Target
from lamina.ir import Function


@dataclass(frozen=True)
class Compiled:
    """A program at each stage, and its target code."""

    stages: dict[str, Function]
    executable: Executable


def run_passes(graph: Function, target: Target) -> dict[str, Function]:
    """The program at every stage, in order."""
    simplified = simplify(graph)
    subnets = divide_subnets(simplified, target)
    groups = form_layer_groups(subnets, target.hardware)
    return {
        "graph": graph,
        "simplified": simplified,
        "subnets": subnets,
        "groups": groups,
        "planned": plan_addresses(groups),
    }


def compile_for(graph: Function, target: Target) -> Compiled:
    """Take a traced function through every stage, to loaded code."""
    stages = run_passes(graph, target)
    return Compiled(stages, target.build(stages["planned"]))
