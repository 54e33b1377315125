"""Samples from a `.csv` file, a folder of images, or one array of an `.npz` file."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from kconform.core.errors import InputError
from kconform.own_model.files.arrays import checked_samples, split_key
from kconform.worker.model.subject import Subject

pytestmark = [pytest.mark.toolchains, pytest.mark.xdist_group("tensorflow")]

ROWS = np.float32([[1, 2.5, -3], [4, 5e-3, 6]])
FEATURES = {"x": ((3,), "float32")}
COLUMNS = {"id": ((), "int64"), "city": ((1,), "string")}


@pytest.fixture
def read(make_case):
    def first_batch(inputs, given, **setup):
        case = make_case(f"""
            def build():
                inputs = {{n: keras.Input(s, dtype=d, name=n) for n, (s, d) in {inputs}.items()}}
                return keras.Model(inputs, [layers.Identity()(x) for x in inputs.values()])
        """)
        path, key = split_key(given)
        setup = replace(case.setup, inputs=checked_samples(path, key), inputs_key=key, **setup)
        with contextlib.closing(Subject(replace(case, setup=setup))) as subject:
            return dict(subject.feeds[0])

    return first_batch


@pytest.mark.parametrize(
    "text",
    [
        "1,2.5,-3\n4,5e-3,6",
        "1,2.5,,-3,\n4,5e-3,,6,\n",
        "\ufeffa,b,c\r\n1, 2.5, -3\r\n4,0.005,6\r\n,,\r\n\r\n",
        ',0,1,2\n0,"1",2.5,-3\n1,4,.005,+6\n',
        "\ufeffa;b;c\r\n1;2,5;-3\r\n4;0,005;6\r\n",
        "1;2.5;-3\n4;5e-3;6\n",
        "a, first\tb\tc\n1\t2.5\t-3\n4\t0.005\t6\n",
        '"a;b",c,d\n1,2.5,-3\n4,0.005,6\n',
    ],
)
def test_a_table_gives_its_rows_however_it_was_saved(read, tmp_path, text):
    (tmp_path / "rows.CSV").write_bytes(text.encode())
    np.testing.assert_array_equal(read(FEATURES, tmp_path / "rows.CSV")["x"], ROWS, strict=True)


def test_each_input_gets_the_column_of_its_name_with_every_digit(read, tmp_path):
    (tmp_path / "t.csv").write_text(f'city,label,id\n"Köln, Mitte",1,{2**62 + 1}\n007,0,3\n')
    feed = read(COLUMNS, tmp_path / "t.csv")
    assert feed["id"].tolist() == [2**62 + 1, 3]
    assert feed["city"].tolist() == [["Köln, Mitte"], ["007"]]


@pytest.mark.parametrize(
    ("inputs", "data", "words"),
    [
        (FEATURES, b"0;0,5;0\n1;4.000;3\n", "'4.000' is no number; write one decimal mark"),
        (FEATURES, b"0;0;0\n1;1.234,5;3\n", "line 2, column 2: '1.234,5' is no number"),
        (FEATURES, "1,2,3".encode("utf-16"), "is not UTF-8"),
        (FEATURES, b"1,2,3\n4,,6\n", "line 2, column 2: it is empty"),
        (FEATURES, b"1,n/a,3\n4,5,6\n", "line 1, column 2: 'n/a' is no number"),
        (FEATURES, b",2.5,3\n4,5,6\n", "gives 'x' 2 columns"),
        (FEATURES, b"1,2,3\n4,5\n", "line 2: 2 cells"),
        (FEATURES, b"a,b,c\n", "no rows below its header"),
        (COLUMNS, b"id,town\n1,a\n", r"its first row lacks \['city'\]"),
        (COLUMNS, b"id,city\n1.5,a\n", "do not fit the model's int64"),
    ],
)
def test_a_table_that_does_not_fit_is_refused_with_the_cause(read, tmp_path, inputs, data, words):
    (tmp_path / "t.csv").write_bytes(data)
    with pytest.raises(InputError, match=words):
        read(inputs, tmp_path / "t.csv")


def test_a_key_chooses_one_array_and_the_others_are_never_opened(read, tmp_path):
    np.savez(tmp_path / "data.npz", x_test=ROWS, names=np.array([{}], object))
    np.testing.assert_array_equal(read(FEATURES, tmp_path / "data.npz:x_test")["x"], ROWS)


@pytest.fixture
def pictures(tmp_path):
    """A grey image, and below it a red one of another size, among files that are no images."""
    (folder := tmp_path / "pictures" / "red").mkdir(parents=True)
    grey, red = np.full((6, 4, 1), 51, "uint8"), np.tile(np.uint8([255, 0, 0, 255]), (9, 9, 1))
    (folder.parent / "a.PNG").write_bytes(tf.io.encode_png(grey).numpy())
    (folder / "b.png").write_bytes(tf.io.encode_png(red).numpy())
    for name in ("._b.png", "labels.txt"):
        (folder / name).write_text("no image")
    return folder.parent


@pytest.mark.parametrize(
    ("shape", "setup", "size", "pixels"),
    [
        ((5, 7, 3), {}, (5, 7, 3), [[51, 51, 51], [255, 0, 0]]),
        ((None, None, 1), {}, (6, 4, 1), [[51], [76]]),
        ((3, 5, 7), {"ranges": (("x", -1, 1),)}, (3, 5, 7), [[-0.6] * 3, [1, -1, -1]]),
    ],
)
def test_images_get_the_models_size_channels_and_range(read, pictures, shape, setup, size, pixels):
    images = read({"x": (shape, "float32")}, pictures, **setup)["x"]
    assert images.shape == (2, *size)
    corners = images[:, :, 0, 0] if shape[0] == 3 else images[:, 0, 0]
    np.testing.assert_allclose(corners, pixels, atol=1e-6)


def test_a_damaged_image_is_named(read, pictures):
    (pictures / "cut.jpg").write_bytes(b"\xff\xd8\xff\xe0")
    with pytest.raises(InputError, match=r"cut\.jpg is damaged"):
        read({"x": ((5, 7, 3), "float32")}, pictures)


@pytest.mark.parametrize(
    ("takes", "given", "fed"),
    [
        ((4, 5, 1), (2, 4, 5), (2, 4, 5, 1)),
        ((4, 4, 1), (4, 4, 1), (1, 4, 4, 1)),
        ((None, None, 1), (2, 4, 5), (2, 4, 5, 1)),
        ((None, None, 1), (4, 5, 1), (1, 4, 5, 1)),
        ((1,), (6,), (6, 1)),
        ((3,), (3,), (1, 3)),
    ],
)
def test_a_missing_axis_is_a_last_one_of_1_or_the_batch(read, tmp_path, takes, given, fed):
    values = np.random.default_rng(0).random(given, "float32")
    np.savez(tmp_path / "data.npz", another_key=values)
    feed = read({"x": (takes, "float32")}, tmp_path / "data.npz")
    np.testing.assert_array_equal(feed["x"], values.reshape(fed), strict=True)


def test_a_data_set_with_labels_is_told_how_to_choose_its_samples(read, tmp_path):
    np.savez(tmp_path / "data.npz", y_test=[0, 1], x_test=ROWS)
    with pytest.raises(InputError, match=r"data\.npz:x_test$"):
        read(FEATURES, tmp_path / "data.npz")
