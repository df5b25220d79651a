"""How one file's columns become a detection record's, and one schema for many files."""

import json
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from signbeam.errors import SignbeamError
from signbeam.records import BOX, IMAGE_ROOT, NAMES, NUMBERS, POINTER, RECORD_COLUMNS, RESULT
from signbeam.spreadsheets import column_key

_ADDED = {*RESULT.names, *POINTER.names, IMAGE_ROOT}
_RUN_MARKS = {"model_id", "content_hash", *POINTER.names}
_UUIDS = (pa.uuid(), pa.binary(16))
_PLAIN = {
    pa.large_string(): pa.string(),
    pa.string_view(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
}


@dataclass(frozen=True)
class Layout:
    sources: dict[str, str]  # the file's name for each column of the record
    schema: pa.Schema
    label_names: list[str] | None  # Hugging Face stores labels as indexes into these
    is_run: bool

    def conform(self, table: pa.Table, schema: pa.Schema, place: str) -> pa.Table:
        """The file's rows as records with exactly this schema."""
        columns = []
        for field in schema:
            try:
                columns.append(self._column(table, field))
            except pa.ArrowException as error:
                raise SignbeamError(
                    f"{place}: column {self.sources[field.name]!r} cannot be read as {field.type} ({error}). "
                    "Correct it, and give it one type in all the files."
                ) from error
        return pa.table(columns, schema)

    def _column(self, table: pa.Table, field: pa.Field) -> pa.ChunkedArray | pa.Array:
        if field.name not in self.sources:
            return pa.nulls(len(table), field.type)
        values = table[self.sources[field.name]]
        if field.name in ("image", "image_uri") and pa.types.is_struct(values.type):
            values = pc.struct_field(values, "bytes" if field.name == "image" else "path")
        if field.name in NAMES and values.type in _UUIDS:
            ids = values.cast(pa.binary(16)).to_pylist()
            values = pa.array([each and str(uuid.UUID(bytes=each)) for each in ids], pa.string())
        if field.name == "label" and self.label_names:
            values = pa.array(self.label_names).take(pc.if_else(pc.less(values, 0), None, values))
        if values.type != field.type and pa.types.is_dictionary(values.type):
            values = values.cast(values.type.value_type)
        return values if values.type == field.type else values.cast(field.type)


def layout_of(schema: pa.Schema, columns: Mapping[str, str], place: str) -> Layout:
    """`columns` gives the file's name for a record column, where that is not the usual one."""
    if any("\0" in field.name for field in schema):
        raise SignbeamError(f"{place}: a column's name holds a null character. Rename it, or copy the file again.")
    if len(set(schema.names)) < len(schema.names):
        repeated = next(name for name in schema.names if schema.names.count(name) > 1)
        raise SignbeamError(f"{place}: two columns are named {repeated!r}. Rename or drop one.")
    is_run = set(schema.names) >= _RUN_MARKS
    renamed = _record_names(schema.names, columns, place)
    label_names = _label_names(schema, renamed)
    sources: dict[str, str] = {}
    fields = []
    for field in schema:
        name = renamed.get(field.name)
        kind = _carried(field.type)
        if name:
            kind = pa.string() if name == "label" and label_names else _record_type(name, field, place)
        elif is_run and field.name in RESULT.names:
            if field.name == "content_hash":
                sources[field.name] = field.name  # It proves that the row's pointer still leads to its image.
            continue
        elif is_run and field.name in POINTER.names:
            name = field.name
        else:
            name = field.name
            # DuckDB and Spark match names in any case, so `Status` would hide `status`.
            while name.lower() in (*_ADDED, *RECORD_COLUMNS) or (name != field.name and name in schema.names):
                name = f"input_{name}"
        sources[name] = field.name
        fields.append(pa.field(name, kind, metadata=None if field.name in renamed else field.metadata))
    if "image" in sources and "image_uri" not in sources:
        image = schema.field(sources["image"]).type
        if pa.types.is_struct(image) and image.get_field_index("path") >= 0:
            sources["image_uri"] = sources["image"]
            fields.append(pa.field("image_uri", pa.string()))
    _check_complete(sources, schema, place)
    geo = (schema.metadata or {}).get(b"geo")
    return Layout(
        sources, pa.schema(fields, {b"geo": _without_extent(geo, place)} if geo else None), label_names, is_run
    )


def shared_schema(layouts: Sequence[tuple[str, Layout]]) -> pa.Schema:
    """A schema that holds every file's rows. A column that is numbers in one file and text in another is text."""
    fields: dict[str, tuple[str, pa.Field]] = {}
    metadata: dict[bytes, bytes] = {}
    spellings: dict[str, str] = {}
    for place, layout in layouts:
        for field in layout.schema:
            first, known = fields.setdefault(field.name, (place, field))
            if spellings.setdefault(field.name.lower(), field.name) != field.name:
                raise SignbeamError(
                    f"{place}: column {field.name!r} is also spelled {spellings[field.name.lower()]!r}. Rename one."
                )
            kind = _common_type(known.type, field.type)
            # A float cannot hold every long id.
            if field.name in NAMES and len({known.type, field.type} - {pa.null()}) > 1:
                kind = kind if pa.types.is_integer(kind) else pa.string()
            if kind is None:
                raise SignbeamError(
                    f"{place}: column {field.name!r} is {field.type}, but {known.type} in {first}. "
                    "Give it one type, or run the files separately."
                )
            fields[field.name] = first, known.with_type(kind)
        for key, value in (layout.schema.metadata or {}).items():
            if metadata.setdefault(key, value) != value:
                raise SignbeamError(
                    f"{place}: its GeoParquet columns or coordinate system differ from the other files'. "
                    "Convert them to one, or run the files separately."
                )
    return pa.schema([field for _, field in fields.values()], metadata or None)


def _common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    if first == second:
        return first
    kinds = [_plain(first), _plain(second)]
    try:
        return pa.unify_schemas([pa.schema({"": kind}) for kind in kinds], promote_options="permissive")[0].type
    except pa.ArrowException:
        return None if any(pa.types.is_nested(kind) or pa.types.is_binary(kind) for kind in kinds) else pa.string()


def _plain(kind: pa.DataType) -> pa.DataType:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return _PLAIN.get(kind, kind)


def _carried(kind: pa.DataType) -> pa.DataType:
    """The type in which a column passes through: Arrow cannot filter views, nor join categories past their index."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), _plain(kind), kind.ordered)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_carried(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.list_(kind.value_field.with_type(_carried(kind.value_type)))
    return _PLAIN.get(kind, kind)


def _record_names(names: list[str], columns: Mapping[str, str], place: str) -> dict[str, str]:
    renamed: dict[str, str] = {}
    for column in sorted(RECORD_COLUMNS, key=lambda column: column not in columns):
        free = [name for name in names if name not in renamed]
        for wanted in (columns.get(column, column), column):
            matches = [wanted] if wanted in free else [name for name in free if column_key(name) == column_key(wanted)]
            if len(matches) > 1:
                raise SignbeamError(
                    f"{place}: {' and '.join(map(repr, matches))} could each be the column `{column}`. "
                    f"Choose with --column {column}={matches[0]}."
                )
            if matches:
                renamed[matches[0]] = column
                break
    return renamed


def _record_type(column: str, field: pa.Field, place: str) -> pa.DataType:
    kind = _plain(field.type)
    numeric = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    remedy = f"Convert it, or name the right column with --column {column}=NAME."
    if column == "image":
        if pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0:
            kind = _plain(kind.field("bytes").type)
        if kind == pa.string():
            remedy = f"If it holds paths, add --column image_uri={field.name}."
        fits, wanted = kind == pa.binary(), "encoded image bytes"
    elif column in NUMBERS:
        fits, wanted = numeric, "numbers"
    elif column in NAMES:
        # Hive and Impala store text as plain bytes.
        kind = pa.string() if kind in (pa.binary(), *_UUIDS) else kind
        fits, wanted = kind == pa.string() or (numeric and column != "image_uri"), "text"
    else:
        return kind
    if not fits and kind != pa.null():
        raise SignbeamError(f"{place}: column {field.name!r} holds {field.type}, but should hold {wanted}. {remedy}")
    return pa.binary() if column == "image" else kind


def _check_complete(sources: Mapping[str, str], schema: pa.Schema, place: str) -> None:
    if "image" not in sources and "image_uri" not in sources:
        raise SignbeamError(
            f"{place}: has no `image` or `image_uri` column; its columns are {', '.join(schema.names[:30])}. "
            "Name the right one with --column image=NAME, or convert the data with `signbeam import`."
        )
    missing = [edge for edge in BOX if edge not in sources]
    if 0 < len(missing) < len(BOX):
        raise SignbeamError(
            f"{place}: has part of a box, but no {' or '.join(missing)}. Add the missing edges, "
            f"or name them as in --column {missing[0]}=NAME."
        )


def _label_names(schema: pa.Schema, renamed: Mapping[str, str]) -> list[str] | None:
    column = next((name for name, record_name in renamed.items() if record_name == "label"), None)
    if column is None or not pa.types.is_integer(schema.field(column).type):
        return None
    try:
        features = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
        return [str(name) for name in features[column]["names"]]
    except KeyError, TypeError, ValueError:
        return None


def _without_extent(geo: bytes, place: str) -> bytes:
    """Rows move between files, so what a GeoParquet file says of its own extent and shapes no longer holds."""
    try:
        description = json.loads(geo)
        for column in description["columns"].values():
            column.pop("bbox", None)
            column["geometry_types"] = []
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise SignbeamError(f"{place}: its GeoParquet metadata is damaged. Write the file again.") from error
    description.pop("creator", None)
    return json.dumps(description, sort_keys=True).encode()
