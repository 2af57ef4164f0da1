"""Checks protobuf graphs against ONNX's schemas and our converters, and makes Graphs of them."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from hashlib import sha256
from typing import Any, NamedTuple

import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, OperatorSetIdProto
from onnx.defs import OpSchema

from lamina.formats.importing import limits
from lamina.formats.importing.converters import Converter
from lamina.formats.importing.limits import LimitError, ModelError
from lamina.formats.importing.unsupported import Unsupported
from lamina.formats.onnx.graphs import Definition, Graph, Node
from lamina.formats.onnx.operators import CONVERTERS, DEFINED_CHOICES, RANDOM_FUNCTIONS
from lamina.formats.onnx.tensors import TensorReader, element_dtype, text
from lamina.ir import Array

NEWEST_OPSET = 29
_Attributes = Mapping[str, AttributeProto]


class _Scope(NamedTuple):
    opsets: Mapping[str, int]
    arguments: _Attributes
    """The attributes of the function call that is being expanded."""
    depth: int


class _Operator(NamedTuple):
    schema: OpSchema
    types: Mapping[str, int]
    required: frozenset[str]
    defaults: _Attributes


@lru_cache(maxsize=1024)
def _operator(domain: str, name: str, opset: int) -> _Operator | None:
    try:
        schema = onnx.defs.get_schema(name, opset, domain)
    except onnx.defs.SchemaError:
        return None
    known: Mapping[str, Any] = schema.attributes
    return _Operator(
        schema,
        {key: each.type.value for key, each in known.items()},
        frozenset(key for key, each in known.items() if each.required),
        {key: each.default_value for key, each in known.items() if each.default_value.type},
    )


def _domain(field: str) -> str:
    return "" if field == "ai.onnx" else text(field)


def opsets_of(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    """The version of each domain."""
    opsets = {_domain(each.domain): each.version for each in imports}
    newest = min(NEWEST_OPSET, onnx.defs.onnx_opset_version())
    if opsets.get("", 0) > newest:
        raise ModelError(
            f"it uses opset {opsets['']}, and the newest that is supported is {newest}",
            "export it for an older opset, or upgrade Lamina and onnx",
        )
    return {domain: version for domain, version in opsets.items() if 0 < version < 2**31}


class Parser:
    """Reads graphs, and gathers all that they use which is not supported."""

    def __init__(self, tensors: TensorReader, functions: Iterable[FunctionProto] = ()) -> None:
        self._unsupported = Unsupported()
        """For each thing that is lacking, those that use it."""
        self._tensors = tensors
        self._functions = {(_domain(f.domain), f.name, f.overload): f for f in functions}
        self._expanded: dict[tuple[Any, ...], Graph] = {}
        self._node_count = 0

    def main_graph(self, proto: GraphProto, opsets: Mapping[str, int]) -> Graph:
        return self._graph(proto, _Scope(opsets, {}, 0))

    def definition(
        self, proto: FunctionProto, call: NodeProto, schema: OpSchema, opset: int
    ) -> Graph:
        """The body that ONNX gives one of its own operators, with the outputs that are used."""
        used = [name for name, own in zip(proto.output, call.output, strict=False) if own]
        proto.output[:] = used
        defaults = {key: each.default_value for key, each in schema.attributes.items()}
        given = {each.name: each for each in call.attribute}
        arguments = {key: each for key, each in (defaults | given).items() if each.type}
        graph = self._function(proto, _Scope({"": opset}, arguments, 0))
        self.check_support()
        return graph

    def lacks(self, what: str, user: str) -> None:
        """Note something that `check_support` will report."""
        self._unsupported.add(what, user)

    def check_support(self) -> None:
        """Refuse all that is lacking, at once."""
        self._unsupported.refuse(
            "export the model without these, or cut it before them with onnx.utils.extract_model"
        )

    def _graph(self, proto: GraphProto, scope: _Scope) -> Graph:
        constants = {text(each.name): self._tensors.dense(each) for each in proto.initializer}
        for each in proto.sparse_initializer:
            constants[text(each.values.name)] = self._tensors.sparse(each)
        # Older files list their weights among the inputs.
        inputs = [text(each.name) for each in proto.input if each.name not in constants]
        outputs = [text(each.name) for each in proto.output]
        return self._body(inputs, outputs, constants, proto.node, scope)

    def _function(self, proto: FunctionProto, call: _Scope) -> Graph:
        defaults = {each.name: each for each in proto.attribute_proto}
        opsets = {**call.opsets, **opsets_of(proto.opset_import)}
        scope = _Scope(opsets, {**defaults, **call.arguments}, call.depth)
        inputs, outputs = [*map(text, proto.input)], [*map(text, proto.output)]
        return self._body(inputs, outputs, {}, proto.node, scope).closed()

    def _body(
        self,
        inputs: list[str],
        outputs: list[str],
        constants: dict[str, Array],
        protos: Any,
        scope: _Scope,
    ) -> Graph:
        self._node_count += len(protos)
        _check_size(self._node_count, scope.depth)
        inner = scope._replace(depth=scope.depth + 1)
        nodes = [self._node(proto, at, inner) for at, proto in enumerate(protos, 1)]
        graph = Graph(inputs, outputs, constants, nodes)
        _check_size(graph.size, graph.depth - 1)
        return graph

    def _node(self, proto: NodeProto, number: int, scope: _Scope) -> Node:
        domain, name = _domain(proto.domain), text(proto.op_type)
        inputs, outputs = _without_absent_end(proto.input), _without_absent_end(proto.output)
        title = text(proto.name) or next(filter(None, outputs), "")
        node = Node(f"node {title!r} ({name})", number, inputs, outputs, {})
        given = _resolved(proto.attribute, scope.arguments)
        function = self._functions.get((domain, name, proto.overload))
        if function is not None:
            node.meaning = self._call(function, node, scope._replace(arguments=given))
            return node
        opset = scope.opsets.get(domain, 0)
        known = _operator(domain, name, opset) if opset else None
        converter = None if domain else CONVERTERS.get(name)
        if converter and opset < converter.since:
            known = None
        if known is None or not (converter or _is_defined(known.schema)):
            full_name = f"{domain}.{name}" if domain else name
            is_elsewhere = known is None and not domain
            self.lacks(full_name + f" in opset {opset}" * is_elsewhere, f"node {title!r}")
            for each in given.values():
                if each.type == AttributeProto.GRAPH:
                    self._graph(each.g, scope)
            return node
        _check_schema(node, given, known)
        node.schema = known.schema
        if converter:
            node.meaning = converter
            self._pass_attributes(node, converter, given, known, scope)
            return node
        node.meaning = self._defined(node, known.schema, given, scope)
        node.outputs = [*filter(None, outputs)]
        return node

    def _defined(
        self, node: Node, schema: OpSchema, given: _Attributes, scope: _Scope
    ) -> Definition:
        names = _numbered("x", node.inputs), _numbered("y", node.outputs)
        call = onnx.helper.make_node(schema.name, *names, domain=schema.domain)
        for name, attribute in given.items():
            call.attribute.append(attribute)
            call.attribute[-1].name = name
            value = self._value(attribute, scope)
            if name in DEFINED_CHOICES and value not in DEFINED_CHOICES[name]:
                self.lacks(f"{name}={value!r:.60}", node.label)
        main_opset = scope.opsets.get("", onnx.defs.onnx_opset_version())
        return Definition(call.SerializeToString(), scope.opsets[schema.domain], main_opset)

    def _call(self, function: FunctionProto, node: Node, scope: _Scope) -> Graph:
        if len(node.inputs) > len(function.input) or len(node.outputs) > len(function.output):
            raise ModelError(f"{node.label} has more inputs or outputs than its function")
        arguments = [
            (name, sha256(each.SerializeToString()).digest())
            for name, each in scope.arguments.items()
        ]
        key = (function.domain, function.name, function.overload, *arguments)
        if key not in self._expanded:
            self._expanded[key] = self._function(function, scope)
        return self._expanded[key]

    def _pass_attributes(
        self, node: Node, converter: Converter, given: _Attributes, known: _Operator, scope: _Scope
    ) -> None:
        for name, attribute in {**known.defaults, **given}.items():
            default = known.defaults.get(name)
            try:
                value = self._value(attribute, scope)
                if name == "to":
                    element_dtype(value)
                if name in converter.parameters:
                    choices = converter.choices(name)
                    is_supported = not choices or value in choices
                    node.attributes[name] = bool(value) if choices == (0, 1) else value
                else:
                    is_supported = default is not None and value == self._value(default, scope)
            except ModelError as error:
                if attribute.type == AttributeProto.GRAPH:
                    raise
                self.lacks(error.problem, node.label)
                continue
            if not is_supported:
                self.lacks(f"{name}={value!r:.60}", node.label)
        special = {"opset": scope.opsets[""], "outputs": len(node.outputs)}
        node.attributes |= {key: special[key] for key in special if key in converter.parameters}

    def _value(self, attribute: AttributeProto, scope: _Scope) -> Any:
        match attribute.type:
            case AttributeProto.GRAPH:
                return self._graph(attribute.g, scope)
            case AttributeProto.TENSOR:
                return self._tensors.dense(attribute.t)
            case AttributeProto.SPARSE_TENSOR:
                return self._tensors.sparse(attribute.sparse_tensor)
            case AttributeProto.STRING:
                return text(attribute.s)
            case AttributeProto.STRINGS:
                return [*map(text, attribute.strings)]
            case AttributeProto.TYPE_PROTO:
                return None
        return onnx.helper.get_attribute_value(attribute)


def _without_absent_end(names: Iterable[str]) -> list[str]:
    kept = [*map(text, names)]
    while kept and not kept[-1]:
        kept.pop()
    return kept


def _numbered(prefix: str, names: list[str]) -> list[str]:
    return [name and f"{prefix}{at}" for at, name in enumerate(names)]


def _resolved(attributes: Iterable[AttributeProto], arguments: _Attributes) -> _Attributes:
    """In a function, an attribute may stand for one of the call's, and is absent if that is."""
    pairs = [
        (text(each.name), arguments.get(each.ref_attr_name) if each.ref_attr_name else each)
        for each in attributes
    ]
    return {name: attribute for name, attribute in pairs if attribute is not None}


def _is_defined(schema: Any) -> bool:
    has_body = schema.has_function or schema.has_context_dependent_function
    return has_body and schema.name not in RANDOM_FUNCTIONS


def _check_schema(node: Node, given: _Attributes, known: _Operator) -> None:
    schema = known.schema
    for what, count, least, most in [
        ("inputs", len(node.inputs), schema.min_input, schema.max_input),
        ("outputs", len(node.outputs), schema.min_output, schema.max_output),
    ]:
        if not least <= count <= most:
            raise ModelError(f"{node.label} has {count} {what}, and needs from {least} to {most}")
    for name in known.required - given.keys():
        raise ModelError(f"{node.label} lacks its attribute {name!r}")
    for name, attribute in given.items():
        if name not in known.types:
            raise ModelError(f"{node.label} has the attribute {name!r}, which its opset lacks")
        if attribute.type != known.types[name]:
            needed = AttributeProto.AttributeType.Name(known.types[name])
            raise ModelError(f"the attribute {name!r} of {node.label} must be of type {needed}")


def _check_size(node_count: int, depth: int) -> None:
    if depth > limits.DEEPEST_NESTING:
        raise LimitError(
            f"its subgraphs and functions nest more than {limits.DEEPEST_NESTING} deep, "
            "or a function calls itself"
        )
    if node_count > limits.MOST_NODES:
        raise LimitError(f"it has more than {limits.MOST_NODES:,} nodes, with functions expanded")
