"""Protobuf message classes, built at run time from a table. No protoc step is needed.

The table maps each message's name to its fields, separated by semicolons or new lines::

    build_messages("example", {
        "Graph": "1 name string; 2 node* Graph.Node; 3 sizes* int64 packed",
        "Graph.Node": "1 kind enum; 2 attributes map<string,Value>",
        "Value": "1 whole int64 oneof=value; 2 text bytes oneof=value",
    })

A field is `NUMBER NAME TYPE [OPTION]`. A `*` after the name makes it repeated, and a `!` required.
The type is a scalar type, `enum` (a plain integer, so that unknown members survive), a message's
full name, or `map<KEY,VALUE>`. The option is `packed`, `unpacked` or `oneof=NAME`. A dotted message
name is nested in the message before the dot, which must come earlier in the table.
"""

import re
from collections.abc import Mapping
from typing import Any, Literal

_FIELD = re.compile(
    r"(?P<number>\d+) (?P<name>\w+)(?P<mark>[*!]?) "
    r"(?:map<(?P<key>\w+), ?(?P<value>[\w.]+)>|(?P<type>[\w.]+))"
    r"(?: (?P<packing>packed|unpacked)| oneof=(?P<oneof>\w+))?"
)
_LABELS = {"": "LABEL_OPTIONAL", "*": "LABEL_REPEATED", "!": "LABEL_REQUIRED"}


def build_messages(
    package: str, table: Mapping[str, str], syntax: Literal["proto2", "proto3"] = "proto2"
) -> dict[str, Any]:
    """The classes by name. They have a pool of their own, and so clash with no other library's."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(
        name=f"{package}.proto", package=package, syntax=syntax
    )
    messages: dict[str, Any] = {}
    for name, fields in table.items():
        outer, _, own_name = name.rpartition(".")
        siblings = messages[outer].nested_type if outer else file.message_type
        messages[name] = siblings.add(name=own_name)
        for text in filter(str.strip, re.split(r"[;\n]", fields)):
            _add_field(messages[name], " ".join(text.split()), package, table)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {
        name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{package}.{name}"))
        for name in table
    }


def _add_field(message: Any, text: str, package: str, table: Mapping[str, str]) -> None:
    parts = _FIELD.fullmatch(text)
    if parts is None:
        raise ValueError(f"{message.name} has the field {text!r}, not NUMBER NAME TYPE [OPTION]")
    field = message.field.add(
        name=parts["name"], number=int(parts["number"]), label=_LABELS[parts["mark"]]
    )
    if parts["key"]:
        entry = message.nested_type.add(name=field.name.title().replace("_", "") + "Entry")
        entry.options.map_entry = True
        _add_field(entry, f"1 key {parts['key']}", package, table)
        _add_field(entry, f"2 value {parts['value']}", package, table)
        field.label, field.type = field.LABEL_REPEATED, field.TYPE_MESSAGE
        field.type_name = entry.name
    elif parts["type"] in table:
        field.type, field.type_name = field.TYPE_MESSAGE, f".{package}.{parts['type']}"
    else:
        scalar = "int32" if parts["type"] == "enum" else parts["type"]
        field.type = field.Type.Value(f"TYPE_{scalar.upper()}")
    if parts["packing"]:
        field.options.packed = parts["packing"] == "packed"
    if parts["oneof"]:
        if parts["oneof"] not in [each.name for each in message.oneof_decl]:
            message.oneof_decl.add(name=parts["oneof"])
        field.oneof_index = [each.name for each in message.oneof_decl].index(parts["oneof"])
