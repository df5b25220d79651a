"""Accuracy, reliability and updates on the public test splits, with default flags throughout.

    python benchmarks/accuracy.py ../shared/data WORK [PART...]

Models stay in WORK, so a second run trains nothing again.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import signbeam
from signbeam.images import decode, encode_jpeg
from signbeam.records import FALSE_DETECTION, with_column

# Belgian types that no GTSRB type resembles in meaning and picture. Model-labelled, from the types' names.
FOREIGN = [f"BE{code:02}" for code in (1, 9, 12, 14, 18, 20, 23, 24, 26, 27, 29, 30, 33, *range(38, 61))]


def command(*arguments):
    subprocess.run([sys.executable, "-m", "signbeam", *map(str, arguments)], check=True, stdout=sys.stderr)


def saved(table, path):
    if not path.exists():
        pq.write_table(table, path, row_group_size=1000)
    return path


def without(table, labels):
    return table.filter(~pc.field("label").isin(labels))


def some_types(table, count, seed):
    return np.random.default_rng(seed).permutation(sorted(table["label"].unique().to_pylist()))[:count].tolist()


def five_types(data, work):
    """A BTSC model that lacks five types, and their training crops."""
    train = pq.read_table(data / "btsc/train")
    added = some_types(train, 5, 0)
    command("train", saved(without(train, added), work / "less-five.parquet"), "--model", work / "btsc-less-five")
    return work / "btsc-less-five", saved(train.filter(pc.field("label").isin(added)), work / "five.parquet")


def shares(model, table):
    results = signbeam.load_model(model).classify_table(table)
    statuses = results["status"].to_numpy()
    right = pc.equal(results["predicted_label"], results["label"]).to_numpy()
    classified = statuses == "classified"
    precision = f"{right[classified].mean():.3%}" if classified.any() else "none"
    return (
        f"{len(table):,} crops: best guess right {right.mean():.2%}, classified {classified.mean():.2%} "
        f"(right {precision}), unreliable {(statuses == 'unreliable').mean():.2%}, "
        f"false_detection {(statuses == FALSE_DETECTION).mean():.2%}"
    )


def pixels(table):
    return [decode(image) for image in table["image"].to_pylist()]


def swapped(table, channels):
    images = [encode_jpeg(each[..., channels], 98) for each in pixels(table)]
    return with_column(table, "image", pa.array(images))


def blurred(table):
    """Each image shrunk to between 8 and 18 pixels, and back."""
    images, sides = pixels(table), np.random.default_rng(0).integers(8, 19, len(table)).tolist()
    small = (
        cv2.resize(each, (side, side), interpolation=cv2.INTER_AREA) for each, side in zip(images, sides, strict=True)
    )
    again = [encode_jpeg(cv2.resize(each, image.shape[1::-1]), 90) for each, image in zip(small, images, strict=True)]
    return with_column(table, "image", pa.array(again))


def mislabelled(table, share, whole_signs):
    """Crops get any other type. Whole signs get the next in the catalogue, which is often a look-alike."""
    random, (labels, types) = np.random.default_rng(0), np.unique(table["label"].to_numpy(), return_inverse=True)
    units = np.unique(table["sign_id"].to_numpy(), return_inverse=True)[1] if whole_signs else np.arange(len(table))
    steps = (random.random(len(table)) < share) * (1 if whole_signs else random.integers(1, len(labels), len(table)))
    return with_column(table, "label", pa.array(labels[(types + steps[units]) % len(labels)]))


def swapped_with_signs(table, share):
    """That share of the false detections, and as many signs, take each other's labels."""
    random, labels = np.random.default_rng(0), table["label"].to_numpy()
    clutter, signs = (random.permutation(np.flatnonzero((labels == FALSE_DETECTION) == kind)) for kind in (True, False))
    pairs = np.array([each[: int(share * len(clutter))] for each in (clutter, signs)])
    labels[pairs] = labels[pairs[::-1]]
    return with_column(table, "label", pa.array(labels))


def askew(table):
    """Each image turned by 20 to 45 degrees, either way."""
    random, images = np.random.default_rng(0), []
    for image in pixels(table):
        size, degrees = image.shape[1::-1], random.choice([-1, 1]) * random.uniform(20, 45)
        turn = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), degrees, 1)
        images.append(encode_jpeg(cv2.warpAffine(image, turn, size, borderMode=cv2.BORDER_REPLICATE), 98))
    return with_column(table, "image", pa.array(images))


def few_of_each(table, count):
    labels = table["label"].to_pandas().sample(frac=1, random_state=0)
    return table.take(labels.groupby(labels).head(count).index.to_numpy())


def blue_and_other_types(table):
    """A type is blue when the middle of its crops holds a quarter more blue than red."""
    labels = table["label"].to_numpy()
    middles = np.array([cv2.resize(each, (3, 3), interpolation=cv2.INTER_AREA)[1, 1] for each in pixels(table)]) + 8.0
    blueness = np.log(middles[:, 2] / middles[:, 0])
    blue = [label for label in set(labels) if blueness[labels == label].mean() > np.log(1.25)]
    return table.filter(pc.field("label").isin(blue)), without(table, blue)


class Benchmark:
    def __init__(self, data, work):
        self.data, self.work = data, work

    def read(self, name):
        return pq.read_table(self.data / name)

    def train(self, name, *inputs, recipe="default"):
        command("train", *(self.data / each for each in inputs), "--model", self.work / name, "--recipe", recipe)
        return self.work / name

    def test(self, model, split):
        report = self.work / f"{model.name}-evaluation"
        command("evaluate", self.data / split, "--model", model, "--output", report, "--overwrite")
        error = json.loads((report / "metrics.json").read_text())["calibration_error"]
        print(f"{model.name} on {split}, {shares(model, self.read(split))}, calibration error {error:.2%}")

    def test_detector(self, model):
        detections = self.read("gtsdb/detector-test")
        print(
            f"{model.name} on false detections,", shares(model, detections.filter(pc.field("label") == FALSE_DETECTION))
        )
        print(f"{model.name} on the detector's signs,", shares(model, without(detections, [FALSE_DETECTION])))

    def test_foreign(self, model):
        strangers = self.read("btsc/test").filter(pc.field("label").isin(FOREIGN))
        print(f"{model.name} on Belgian types that it lacks,", shares(model, strangers))
        print(f"{model.name} on those as signs,", self.fused(model, "btsc/test", strangers))

    def fused(self, model, split, strangers):
        """The whole split is one survey, since fusion looks at how often a run doubts each guess."""
        run, folder = (self.work / f"{model.name}-{part}" for part in ("run", "signs"))
        command("classify", self.data / split, "--model", model, "--output", run, "--overwrite")
        command("inventory", run, "--output", folder, "--overwrite")
        signs = pq.read_table(folder / "signs.parquet").filter(pc.field("sign_id").isin(strangers["sign_id"].unique()))
        total, classified = len(strangers["sign_id"].unique()), signs["status"].to_pylist().count("classified")
        return f"{classified} of {total} classified, {total - len(signs)} dropped"

    def gtsrb(self):
        self.test(model := self.train("gtsrb", "gtsrb/train"), "gtsrb/test")
        self.test_detector(model)
        self.test_foreign(model)

    def btsc(self):
        self.test(self.train("btsc", "btsc/train"), "btsc/test")

    def false(self):
        self.test(model := self.train("gtsrb-false", "gtsrb/train", "gtsdb/false-train"), "gtsrb/test")
        self.test_detector(model)
        self.test_foreign(model)
        print(f"{model.name} on signs turned askew,", shares(model, askew(self.read("gtsrb/test"))))
        self.test(model := self.train("btsc-false", "btsc/train", "gtsdb/false-train"), "btsc/test")
        self.test_detector(model)

    def unknown(self):
        """Five fifths that leave every type out once, and two more draws."""
        train, test = self.read("btsc/train"), self.read("btsc/test")
        types = some_types(train, None, 0)
        draws = {
            f"part-{index}": part.tolist() for index, part in enumerate(np.split(np.array(types), [12, 24, 36, 49]))
        }
        draws |= {f"draw-{seed}": some_types(train, 12, seed) for seed in (1, 2)}
        for name, left_out in draws.items():
            model = self.train(f"btsc-{name}", saved(without(train, left_out), self.work / f"{name}.parquet"))
            strangers = test.filter(pc.field("label").isin(left_out))
            print(f"{model.name} on the types left out,", shares(model, strangers))
            print(f"{model.name} on those as signs,", self.fused(model, "btsc/test", strangers))
            print(f"{model.name} on the others,", shares(model, without(test, left_out)))

    def quarters(self):
        """How well the expected review load holds for other signs of the very same survey."""
        train = self.read("gtsrb/train")
        signs = np.random.default_rng(0).permutation(sorted(train["sign_id"].unique().to_pylist()))
        for index, quarter in enumerate(np.array_split(signs, 4)):
            held = pc.field("sign_id").isin(quarter.tolist())
            model = self.train(
                f"gtsrb-quarter-{index}", saved(train.filter(~held), self.work / f"less-{index}.parquet")
            )
            expected = signbeam.load_model(model).members[0].expected["review_share"]
            print(f"{model.name} expects {expected:.2%} unreliable. On its quarter,", shares(model, train.filter(held)))

    def hues(self):
        """Test crops with their channels swapped stand in for known figures in other colours."""
        for name in ("gtsrb", "btsc"):
            model, test = self.train(name, f"{name}/train"), self.read(f"{name}/test")
            blue, others = blue_and_other_types(test)
            print(f"{name} on blue types turned green,", shares(model, swapped(blue, [0, 2, 1])))
            print(f"{name} on blue types turned orange,", shares(model, swapped(blue, [2, 1, 0])))
            print(f"{name} on the others with red turned blue,", shares(model, swapped(others, [2, 1, 0])))

    def imperfect(self):
        """Training data with wrong labels, with blur, or with far more or far less clutter than signs."""
        for name in ("gtsrb", "btsc"):
            for kind, whole_signs in (("crops", False), ("signs", True)):
                table = mislabelled(self.read(f"{name}/train"), 0.03, whole_signs)
                source = saved(table, self.work / f"{name}-wrong-{kind}.parquet")
                self.test(self.train(source.stem, source), f"{name}/test")
        train, test = (
            saved(blurred(self.read(f"gtsrb/{each}")), self.work / f"blurred-{each}.parquet")
            for each in ("train", "test")
        )
        self.test(self.train("gtsrb-blurred", train), test)
        for count in (1, 15):
            source = saved(few_of_each(self.read("gtsrb/train"), count), self.work / f"few-{count}.parquet")
            self.test(model := self.train(source.stem, source, "gtsdb/false-train"), "gtsrb/test")
            self.test_detector(model)
        signs, clutter = self.read("gtsrb/train"), self.read("gtsdb/false-train")
        for name, kept, share in (("little-clutter", 100, 0), ("wrong-clutter", len(clutter), 0.02)):
            both = pa.concat_tables([signs, few_of_each(clutter, kept)], promote_options="permissive")
            source = saved(swapped_with_signs(both, share), self.work / f"{name}.parquet")
            self.test(model := self.train(name, source), "gtsrb/test")
            self.test_detector(model)

    def bow(self):
        self.test(self.train("bow", "gtsrb/train", recipe="modular-bow"), "gtsrb/test")
        self.test_detector(self.train("bow-false", "gtsrb/train", "gtsdb/false-train", recipe="modular-bow"))

    def new_types(self):
        parent, five = five_types(self.data, self.work)
        command("update", five, "--model", parent, "--output", self.work / "btsc-updated")
        self.test(self.work / "btsc-updated", "btsc/test")

    def corrections(self):
        parent, test = self.train("gtsrb-false", "gtsrb/train", "gtsdb/false-train"), self.read("gtsrb/test")
        reviewed, other = (
            test.take(half) for half in np.array_split(np.random.default_rng(0).permutation(len(test)), 2)
        )
        doubtful = pc.equal(signbeam.load_model(parent).classify_table(reviewed)["status"], pa.scalar("unreliable"))
        answers = saved(reviewed.filter(doubtful), self.work / "answers.parquet")
        command("update", answers, "--model", parent, "--output", child := self.work / "gtsrb-corrected")
        print(f"{pq.read_metadata(answers).num_rows} corrections")
        for model in (parent, child):
            print(f"{model.name} on the other half,", shares(model, other))
            self.test_detector(model)


if __name__ == "__main__":
    PARTS = ["btsc", "gtsrb", "false", "unknown", "quarters", "hues", "imperfect", "bow", "new_types", "corrections"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    sys.stdout.reconfigure(line_buffering=True)
    for part in options.parts:
        getattr(Benchmark(options.data.resolve(), options.work.resolve()), part)()
