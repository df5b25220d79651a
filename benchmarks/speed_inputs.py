"""The inputs of speed.py, made from the public data once and kept in its work folder."""

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from accuracy import saved

from signbeam.columns import rank_within
from signbeam.records import BOX, boxes

TURNED_ROWS = 50_000


def _kept(folder, make):
    if not (folder / "rows.parquet").exists():
        folder.mkdir(exist_ok=True)
        saved(make(), folder / "rows.parquet")
    return folder


def _pixels(data):
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)


def _jpeg(pixels):
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()


def _records(images, edges, **columns):
    return pa.table({"image": images, **dict(zip(BOX, np.rint(edges).astype(int).T.copy(), strict=True)), **columns})


def _repeat(table, rows):
    return table.take(np.arange(rows) % len(table))


def repeated(data, work, rows):
    return _kept(work / f"rows-{rows}", lambda: _repeat(pq.read_table(data / "gtsrb/test"), rows))


def _views(data, count):
    table = pq.read_table(data / "gtsrb/train")
    table = table.take(np.random.default_rng(0).permutation(len(table)))
    return table.filter(rank_within(np.unique(table["sign_id"].to_numpy(), return_inverse=True)[1]) < count)


def few_views(data, work):
    return _kept(work / "few-views", lambda: _views(data, 2))


def resized(data, work, side):
    def make():
        table = pq.read_table(data / "gtsrb/test")
        pictures = [_pixels(image) for image in table["image"].to_pylist()]
        scales = np.tile([(side / each.shape[1], side / each.shape[0]) for each in pictures], 2)
        return _records([_jpeg(cv2.resize(each, (side, side))) for each in pictures], boxes(table) * scales)

    return _kept(work / f"side-{side}", make)


def turned(data, work):
    """300 types to train on and to classify: GTSRB's, turned in seven steps. Round, plain signs give true twins."""

    def turn(table):
        images, labels = [], []
        for row, (image, label) in enumerate(zip(table["image"].to_pylist(), table["label"].to_pylist(), strict=True)):
            pixels, step = _pixels(image), row % (6 if label == "DE00" else 7)
            height, width, _ = pixels.shape
            rotation = cv2.getRotationMatrix2D((width / 2, height / 2), 360 / 7 * step, 1)
            images.append(_jpeg(cv2.warpAffine(pixels, rotation, (width, height), borderMode=cv2.BORDER_REPLICATE)))
            labels.append(f"{label}-{step}")
        signs = {"sign_id": table["sign_id"]} if "sign_id" in table.column_names else {}
        return _records(images, boxes(table), label=labels, **signs)

    return (
        _kept(work / "turned-train", lambda: turn(pq.read_table(data / "gtsrb/train"))),
        _kept(work / "turned-test", lambda: _repeat(turn(pq.read_table(data / "gtsrb/test")), TURNED_ROWS)),
    )


def panoramas(data, work):
    """Mosaics of GTSDB's street scenes, 8,160 x 4,000 pixels, with boxes along the horizon."""
    folder = work / "panoramas"

    def make():
        scenes = [cv2.imread(str(file)) for file in sorted((data / "raw/gtsdb").glob("*.jpg"))]
        mosaic = _jpeg(
            np.vstack([np.hstack([scenes[(row + at) % len(scenes)] for at in range(6)]) for row in range(5)])
        )
        rows = []
        for number in range(50):
            (folder / f"{number}.jpg").write_bytes(mosaic)
            for x, y, side in (
                np.random.default_rng(number).integers((0, 1500, 30), (7900, 2000, 200), (10, 3)).tolist()
            ):
                rows.append(dict(zip(BOX, (x, y, x + side, y + side), strict=True), image_uri=f"{number}.jpg"))
        return pa.Table.from_pylist(rows)

    return _kept(folder, make)
