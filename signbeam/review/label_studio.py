"""The queue as Label Studio tasks, and its JSON export as answers."""

import json
from collections.abc import Iterable, Iterator
from itertools import batched
from typing import Any
from xml.etree import ElementTree

from pydantic import BaseModel, TypeAdapter, ValidationError

from signbeam import storage
from signbeam.decisions import FLAGS
from signbeam.errors import SignbeamError
from signbeam.outputs import Output
from signbeam.reports.pictures import data_url
from signbeam.review.exchange import Answer, Task
from signbeam.review.sign_types import SignTypes
from signbeam.spreadsheets import read_text
from signbeam.storage import Location

MAX_BYTES = 1_000_000_000
# Tasks carry their pictures, so that Label Studio needs no storage set up. This many upload at once.
_TASKS_IN_FILE = 2000


class _Choices(BaseModel):
    choices: list[str] = []
    text: list[str] = []


class _Result(BaseModel):
    from_name: str = ""
    value: _Choices = _Choices()


class _Annotation(BaseModel):
    result: list[_Result]
    was_cancelled: bool = False


class _Data(BaseModel):
    item: str


class _Task(BaseModel):
    id: int | None = None
    data: _Data
    annotations: list[_Annotation] = []


def export_label_studio(output: Output, tasks: Iterable[Task], types: SignTypes) -> None:
    storage.write_bytes(output.staged("labeling-config.xml"), _config(types))
    for number, batch in enumerate(batched(tasks, _TASKS_IN_FILE, strict=False), 1):
        listed = [_task(task, types) for task in sorted(batch, key=lambda task: task.number)]
        storage.write_bytes(output.staged(f"tasks-{number:03}.json"), json.dumps(listed).encode())


def _config(types: SignTypes) -> bytes:
    view = ElementTree.Element("View")
    add = ElementTree.SubElement
    add(view, "Image", name="picture", value="$picture", maxHeight="320px", zoom="true")
    # The ticked choice may be far down a long list.
    add(view, "Text", name="guess", value="$guess")
    add(view, "Choices", name="flag", toName="picture", showInline="true").extend(
        ElementTree.Element("Choice", value=flag) for flag in FLAGS
    )
    add(view, "Filter", name="search", toName="label", minlength="1", placeholder="Search the types")
    choices = add(view, "Choices", name="label", toName="picture", showInline="true")
    for label, name in types.names.items():
        # Label Studio takes `$word` in a value for a field of the task. The alias is what an answer holds.
        shown = (label if name == label else f"{name} ({label})").replace("$", "\N{FULLWIDTH DOLLAR SIGN}")
        add(choices, "Choice", value="".join(filter(str.isprintable, shown)), alias=label)
    add(view, "TextArea", name="new_type", toName="picture", maxSubmissions="1", placeholder="Or name a new type")
    ElementTree.indent(view)
    return bytes(ElementTree.tostring(view, "utf-8")) + b"\n"


def _task(task: Task, types: SignTypes) -> dict[str, Any]:
    item = task.details
    data = {"item": task.key, "picture": data_url(task.picture or b""), "id": item["name"], "queue": item["kind"]}
    guess = {"from_name": "label", "to_name": "picture", "type": "choices", "value": {"choices": [item["guess"]]}}
    predictions = [{"model_version": "signbeam", "score": task.chances.get(item["guess"], 0), "result": [guess]}]
    data |= {"reason": item["reason"] or "", "guess": f"Best guess: {types.names.get(item['guess'], 'none')}"}
    return {"data": data, "predictions": predictions if item["guess"] else []}


def read_label_studio_answers(location: Location) -> Iterator[Answer]:
    """Only what a person submitted counts: never a prediction, a draft or a skipped task."""
    try:
        tasks = TypeAdapter(list[_Task]).validate_json(read_text(location, MAX_BYTES))
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        raise SignbeamError(
            f"{location}: is not Label Studio's export of signbeam's tasks ({'.'.join(map(str, fault['loc']))}: "
            f"{fault['msg']}). Export the project in the format JSON, not JSON-MIN."
        ) from error
    for number, task in enumerate(tasks, 1):
        place = f"{location}, task {task.id or number}"
        for annotation in task.annotations:
            given = {result.from_name: result.value.choices or result.value.text for result in annotation.result}
            # The guess comes ticked, so a typed name overrides it.
            labels, flags = given.get("new_type") or given.get("label") or [""], given.get("flag") or [""]
            if len(labels) > 1 or len(flags) > 1:
                raise SignbeamError(f"{place}: has more than one type or flag. Keep one of each.")
            if not annotation.was_cancelled and (labels[0].strip() or flags[0]):
                yield Answer(place, task.data.item, labels[0].strip(), flags[0])
