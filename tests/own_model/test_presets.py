"""KerasHub presets as MODEL. Nothing is downloaded, and KerasHub's classes are stood in for."""

import json

import numpy as np
import pytest

from kconform.own_model.files.presets import is_preset
from kconform.worker.model.presets import class_for
from scripts.pretrained.__main__ import judged

#: What kconform reads of a KerasHub task.
CLASSIFIER = """
    from types import SimpleNamespace

    class Converter(SimpleNamespace):
        def __call__(self, image):
            return ops.image.resize(image, self.image_size) * self.scale + self.offset

    class Classifier(keras.Model):
        __module__ = "keras_hub.models"

    def build():
        x = keras.Input((None, None, 3), name="images")
        model = Classifier(x, {"y": layers.GlobalAveragePooling2D()(layers.Conv2D(2, 3)(x))})
        sizes = {"image_size": (20, 24), "interpolation": "bilinear", "crop_to_aspect_ratio": False}
        converter = Converter(scale=0.01, offset=-1, **sizes)
        model.preprocessor = SimpleNamespace(image_converter=converter)
        return model
"""


def preset(folder, **files):
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


@pytest.mark.parametrize(
    ("files", "kind"),
    [
        ({"config": {"architecture": "resnet18", "num_classes": 1000}}, "ImageClassifier"),
        ({"config": {"architecture": "vit_small", "num_classes": 0}}, "Backbone"),
        ({"config": {"architectures": ["ViTForImageClassification"]}}, "ImageClassifier"),
        ({"config": {"architectures": ["BertModel"]}, "modules": []}, "TextEmbedder"),
        ({"config": {"architectures": ["GPT2LMHeadModel"]}}, "CausalLM"),
        ({"config": {"architectures": ["DistilBertForSequenceClassification"]}}, "Backbone"),
        ({"config": {}, "task": {"class_name": "BertTextClassifier"}}, "BertTextClassifier"),
    ],
)
def test_a_preset_gets_no_head_that_its_weights_do_not_fill(tmp_path, files, kind):
    assert class_for(preset(tmp_path, **files)) == kind


def test_an_unpacked_keras_file_is_no_preset(tmp_path):
    unpacked = preset(tmp_path / "unpacked", config={}, metadata={"keras_version": "3.16.0"})
    saved = preset(tmp_path / "saved", config={}, metadata={"keras_hub_version": "0.32.0"})
    models = [unpacked, tmp_path / "absent", saved, f"{saved}:Backbone", "hf://org/name"]
    assert [is_preset(str(model)) for model in models] == [False, False, True, True, True]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["export", "hf://org/name", "m.onnx"], "give --python an environment with keras-hub"),
        (["inspect", "hf://org/name"], "give --python an environment with keras-hub"),
        (["check", "hf://org/name:Head"], "only :Backbone may follow it"),
    ],
)
def test_a_preset_that_cannot_be_opened_gets_one_line(command, words, cause):
    code, out, err = command(*words)
    assert (code, out, err.count("\n")) == (2, "", 1) and cause in err


def test_images_are_judged_at_the_models_own_size_and_the_rest_is_the_callers(command, write_case):
    code, out, _ = command("export", write_case(CLASSIFIER), "m.onnx")
    assert code == 0 and "judged at: images [2,20,24,3]" in out, out
    assert (
        "resize images to 20x24 (bilinear); multiply pixels of 0 to 255 by [0.01]; add [-1]" in out
    )


@pytest.mark.parametrize(
    ("given", "text"),
    [([1, 2.0001], "5.0e-05"), ([1, 2.01], "**5.0e-03**"), ([1, np.nan], "**nan**")],
)
def test_the_nightly_table_marks_a_wrong_file(tmp_path, monkeypatch, given, text):
    runtimes = {".onnx": lambda path: lambda feed: {"y": np.array(given)}}
    monkeypatch.setattr("scripts.pretrained.__main__.LOADERS", runtimes)
    np.savez(call := tmp_path / "call.npz", x=0, expected=[1.0, 2.0])
    file = tmp_path / "m.onnx"
    assert not judged(file, [call]).right
    file.touch()
    assert judged(file, [call]) == (text, "*" not in text)
