"""Makes a value of any fact's or input's type, with every field set."""

import msgspec


def filled(kind):
    """A value of this type with `secret` in every place that takes free text."""
    inspect = msgspec.inspect
    match kind:
        case inspect.StructType():
            tag = {kind.tag_field: kind.tag} if kind.tag else {}
            return tag | {field.encode_name: filled(field.type) for field in kind.fields}
        case inspect.UnionType():
            return filled(kind.types[0])
        case inspect.DictType():
            return {filled(kind.key_type): filled(kind.value_type)}
        case inspect.ListType():
            return [filled(kind.item_type)]
        case inspect.TupleType():
            return [filled(each) for each in kind.item_types]
        case inspect.LiteralType():
            return kind.values[-1]
        case inspect.IntType():
            return max(1, kind.ge or 1)
    return True if isinstance(kind, inspect.BoolType) else "secret"
